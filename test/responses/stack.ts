// A service, a sidecar and a real Envoy as `envoy config` writes it, for tests of watched responses.
import { once } from "node:events";
import { createServer, request as http1, type RequestListener } from "node:http";
import { connect } from "node:http2";
import type { AddressInfo } from "node:net";
import type { Readable } from "node:stream";
import { type EnvoyConfig, loopback, startEnvoy } from "../support/envoy.js";
import { AUDIENCE, ISSUER, localIssuer } from "../support/jwt.js";
import { cli, eventually } from "../support/processes.js";
import { startSidecar } from "../support/sidecar.js";

export const issuer = localIssuer();
export const PROTOCOLS = ["HTTP/1.1", "HTTP/2"];

interface Options {
  routes: string;
  /** Lines to put beside `corp`. */
  issuers?: string;
  service: RequestListener;
  args?: string[];
  jwks?: object;
  edit?: (config: EnvoyConfig) => void;
  /** A second sidecar, on the same data, gets the Process calls. */
  hasReplica?: boolean;
  /** Envoy's sidecar has no policy, and `sidecar` is the kernel that it asks. */
  isRemote?: boolean;
}

export type Stack = Awaited<ReturnType<typeof startStack>>;

export async function startStack({
  routes,
  issuers = "",
  service,
  args,
  jwks = issuer.jwks,
  edit,
  hasReplica,
  isRemote,
}: Options) {
  // Node would close an idle connection after 5 s, perhaps just as Envoy uses it.
  const server = createServer({ keepAliveTimeout: 0 }, service);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const corp = `{ issuer: "${ISSUER}", audience: "${AUDIENCE}", jwks: jwks.json, leeway: 0s }`;
  const policy = `version: 1\nissuers:\n  corp: ${corp}\n${issuers}routes:${routes}`;
  const sidecar = await startSidecar({
    command: isRemote ? "kernel" : "serve",
    policy,
    args,
    files: { "jwks.json": JSON.stringify(jwks) },
  });
  const front = isRemote ? await startSidecar({ args: ["--kernel", `grpc://${sidecar.address}`] }) : sidecar;
  const processor = hasReplica ? await startSidecar({ policy, args, folder: sidecar.folder }) : front;
  const run = async (...words: string[]) => {
    const { code, stdout, stderr } = await cli(words, { cwd: sidecar.folder });
    if (code !== 0) throw new Error(stderr);
    return stdout;
  };
  const envoy = await startEnvoy({
    yaml: await run("envoy", "config", "envoy", "--policy", "policy.yaml"),
    sidecarPorts: [front.port],
    upstreamPort: (server.address() as AddressInfo).port,
    edit(config) {
      const cluster = config.static_resources.clusters.find(({ name }) => name === "chio_responses");
      if (cluster)
        cluster.load_assignment.endpoints[0].lb_endpoints = [
          { endpoint: { address: loopback(processor.port) } },
        ];
      edit?.(config);
    },
  });
  return {
    server,
    sidecar,
    processor,
    envoy,
    revoke: (id: string) => run("revoke", "--id", id),
    suspend: (id: string) => run("suspend", "--id", id),
    /** What the second receipt says of the call that was made with this token id. */
    outcome: (jti: string) =>
      eventually("the second receipt", () =>
        sidecar
          .receipts()
          .map(({ metadata }) => metadata)
          .find(({ ending, caller }) => ending && caller.token_ids.includes(jti)),
      ),
    async stop() {
      await Promise.all([envoy.stop(), sidecar.stop(), front.stop(), processor.stop()]);
      server.close().closeAllConnections();
    },
  };
}

export function bearer(claims: object = {}) {
  const jti = crypto.randomUUID();
  const token = issuer.sign({ jti, ...claims });
  return { jti, token, headers: { authorization: `Bearer ${token}` } };
}

/** A GET on a connection of its own. `response` resolves at the headers. */
export function get(protocol: string, url: string, headers: Record<string, string>) {
  const session = protocol === "HTTP/2" ? connect(new URL(url).origin).on("error", () => {}) : undefined;
  const { pathname, search } = new URL(url);
  const request = session
    ? session.request({ ":path": pathname + search, ...headers })
    : http1(url, { headers, agent: false });
  request.on("error", () => {}).on("close", () => session?.close());
  request.end();
  const response = once(request, "response").then(([head]) =>
    session
      ? { status: head[":status"], headers: head, body: request as Readable }
      : { status: head.statusCode, headers: head.headers, body: head as Readable },
  );
  response.catch(() => {});
  return { request, response, leave: () => (session ?? request).destroy() };
}
