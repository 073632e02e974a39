// The servers that are measured.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { open } from "lmdb";
import { CHECK, checkResponse, PROTO_FILE } from "../../src/adapters/envoy/wire.js";
import { stateFiles } from "../../src/stores/state/folder.js";
import { appendRevocations, startLog } from "../../src/stores/state/revocations/log.js";
import type { Store } from "../../src/stores/state/store.js";
import { eventually, launch, ROOT } from "../support/processes.js";
import { releasedBin } from "../support/release.js";
import { scratchFolder } from "../support/scratch.js";
import { type Sidecar, startSidecar } from "../support/sidecar.js";
import { GRPC_PREFIX_BYTES, type Message, type Recorder, startRecorder } from "./messages.js";
import { BUDGET, badTokens, mcpPolicyFiles, policyFiles, refund, rsaJwt } from "./workload.js";

export interface Side {
  url: URL;
  protocol: "grpc" | "http/1.1";
  /** It reads headers from the map, which Envoy leaves empty when it sends them raw. */
  needsHeaderMap?: boolean;
  /** Whose CPU time counts. */
  pids: number[];
  message(token: string): Promise<Message>;
  isAllow(reply: Buffer): boolean;
  /** By what is wrong with each. */
  mustDeny: Record<string, string | Message>;
  /** How many allows each of its own records shows. */
  records(): Promise<Record<string, number | undefined>>;
  /** What it has logged, to explain a wrong answer. */
  output?(): string;
  stop(): Promise<unknown>;
}

export function grpcSide(port: number, recorder: Recorder) {
  return {
    url: new URL(`http://127.0.0.1:${port}${CHECK.path}`),
    protocol: "grpc" as const,
    message: recorder.check,
    isAllow: (reply: Buffer) => checkResponse.decode(reply.subarray(GRPC_PREFIX_BYTES)).status.code === 0,
  };
}

export async function countLines(text: string, path: string) {
  const { stdout } = await launch("grep", ["-rhcF", text, path]).exited;
  return stdout.split("\n").reduce((sum, count) => sum + Number(count), 0);
}

export async function startBare(kind: "empty" | "floor", argument = PROTO_FILE) {
  const cwd = scratchFolder(policyFiles());
  const server = launch(process.execPath, [join(ROOT, `test/bench/${kind}-authorizer.js`), argument], {
    cwd,
  });
  const port = await eventually(`the ${kind} authorizer`, () => Number(server.output()));
  return { port, cwd, pids: [server.child.pid], output: server.output, stop: server.stop };
}

export async function bareAuthorizer(recorder: Recorder, kind: "empty" | "floor"): Promise<Side> {
  const { port, cwd, pids, output, stop } = await startBare(kind);
  const records = async () =>
    kind === "floor"
      ? { receipts: await countLines('"decision":{"verdict":"allow"}', join(cwd, "receipts")) }
      : {};
  return { ...grpcSide(port, recorder), pids, mustDeny: {}, records, output, stop };
}

export async function floorOfMcp(): Promise<Side> {
  const recorder = await startRecorder(true, refund());
  const side = await bareAuthorizer(recorder, "floor");
  return { ...side, stop: () => Promise.all([side.stop(), recorder.stop()]) };
}

export async function inProcess(recorder: Recorder, { routes = 10, revocations = 0 } = {}): Promise<Side> {
  const folder = scratchFolder(policyFiles(routes));
  const revoked = Array.from({ length: revocations }, () => randomUUID());
  if (revocations > 0) await revokeAll(join(folder, "data"), revoked);
  const side = await chio(recorder, [await startSidecar({ folder, args: ["--policy", "policy.yaml"] })]);
  if (revocations > 0) side.mustDeny["the last token revoked"] = rsaJwt({ jti: revoked.at(-1) });
  return side;
}

export async function withWorkers(recorder: Recorder, count: number): Promise<Side> {
  const args = ["--policy", "policy.yaml", "--workers", String(count)];
  return chio(recorder, [await startSidecar({ files: policyFiles(), args })]);
}

