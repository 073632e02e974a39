// `npm run bench`. docs/reference/performance.md has the method.
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { availableParallelism, cpus, loadavg, release, totalmem } from "node:os";
import { Argument, Command, Option } from "commander";
import { findEnvoy } from "../../scripts/envoy.js";
import { HAS_RELEASE } from "../support/release.js";
import { scratchFolder } from "../support/scratch.js";
import { edge } from "./edge.js";
import {
  type Entrant,
  FULL,
  fresh,
  latency,
  memory,
  QUICK,
  quantile,
  repeated,
  type Sizes,
  sequential,
  throughput,
} from "./measure.js";
import { type Recorder, startRecorder } from "./messages.js";
import { opa, peerName } from "./opa.js";
import { publish, type Result, resultOf, table } from "./report.js";
import { behindEnvoy, floorOfWatched } from "./responses.js";
import { spoiled } from "./rounds.js";
import { allRows, needsPeer, type Row } from "./rows.js";
import {
  bareAuthorizer,
  charging,
  floorOfMcp,
  guardingMcp,
  inProcess,
  labelled,
  released,
  type Side,
  withRemoteKernel,
  withWorkers,
} from "./sides.js";
import { start } from "./start.js";
import { budgetedBundle, rsaJwt } from "./workload.js";

const MEASURES = { repeated, fresh, latency, sequential, throughput, edge, start, memory };

const SIDES: Record<string, (recorder: Recorder) => Promise<Side>> = {
  empty: (recorder) => bareAuthorizer(recorder, "empty"),
  floor: (recorder) => bareAuthorizer(recorder, "floor"),
  "floor-mcp": floorOfMcp,
  jwt: inProcess,
  release: released,
  bundle: charging,
  labelled,
  routes: (recorder) => inProcess(recorder, { routes: 10_000 }),
  revocations: (recorder) => inProcess(recorder, { revocations: 100_000 }),
  remote: withRemoteKernel,
  proxied: () => behindEnvoy("proxied"),
  unwatched: () => behindEnvoy("unwatched"),
  watched: () => behindEnvoy("watched"),
  "floor-watched": floorOfWatched,
  mcp: guardingMcp,
  "one-worker": (recorder) => withWorkers(recorder, 1),
  "two-workers": (recorder) => withWorkers(recorder, 2),
  opa: () => opa("rest"),
  "opa-untuned": () => opa("rest", {}),
  "opa-mcp": () => opa("mcp"),
};

/** Each measurement has new processes, so that none inherits a cache or a heap from another. */
async function run(rows: Row[], sizes: Sizes) {
  const recorder = await startRecorder(true);
  const results = new Map<Row, Result>();
  const runOf = ({ measure, group }: Row) => `${measure} ${group}`;
  for (const key of new Set(rows.map(runOf))) {
    const served = rows.filter((row) => runOf(row) === key);
    const kind = served[0].measure;
    const names = new Set(
      { memory: ["jwt"], edge: [], start: [] }[kind] ??
        served.flatMap(({ ratio }) => ratio.map((series) => series.split(" ")[0])),
    );
    if (kind === "latency") names.add("opa-untuned");
    console.error(
      `${Math.round(process.uptime())} s: measuring ${served.map(({ name }) => name).join(", ")}`,
    );
    const entrants: Entrant[] = [];
    for (const name of names) {
      const token = name === "bundle" ? budgetedBundle() : rsaJwt();
      entrants.push({ name, token, side: await SIDES[name](recorder) });
    }
    const series = await MEASURES[kind](entrants, sizes);
    await Promise.all(entrants.map(({ side }) => side.stop()));
    // One thread makes OPA cheapest, and need not make it quickest. Its better side counts.
    for (const share of kind === "latency" ? ["p50", "p99"] : []) {
      const [tuned, untuned] = [series[`opa ${share}`], series[`opa-untuned ${share}`]];
      if (quantile(untuned, 0.5) < quantile(tuned, 0.5)) series[`opa ${share}`] = untuned;
    }
    for (const row of served) results.set(row, resultOf(row, series));
  }
  await recorder.stop();
  return rows.map((row) => results.get(row));
}

function versionOf(program: string | undefined) {
  const printed = program && spawnSync(program, ["--version"], { encoding: "utf8" }).stdout;
  return printed?.match(/\/(\d+\.\d+\.\d+)/)?.[1];
}

async function main(names: string[], { quick, write }: { quick?: boolean; write?: boolean }) {
  const [h2load, envoy, peer] = [versionOf("h2load"), versionOf(findEnvoy()), peerName()];
  if (process.platform !== "linux") command.error("The benchmark reads /proc, so it needs Linux.");
  if (!h2load) command.error("The benchmark needs h2load, which is in Debian's nghttp2-client.");
  if (!envoy) command.error("The benchmark needs Envoy; set ENVOY_BIN.");

  const sizes = quick ? QUICK : FULL;
  const possible = allRows(peer, sizes).filter(
    ({ name }) => !["release", "start"].includes(name) || HAS_RELEASE,
  );
  if (!HAS_RELEASE)
    console.error("The release and start rows are left out, because they need this repository's history.");
  const chosen = possible.filter(({ name }) => names.length === 0 || names.includes(name));
  const rows = chosen.filter((row) => peer || !needsPeer(row));
  if (rows.length < chosen.length) {
    const problem = "The peer rows need OPA-Envoy: set OPA_ENVOY_BIN.";
    if (write || names.length > 0) command.error(problem);
    console.error(`${problem} They are left out.`);
  }
  if (write && names.length > 0) command.error("--write publishes every row, so name none.");

  const machine =
    `Measured on ${availableParallelism()} cores of ${cpus()[0].model} with ${Math.round(totalmem() / 2 ** 30)} GiB, ` +
    `at a load average of ${loadavg()[0].toFixed(2)} beforehand: Linux ${release().match(/^\d+\.\d+/)}, ` +
    `Node ${`${process.versions.node} ${process.env.NODE_OPTIONS ?? ""}`.trim()}, Envoy ${envoy}, h2load ${h2load}.`;
  const results = await run(rows, sizes);
  const conditions = `${machine} Rounds that the host spoiled: ${spoiled.repeated} repeated, ${spoiled.kept} kept.`;
  console.log(`${table(results)}\n\n${conditions}`);
  console.log(`Every answer that was checked was right. It took ${Math.round(process.uptime())} s.`);
  if (quick) console.log("A quick run is too short to warm up, so its figures mean nothing.");
  if (write) publish(results, conditions);
}

const scratch = scratchFolder();
process.env.CHIO_TEST_SCRATCH = scratch;
// The servers are killed by an exit handler, which a signal would skip.
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));

const command: Command = new Command("npm run bench --")
  .description("Exits 1 if an answer was wrong. A missed target is only reported.")
  .addArgument(new Argument("[rows...]", "default: all").choices(allRows("", FULL).map(({ name }) => name)))
  .option("--quick", "a smoke run of under a minute")
  .addOption(
    new Option("--write", "put the table and the plot into docs/reference/performance.md").conflicts("quick"),
  )
  .action(main);
await command.parseAsync();
