// The floor: the sidecar's listener, wire formats, receipt log and two metrics, with nothing between them. It has no
// route, rule, revocation, limit or timeout, looks for no forged header, and parses with JSON.parse. jose verifies a
// token that it has not seen. An unwatched call gets an answer and a receipt like the sidecar's.
//
// It prints its port. With the argument `watching` it also asks for each response, which floor-processor.js then passes on.
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { compactVerify, importJWK } from "jose";
import { encodeOk } from "../../dist/adapters/envoy/response-wire.js";
import { translate } from "../../dist/adapters/envoy/translate.js";
import { CHECK, PROTO_FILE, SERVICE_NAME } from "../../dist/adapters/envoy/wire.js";
import { forgeable } from "../../dist/adapters/shared/forward.js";
import { generatePrivateKey, parsePrivateKey } from "../../dist/formats/keys/keys.js";
import { sha256Hex } from "../../dist/formats/keys/primitives-node.js";
import { signDecision } from "../../dist/formats/receipt/line.js";
import { CheckStream } from "../../dist/host/listeners/check-stream.js";
import { tuneCollector } from "../../dist/host/listeners/collector.js";
import { grpcListener } from "../../dist/host/listeners/grpc-listener.js";
import { Metrics } from "../../dist/host/telemetry/metrics.js";
import { LineLog } from "../../dist/stores/receipts/log.js";

const key = await importJWK(JSON.parse(readFileSync("jwks.json", "utf8")).keys[0], "RS256");
const signer = parsePrivateKey(generatePrivateKey());
const log = new LineLog({ data: ".", degraded: console.error }, signer);
const metrics = new Metrics();
const watching =
  process.argv.includes("watching") && (await import("./floor-processor.js")).watching(log, signer);
const SET = ["x-chio-receipt-id", "x-chio-subject", "x-chio-issuer"];
const removeHeaders = forgeable(new Map(), []).filter((name) => !SET.includes(name));
const policy_hash = sha256Hex("policy");
const callers = new Map();

async function verify(token, token_sha256) {
  const { sub, jti, scope } = JSON.parse(Buffer.from((await compactVerify(token, key)).payload));
  const caller = {
    kind: "jwt",
    issuer: "corp",
    subject: sub,
    token_ids: [jti],
    scopes: scope.split(" "),
    token_sha256,
  };
  callers.set(token_sha256, caller);
  return caller;
}

function mcpCall(bytes) {
  const { method, params } = JSON.parse(bytes);
  if (method === undefined) return undefined;
  const argument_digests = {};
  for (const name in params.arguments)
    argument_digests[name] = sha256Hex(JSON.stringify(params.arguments[name]));
  const shown = { "/amount": params.arguments.amount };
  return { kind: "request", method, name: params.name, arguments: shown, argument_digests };
}

async function answer(check) {
  const startedAt = performance.now();
  const { method, host, target, headers, body } = translate(check.request);
  const token = headers.get("authorization").slice("Bearer ".length);
  const digest = sha256Hex(token);
  const caller = callers.get(digest) ?? (await verify(token, digest));
  const { state, bytes } = body;
  const [path] = target.split("?");
  const mcp = bytes?.length ? mcpCall(bytes) : undefined;
  const decision = {
    time_ms: Date.now(),
    policy_hash,
    tool_server: "envoy",
    tool_name: mcp?.name ?? path,
    capability_id: "",
    call: {
      method,
      host,
      path,
      body: state,
      body_sha256: bytes && sha256Hex(bytes),
      body_length: bytes?.length,
      mcp,
    },
    caller,
    request_id: headers.get("x-request-id"),
    trace_id: headers.get("traceparent").slice(3, 35),
    route: "orders",
    line: 6,
  };
  const watch = watching ? await watching.hold(decision) : undefined;
  const id = await log.append("main", (place) => signDecision(decision, place, signer));
  const setHeaders = [id, caller.subject, caller.issuer].map((value, index) => [SET[index], value]);
  const metadata = {
    "chio.receipt_id": id,
    "chio.route": "orders",
    "chio.verdict": "allow",
    "chio.watch": watch,
  };
  check.answer(encodeOk({ setHeaders, removeHeaders, responseHeaders: [setHeaders[0]] }, metadata));
  metrics.decisions.inc({ verdict: "allow", code: "", route: "orders" });
  metrics.duration.observe((performance.now() - startedAt) / 1000);
}

tuneCollector();
const authorization = {
  name: SERVICE_NAME,
  protoFile: PROTO_FILE,
  definition: { Check: CHECK },
  takeOver: (call) => new CheckStream(call, answer),
  beside: watching ? [watching.service] : [],
};
const listener = grpcListener(authorization, { maxMessageBytes: 2 ** 22 }, {});
listener.setServing(true);
const server = createServer(listener.accept);
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
