import { REQUESTS_PER_SECOND } from "./load.js";
import { CALLS_PER_TOKEN, type Sizes } from "./measure.js";

export interface Row {
  name: string;
  title: string;
  measure: keyof typeof UNITS;
  /** The result is the first series over the second, round by round. A series is a side, or "SIDE MEASURE". */
  ratio: [string, string];
  /** Rows of one measure and group share their rounds. Few sides keep a round short, and its conditions even. */
  group?: string;
  bound: "at most" | "at least";
  target: number;
  /** A ceiling on the first series itself. */
  under?: number;
}

export const UNITS = {
  repeated: "µs",
  fresh: "µs",
  latency: "µs",
  sequential: "µs",
  edge: "µs",
  start: "ms",
  throughput: "a second",
  memory: "MiB",
};

export const needsPeer = ({ ratio }: Pick<Row, "ratio">) => ratio.some((series) => series.startsWith("opa"));

const count = (value: number) => value.toLocaleString("en");

export function allRows(peer: string, { memory }: Sizes): Row[] {
  const atMost = (target: number) => ({ bound: "at most" as const, target });
  const atLeast = (target: number) => ({ bound: "at least" as const, target });
  const paced = `through Envoy at ${count(REQUESTS_PER_SECOND)} requests a second`;
  return [
    {
      name: "peer",
      title: `Checks per CPU-second, repeated token, over ${peer}`,
      measure: "repeated",
      ratio: ["opa", "jwt"],
      ...atLeast(3.5),
    },
    {
      name: "peer-fresh",
      title: `Checks per CPU-second, fresh tokens, over ${peer}`,
      measure: "fresh",
      ratio: ["opa", "jwt"],
      ...atLeast(1.8),
    },
    {
      name: "peer-mcp",
      title: `MCP calls with an argument rule per CPU-second, over ${peer}`,
      measure: "repeated",
      ratio: ["opa-mcp", "mcp"],
      group: "mcp",
      ...atLeast(3),
    },
    {
      name: "ceiling",
      title: "`peer`, with the floor in the sidecar's place",
      measure: "repeated",
      ratio: ["opa", "floor"],
      ...atLeast(3.5),
    },
    {
      name: "ceiling-fresh",
      title: "`peer-fresh`, likewise",
      measure: "fresh",
      ratio: ["opa", "floor"],
      ...atLeast(1.8),
    },
    {
      name: "ceiling-mcp",
      title: "`peer-mcp`, likewise",
      measure: "repeated",
      ratio: ["opa-mcp", "floor-mcp"],
      group: "mcp",
      ...atLeast(3),
    },
    {
      name: "latency-p50",
      title: `p50 ${paced}, over ${peer}`,
      measure: "latency",
      ratio: ["jwt p50", "opa p50"],
      ...atMost(1),
    },
    {
      name: "latency",
      title: `p99 ${paced}, over ${peer}`,
      measure: "latency",
      ratio: ["jwt p99", "opa p99"],
      ...atMost(1),
    },
    {
      name: "overhead",
      title: "CPU per Check, over an empty grpc-js authorizer",
      measure: "repeated",
      ratio: ["jwt", "empty"],
      ...atMost(1.8),
    },
    {
      name: "floor",
      title: "CPU per Check, over the floor",
      measure: "repeated",
      ratio: ["jwt", "floor"],
      ...atMost(1.3),
    },
    {
      name: "overhead-floor",
      title: "`overhead`, with the floor in the sidecar's place",
      measure: "repeated",
      ratio: ["floor", "empty"],
      ...atMost(1.8),
    },
    {
      name: "release",
      title: "CPU per Check, over release 0.1.0 on the same policy",
      measure: "repeated",
      ratio: ["jwt", "release"],
      ...atMost(1),
    },
    {
      name: "start",
      title: "Start to ready with 1,000 routes, over release 0.1.0",
      measure: "start",
      ratio: ["current", "released"],
      ...atMost(1),
    },
    {
      name: "workers",
      title: "Checks a second with two workers, over one",
      measure: "throughput",
      ratio: ["two-workers", "one-worker"],
      ...atLeast(1),
    },
    {
      name: "routes",
      title: "CPU with 10,000 routes, over 10",
      measure: "repeated",
      ratio: ["routes", "jwt"],
      group: "features",
      ...atMost(1.1),
    },
    {
      name: "revocations",
      title: "CPU with 100,000 revocations, over none",
      measure: "repeated",
      ratio: ["revocations", "jwt"],
      group: "features",
      ...atMost(1.1),
    },
    {
      name: "bundle",
      title: "CPU for a budgeted three-token bundle, over a JWT",
      measure: "repeated",
      ratio: ["bundle", "jwt"],
      group: "features",
      ...atMost(1.5),
    },
    {
      name: "flow",
      title: "CPU for a JWT call with a label and a budget, over one with neither",
      measure: "repeated",
      ratio: ["labelled", "jwt"],
      group: "features",
      ...atMost(1.5),
    },
    {
      name: "remote",
      title: "CPU of sidecar and remote kernel together, over in-process",
      measure: "repeated",
      ratio: ["remote", "jwt"],
      group: "features",
      ...atMost(2),
    },
    {
      name: "unwatched",
      title: "CPU for an unwatched route, over the same where no route is watched",
      measure: "repeated",
      ratio: ["unwatched", "proxied"],
      group: "responses",
      ...atMost(1.1),
    },
    {
      name: "watched",
      title: "CPU for a watched call with a cost, over an unwatched one",
      measure: "repeated",
      ratio: ["watched", "unwatched"],
      group: "responses",
      ...atMost(2.5),
    },
    {
      name: "watched-floor",
      title: "CPU for the floor's watched call, over the sidecar's unwatched one",
      measure: "repeated",
      ratio: ["floor-watched", "unwatched"],
      group: "responses",
      ...atMost(2.5),
    },
    {
      name: "unwatched-time",
      title: "Median time of an unwatched call through Envoy, over the same where no route is watched",
      measure: "sequential",
      ratio: ["unwatched", "proxied"],
      ...atMost(1.1),
    },
    {
      name: "watched-time",
      title: "Median time of a watched call with a cost, over an unwatched one",
      measure: "sequential",
      ratio: ["watched", "unwatched"],
      ...atMost(2.5),
    },
    {
      name: "edge",
      title: "Median time of an MCP call through the edge, over a direct one",
      measure: "edge",
      ratio: ["edge", "direct"],
      ...atMost(3),
    },
    {
      name: "memory",
      title: `Memory after ${count(memory)} calls with ${count(memory / CALLS_PER_TOKEN)} tokens, over a tenth of each`,
      measure: "memory",
      ratio: ["all", "tenth"],
      ...atMost(1.15),
      under: 160,
    },
  ];
}
