// The floor's side of a watched call. It puts a hold in LMDB before the allow, passes the response on and hashes it,
// takes the hold out, and writes a second receipt. It reads no cost, moves no money, and recovers from no crash.
import { createHash } from "node:crypto";
import { open } from "lmdb";
import {
  laterRequest,
  PROCESS,
  PROCESSOR_NAME,
  PROCESSOR_PROTO_FILE,
  processingRequest,
  processingResponse,
} from "../../dist/adapters/envoy/processor-wire.js";
import { sha256Hex } from "../../dist/formats/keys/primitives-node.js";
import { signSettlement } from "../../dist/formats/receipt/settlement.js";
import { ProcessStream } from "../../dist/host/listeners/process-stream.js";

const { encode } = processingResponse;
const SHOW_THE_BODY = encode({
  requestHeaders: {},
  modeOverride: { responseHeaderMode: 1, responseBodyMode: 4, responseTrailerMode: 1 },
});
const PASS_HEADERS = encode({ responseHeaders: {} });
const CHARGE = { currency: "TOK", held: "4000", charged: "42", reported: "42", basis: "actual" };

const holds = open({ path: "holds.mdb", encoding: "string", noSync: true, overlappingSync: false });
const waiting = [];
let count = 0;

/** The changes of one turn share a transaction. */
function commit(change) {
  return new Promise((resolve) => {
    if (waiting.push(() => resolve(change())) > 1) return;
    setImmediate(() => holds.transactionSync(() => void waiting.splice(0).map((make) => make())));
  });
}

async function hold({
  policy_hash,
  tool_server,
  tool_name,
  capability_id,
  request_id,
  trace_id,
  route,
  caller,
}) {
  const { kind, issuer, subject, token_ids } = caller;
  const call = { policy_hash, tool_server, tool_name, capability_id, request_id, trace_id, route };
  const name = String(count++).padStart(12, "0");
  await commit(() =>
    holds.putSync(name, JSON.stringify({ caller: { kind, issuer, subject, token_ids }, ...call })),
  );
  return name;
}

export function watching(log, signer) {
  async function settle(name, result) {
    const text = await commit(() => [holds.get(name), holds.removeSync(name)][0]);
    const delivery = sha256Hex(name);
    const ended = {
      time_ms: Date.now(),
      delivery,
      decision_id: delivery,
      ending: "complete",
      status: 200,
      result,
    };
    const settlement = Object.assign(JSON.parse(text), ended, { charge: CHARGE });
    await log.append("main", (place) => signSettlement(settlement, place, signer));
  }

  function watch(call) {
    const digest = createHash("sha256");
    let [name, length] = [undefined, 0];
    function onMessage(bytes) {
      const { metadataContext, responseBody: chunk } = (name ? laterRequest : processingRequest).decode(
        bytes,
      );
      if (chunk)
        call.send(encode({ responseBody: { response: { bodyMutation: { streamedResponse: chunk } } } }));
      else call.send(name ? PASS_HEADERS : SHOW_THE_BODY);
      name ??=
        metadataContext.filterMetadata["envoy.filters.http.ext_authz"].fields["chio.watch"].stringValue;
      if (chunk?.body.length) digest.update(chunk.body);
      length += chunk?.body.length ?? 0;
      if (chunk?.endOfStream) settle(name, { sha256: digest.digest("hex"), length });
      call.read();
    }
    return { onMessage, onClose() {} };
  }

  const service = {
    name: PROCESSOR_NAME,
    protoFile: PROCESSOR_PROTO_FILE,
    definition: { Process: PROCESS },
    takeOver: (call) => new ProcessStream(call, watch),
  };
  return { hold, service };
}
