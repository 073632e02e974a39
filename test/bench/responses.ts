// The sides that are reached through Envoy, since a Process call cannot be replayed from a recording.
import { startStack } from "../responses/stack.js";
import { loopback } from "../support/envoy.js";
import { eventually } from "../support/processes.js";
import { clientHeaders, forBenchmark } from "./messages.js";
import { countLines, type Side, startBare } from "./sides.js";
import { badTokens, RSA_JWKS, SCOPE } from "./workload.js";

const ANSWER = JSON.stringify({ text: "word ".repeat(200), usage: { total_tokens: 42 } });
const ALLOW = `allow: { from: corp, scope: "${SCOPE}" }`;
const COST = "cost: { units: 4000, currency: TOK, actual: { json: /usage/total_tokens } }";
const PLAIN = `\n  plain: { match: POST /plain, ${ALLOW} }`;
const CHAT = `\n  chat: { match: POST /chat, ${ALLOW}, responses: true, ${COST} }`;

/** `proxied` has no watched route, and so no ext_proc filter. Only the sidecar's CPU counts. */
export async function behindEnvoy(
  kind: "proxied" | "unwatched" | "watched",
  edit = forBenchmark,
): Promise<Side> {
  const { sidecar, envoy, stop } = await startStack({
    routes: kind === "proxied" ? PLAIN : PLAIN + CHAT,
    jwks: RSA_JWKS,
    service: (request, response) => request.resume().on("end", () => response.end(ANSWER)),
    edit,
  });
  const route = kind === "watched" ? "chat" : "plain";
  async function records() {
    const counter = await sidecar.metric(`chio_decisions_total{verdict="allow",code="",route="${route}"}`);
    if (kind !== "watched") return { counter };
    // A report may come a little after its response.
    const charged = () => countLines('"charged":"42"', `${sidecar.data}/receipts`);
    await eventually("the last report", async () => (await charged()) >= counter);
    return { counter, "second receipts": await charged() };
  }
  return {
    url: new URL(`/${route}`, envoy.url),
    protocol: "http/1.1",
    pids: [sidecar.child.pid],
    message: async (token) => ({ headers: clientHeaders(token), body: Buffer.from("{}") }),
    isAllow: (reply) => reply.toString() === ANSWER,
    mustDeny: badTokens(),
    records,
    output: sidecar.output,
    stop,
  };
}

/** The watched route, with the floor in the sidecar's place. */
export async function floorOfWatched(): Promise<Side> {
  const floor = await startBare("floor", "watching");
  const side = await behindEnvoy("watched", (config) => {
    forBenchmark(config);
    for (const { name, load_assignment } of config.static_resources.clusters)
      if (name.startsWith("chio"))
        load_assignment.endpoints[0].lb_endpoints = [{ endpoint: { address: loopback(floor.port) } }];
  });
  async function records() {
    const count = (text: string) => countLines(text, `${floor.cwd}/receipts`);
    const receipts = await count('"decision":{"verdict":"allow"}');
    await eventually("the last report", async () => (await count('"charged":"42"')) >= receipts);
    return { receipts };
  }
  const stop = () => Promise.all([side.stop(), floor.stop()]);
  return { ...side, pids: floor.pids, output: floor.output, mustDeny: {}, records, stop };
}
