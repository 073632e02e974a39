// The floor: what the sidecar would cost if judging a call, and wording its receipt and answer, were free. With the
// sidecar's listener and tuning, it decodes the Check, has jose verify a token that it has not seen, parses any body,
// takes a receipt's digests, signs, and writes a line of a receipt's size. It prints its port.
//
// With the argument `watching` it also asks for each response, passes it on, hashes it and signs a second line.
// A hold is one short record, put before the allow and removed after the response. It reads no cost and moves no money.
import { createHash } from "node:crypto";
import { openSync, readFileSync, writeSync } from "node:fs";
import { createServer } from "node:net";
import { compactVerify, importJWK } from "jose";
import { open } from "lmdb";
import {
  laterRequest,
  PROCESS,
  PROCESSOR_NAME,
  PROCESSOR_PROTO_FILE,
  processingResponse,
} from "../../dist/adapters/envoy/processor-wire.js";
import {
  CHECK,
  checkRequest,
  checkResponse,
  PROTO_FILE,
  SERVICE_NAME,
} from "../../dist/adapters/envoy/wire.js";
import { generatePrivateKey, parsePrivateKey } from "../../dist/formats/keys/keys.js";
import { sha256Hex } from "../../dist/formats/keys/primitives-node.js";
import { MerkleTree } from "../../dist/formats/receipt/merkle.js";
import { CheckStream } from "../../dist/host/listeners/check-stream.js";
import { tuneCollector } from "../../dist/host/listeners/collector.js";
import { grpcListener } from "../../dist/host/listeners/grpc-listener.js";
import { ProcessStream } from "../../dist/host/listeners/process-stream.js";

const key = await importJWK(JSON.parse(readFileSync("jwks.json", "utf8")).keys[0], "RS256");
const signer = parsePrivateKey(generatePrivateKey());
const log = openSync("receipts.jsonl", "a");
const holds =
  process.argv.includes("watching") && open({ path: "holds.mdb", noSync: true, overlappingSync: false });
const dynamicMetadata = holds ? { fields: { "chio.watch": { stringValue: "ticket" } } } : undefined;
const allow = checkResponse.encode({ status: { code: 0 }, okResponse: {}, dynamicMetadata });
const SHOW_THE_BODY = processingResponse.encode({
  requestHeaders: {},
  modeOverride: { responseHeaderMode: 1, responseBodyMode: 4, responseTrailerMode: 1 },
});
const PASS_HEADERS = processingResponse.encode({ responseHeaders: {} });
const verified = new Set();
const tree = new MerkleTree();
const waiting = [];
let [held, settled] = [0, 0];

async function read(check) {
  const { headerMap, rawBody, path } = checkRequest.decode(check.request).attributes.request.http;
  const authorization = headerMap.headers.find((header) => header.key === "authorization");
  const token = authorization.rawValue.toString("latin1", "Bearer ".length);
  const digest = sha256Hex(token);
  if (!verified.has(digest)) {
    JSON.parse(Buffer.from((await compactVerify(token, key)).payload));
    verified.add(digest);
  }
  const parameters = rawBody.length > 0 ? sha256Hex(rawBody) + JSON.parse(rawBody).method : path;
  sign(parameters, check);
}

function watch(call) {
  const digest = createHash("sha256");
  function onMessage(bytes) {
    const { requestHeaders, responseBody: streamedResponse } = laterRequest.decode(bytes);
    if (!streamedResponse) call.send(requestHeaders ? SHOW_THE_BODY : PASS_HEADERS);
    else
      call.send(
        processingResponse.encode({ responseBody: { response: { bodyMutation: { streamedResponse } } } }),
      );
    if (streamedResponse?.body.length) digest.update(streamedResponse.body);
    if (streamedResponse?.endOfStream) sign(digest.digest("hex"));
    call.read();
  }
  return { onMessage, onClose() {} };
}

function sign(parameters, check) {
  if (waiting.push({ check, body: sha256Hex(parameters).repeat(20) }) === 1) setImmediate(flush);
}

function flush() {
  const calls = waiting.splice(0);
  if (holds)
    holds.transactionSync(() => {
      for (const { check } of calls) check ? holds.putSync(held++, "hold") : holds.removeSync(settled++);
    });
  const lines = calls.map(({ body }) => `${body}${signer.sign(body + sha256Hex(body))}\n`);
  writeSync(log, lines.join(""));
  for (const line of lines) tree.add(line);
  for (const { check } of calls) check?.answer(allow);
}

tuneCollector();
const processor = {
  name: PROCESSOR_NAME,
  protoFile: PROCESSOR_PROTO_FILE,
  definition: { Process: PROCESS },
  takeOver: (call) => new ProcessStream(call, watch),
};
const authorization = {
  name: SERVICE_NAME,
  protoFile: PROTO_FILE,
  definition: { Check: CHECK },
  takeOver: (call) => new CheckStream(call, read),
  beside: [processor],
};
const listener = grpcListener(authorization, { maxMessageBytes: 2 ** 22 }, {});
listener.setServing(true);
const server = createServer(listener.accept);
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
