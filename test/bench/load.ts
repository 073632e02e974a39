// The generators: h2load where one body will do, and a small driver where each call has its own.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { connect } from "node:http2";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { launch } from "../support/processes.js";
import { scratchFolder } from "../support/scratch.js";
import { clientHeaders, type Message } from "./messages.js";
import type { Side } from "./sides.js";
import { PATH } from "./workload.js";

const IN_FLIGHT = 64;
export const REQUESTS_PER_SECOND = 1000;
const PATIENCE_MS = 120_000;

async function h2load(url: string, calls: number, headers: Message["headers"], flags: string, cwd: string) {
  const named = Object.entries(headers).map(([name, value]) => `--header=${name}: ${value}`);
  const args = [url, `--requests=${calls}`, ...named, ...flags.split(" ")];
  const { stdout, stderr } = await launch("h2load", args, { cwd, timeout: PATIENCE_MS }).exited;
  assert.match(stdout + stderr, new RegExp(` ${calls} succeeded, 0 failed.*\nstatus codes: ${calls} 2xx`));
}

export function repeat({ url, protocol }: Side, { headers, body }: Message, calls: number, connections = 1) {
  const spread =
    protocol === "grpc"
      ? `--clients=${connections} --max-concurrent-streams=${IN_FLIGHT}`
      : `--h1 --clients=${IN_FLIGHT}`;
  return h2load(url.href, calls, headers, `--data=body ${spread}`, scratchFolder({ body }));
}

/** The latency of each request through Envoy, in microseconds. */
export function paced(envoyUrl: string, token: string, calls: number) {
  // h2load's pacing ticks every 10 ms at best, so ten clients that start 1 ms apart make an even flow.
  const pacing = `--clients=10 --rate=1 --rate-period=1ms --rps=${REQUESTS_PER_SECOND / 10}`;
  const flags = `${pacing} --max-concurrent-streams=${IN_FLIGHT}`;
  return timesOf(envoyUrl + PATH, calls, clientHeaders(token), flags, scratchFolder());
}

/** The latency of each request, in microseconds, when one follows another. */
export function inTurn({ url }: Side, { headers, body }: Message, calls: number) {
  return timesOf(url.href, calls, headers, "--h1 --data=body", scratchFolder({ body }));
}

async function timesOf(url: string, calls: number, headers: Message["headers"], flags: string, cwd: string) {
  await h2load(url, calls, headers, `${flags} --log-file=log`, cwd);
  const lines = readFileSync(join(cwd, "log"), "utf8").trim().split("\n");
  return lines.map((line) => Number(line.split("\t")[2]));
}

/** Reads every reply, and says how many were allows. */
export async function drive(
  side: Side,
  calls: number,
  messageFor: (call: number) => Message | Promise<Message>,
) {
  const client = side.protocol === "grpc" ? http2Client(side.url) : http1Client(side.url);
  let [next, allows] = [0, 0];
  const lane = async () => {
    while (next < calls) {
      if (side.isAllow(await client.post(await messageFor(next++)))) allows++;
    }
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, lane)).finally(client.close);
  return allows;
}

function http2Client(url: URL) {
  const session = connect(url.origin);
  session.setTimeout(PATIENCE_MS, () => session.destroy(new Error(`${url.host} stopped answering`)));
  return {
    post: ({ headers, body }: Message) =>
      gather(session.request({ ":method": "POST", ":path": url.pathname, ...headers }).end(body)),
    close: () => session.close(),
  };
}

function http1Client(url: URL) {
  const agent = new Agent({ keepAlive: true });
  return {
    async post({ headers, body }: Message) {
      const signal = AbortSignal.timeout(PATIENCE_MS);
      const [response] = await once(
        request(url, { method: "POST", agent, headers, signal }).end(body),
        "response",
      );
      return gather(response);
    },
    close: () => agent.destroy(),
  };
}

/** Much cheaper than `stream/consumers`, which matters over a million calls. */
function gather(stream: Readable) {
  return new Promise<Buffer>((resolve, reject) => {
    const chunks: Buffer[] = [];
    stream.on("data", (chunk) => chunks.push(chunk));
    stream.on("end", () => resolve(Buffer.concat(chunks))).on("error", reject);
  });
}
