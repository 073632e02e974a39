// Each measurement gives a series for each side, and fails unless that side's answers were right.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { drive, inTurn, paced, repeat } from "./load.js";
import { envoyBefore, type Message } from "./messages.js";
import { interleave, type Series } from "./rounds.js";
import type { Side } from "./sides.js";
import { edJwt, rsaJwt } from "./workload.js";

export const FULL = {
  warmUp: 5,
  rounds: 11,
  repeated: 4000,
  fresh: 1000,
  paced: 3000,
  sequential: 300,
  memory: 1_000_000,
};
export const QUICK = {
  warmUp: 1,
  rounds: 1,
  repeated: 1000,
  fresh: 300,
  paced: 500,
  sequential: 50,
  memory: 5000,
};
export const CALLS_PER_TOKEN = 5;
export type Sizes = typeof FULL;

export interface Entrant {
  name: string;
  side: Side;
  token: string;
}

export function quantile(values: number[], share: number) {
  return values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
}

/** User and system time of all threads. `stat` has it too, but in steps of 10 ms. */
function cpuSeconds(pid: number) {
  const onCpu = (task: string) =>
    Number.parseFloat(readFileSync(`/proc/${pid}/task/${task}/schedstat`, "utf8"));
  return readdirSync(`/proc/${pid}/task`).reduce((sum, task) => sum + onCpu(task), 0) / 1e9;
}

function residentMiB(pid: number) {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;
}

async function microsecondsEach({ pids }: Side, calls: number, load: () => Promise<unknown>) {
  const used = () => pids.reduce((sum, pid) => sum + cpuSeconds(pid), 0);
  const before = used();
  await load();
  return ((used() - before) * 1e6) / calls;
}

async function audited(
  entrants: Entrant[],
  sizes: Sizes,
  calls: number,
  sample: Parameters<typeof interleave<Entrant>>[2],
) {
  const { series, turns } = await interleave(entrants, sizes, sample);
  for (const entrant of entrants) await audit(entrant, turns * calls);
  return series;
}

async function audit({ name, side, token }: Entrant, allowed: number) {
  for (const [record, count] of Object.entries(await side.records())) {
    const problem = `${name}: ${count} allows in its ${record}, after ${allowed} calls`;
    assert.equal(count, allowed, `${problem}\n${side.output?.() ?? ""}`);
  }
  assert.equal(await drive(side, 1, () => side.message(token)), 1, `${name} denied the good token`);
  for (const [what, bad] of Object.entries(side.mustDeny)) {
    const message = typeof bad === "string" ? await side.message(bad) : bad;
    assert.equal(await drive(side, 1, () => message), 0, `${name} allowed ${what}`);
  }
}

/** CPU microseconds a call, with one token throughout. */
export function repeated(entrants: Entrant[], sizes: Sizes) {
  const calls = sizes.repeated;
  // While a side waits for its turn, V8 shrinks its heap and the host takes back its pages.
  const leadIn = calls / 4;
  return audited(entrants, sizes, leadIn + calls, async ({ side, token }) => {
    const message = await side.message(token);
    await repeat(side, message, leadIn);
    return microsecondsEach(side, calls, () => repeat(side, message, calls));
  });
}

/** Calls a second by the clock, on four connections. */
export function throughput(entrants: Entrant[], sizes: Sizes) {
  const calls = sizes.repeated * 2;
  return audited(entrants, sizes, calls, async ({ side, token }) => {
    const message = await side.message(token);
    const startedAt = performance.now();
    await repeat(side, message, calls, 4);
    return (calls * 1000) / (performance.now() - startedAt);
  });
}

/** CPU microseconds a call, when no side sees a token twice. */
export function fresh(entrants: Entrant[], sizes: Sizes) {
  const calls = sizes.fresh;
  const tokens: string[][] = [];
  return audited(entrants, sizes, calls, async ({ name, side }, round) => {
    tokens[round] ??= Array.from({ length: calls }, () => rsaJwt());
    const messages: Message[] = [];
    for (const token of tokens[round]) messages.push(await side.message(token));
    return microsecondsEach(side, calls, async () =>
      assert.equal(await drive(side, calls, (call) => messages[call]), calls, `${name} denied a good token`),
    );
  });
}

/** The median and the 99th percentile through Envoy, in microseconds. */
export async function latency(entrants: Entrant[], sizes: Sizes) {
  const calls = sizes.paced;
  const envoys = await Promise.all(
    entrants.map(({ side }) => envoyBefore(Number(side.url.port), !side.needsHeaderMap)),
  );
  try {
    return await audited(entrants, sizes, calls, async (entrant) => {
      const times = await paced(envoys[entrants.indexOf(entrant)].url, entrant.token, calls);
      return { p50: quantile(times, 0.5), p99: quantile(times, 0.99) };
    });
  } finally {
    await Promise.all(envoys.map(({ stop }) => stop()));
  }
}

/** The median time of a request through Envoy, in microseconds, with one in flight. */
export function sequential(entrants: Entrant[], sizes: Sizes) {
  const calls = sizes.sequential;
  return audited(entrants, sizes, calls, async ({ side, token }) =>
    quantile(await inTurn(side, await side.message(token), calls), 0.5),
  );
}

/** Resident MiB after a tenth of the calls and tokens, and after all of them. */
export async function memory([entrant]: Entrant[], { memory: calls }: Sizes): Promise<Series> {
  const { name, side } = entrant;
  const recent: Promise<Message>[] = [];
  // A token comes back 100, 200, 300 and 400 tokens after it was new.
  const messageFor = (call: number) => {
    const use = call % CALLS_PER_TOKEN;
    if (use === 0 && recent.unshift(side.message(edJwt())) > 100 * CALLS_PER_TOKEN) recent.pop();
    return recent[100 * use] ?? recent[0];
  };
  const residentAfter = async (more: number) => {
    assert.equal(await drive(side, more, messageFor), more, `${name} denied a good token`);
    return [residentMiB(side.pids[0])];
  };
  await side.message(edJwt());
  const series = { tenth: await residentAfter(calls * 0.1), all: await residentAfter(calls * 0.9) };
  await audit(entrant, calls);
  return series;
}