export async function guardingMcp(): Promise<Side> {
  const recorder = await startRecorder(true, refund());
  const side = await chio(recorder, [
    await startSidecar({ files: mcpPolicyFiles(), args: ["--policy", "policy.yaml"] }),
  ]);
  const mustDeny = { ...side.mustDeny, "too large a refund": await tooLargeRefund(recorder) };
  return { ...side, mustDeny, stop: () => Promise.all([side.stop(), recorder.stop()]) };
}

export async function tooLargeRefund(recorder: Recorder): Promise<Message> {
  const { headers, body } = await recorder.check(rsaJwt());
  body.write('"amount":900,"reason":"arrived damage"', body.indexOf('"amount":42,'));
  return { headers, body };
}

export async function released(recorder: Recorder): Promise<Side> {
  const options = { bin: releasedBin(), files: policyFiles(), args: ["--policy", "policy.yaml"] };
  return chio(recorder, [await startSidecar(options)]);
}

/** Its last receipt must also show that each call was charged to each token of the bundle. */
export async function charging(recorder: Recorder): Promise<Side> {
  const sidecar = await startSidecar({ files: policyFiles(), args: ["--policy", "policy.yaml"] });
  const side = await chio(recorder, [sidecar]);
  async function records() {
    const { budgets } = sidecar.receipts().at(-1).metadata;
    const spent = (index: number) => BUDGET - Number(budgets[index].left);
    return { ...(await side.records()), root: spent(0), child: spent(1), leaf: spent(2) };
  }
  return { ...side, records };
}

/** Each call adds a label, is held to those that the caller carries, and is charged to a budget. */
export async function labelled(recorder: Recorder): Promise<Side> {
  const files = policyFiles();
  const money = "currency: USD, units:";
  const rules = `flow: { adds: orders, accepts: orders }, cost: { ${money} 1 }, budget: { ${money} ${BUDGET}, per: 365d },`;
  const policy = `profile: active-defense\n${files["policy.yaml"].replace("orders: {", `orders: { ${rules}`)}`;
  const sidecar = await startSidecar({ files, policy });
  const side = await chio(recorder, [sidecar]);
  const records = async () => ({
    ...(await side.records()),
    labels: await countLines('"flow":{', join(sidecar.data, "receipts")),
  });
  return { ...side, records };
}

export async function withRemoteKernel(recorder: Recorder): Promise<Side> {
  const kernel = await startSidecar({
    command: "kernel",
    files: policyFiles(),
    args: ["--policy", "policy.yaml"],
  });
  return chio(recorder, [await startSidecar({ args: ["--kernel", `grpc://${kernel.address}`] }), kernel]);
}

/** The first process answers Envoy, and the last writes the receipts. */
async function chio(recorder: Recorder, processes: Sidecar[]): Promise<Side> {
  const [sidecar] = processes;
  await eventually("the sidecar to be ready", sidecar.isReady);
  return {
    ...grpcSide(sidecar.port, recorder),
    pids: processes.map(({ child }) => child.pid),
    mustDeny: badTokens(),
    records: async () => ({
      counter: await sidecar.metric('chio_decisions_total{verdict="allow",code="",route="orders"}'),
      receipts: await countLines('"decision":{"verdict":"allow"}', join(processes.at(-1).data, "receipts")),
    }),
    output: sidecar.output,
    stop: () => Promise.all(processes.map(({ stop }) => stop("SIGINT"))),
  };
}

/** In one transaction, where `revoke` would wait for the disk after each. */
async function revokeAll(data: string, ids: string[]) {
  const entries: string[] = [];
  const append = async (more: readonly string[]) => more.every((entry) => entries.push(entry));
  const store = { append } as Store;
  await startLog(store);
  await appendRevocations(
    store,
    ids.map((id) => ({ id, revoked_at: 1 })),
  );

  const { folder, revocations } = stateFiles(data);
  mkdirSync(folder, { recursive: true });
  const log = open({ path: revocations, encoding: "string" });
  log.transactionSync(() => {
    for (const [position, entry] of entries.entries()) log.putSync(position, entry);
  });
  assert.equal(log.getCount(), ids.length + 1);
  await log.close();
}
