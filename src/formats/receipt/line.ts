import { sha256Hex } from "#primitives";
import { canonical } from "../json/canonical.js";
import { isJsonObject, JsonError, type JsonObject, member } from "../json/json.js";
import type { Signer } from "../keys/keys.js";
import type {
  Decision,
  RecordedBudget,
  RecordedCall,
  RecordedDenial,
  RecordedMcpMessage,
} from "./decision.js";
import { assertSchema } from "./statement.js";
import { callerText, following, NO_OUTPUT, optional, quote, signedLine } from "./text.js";

// A Decision as one line of the log.

const SCHEMA = "chio-authz.decision.v1";

/** The longest line that is read. It is far above what `bounded` lets through, for logs that other releases wrote. */
export const MAX_RECEIPT_BYTES = 16 * 1024 * 1024;

/** Where a receipt lies in its writer's sequence, which counts from 1. */
export interface Place {
  readonly writer: string;
  readonly seq: number;
}

export interface RecordedDecision extends Place {
  readonly id: string;
  readonly decision: Decision;
}

export function signDecision(decision: Decision, place: Place, signer: Signer): { id: string; line: string } {
  const { shadow, refusal } = decision;
  const call = callText(decision.call);
  const beforeId =
    `{"action":{"parameter_hash":"${sha256Hex(call)}","parameters":${call}},` +
    `"boundary_class":"${shadow ? "advisory_only" : "prevent"}",` +
    `"capability_id":${quote(decision.capability_id)},"content_hash":"${NO_OUTPUT}",` +
    (shadow ? "" : `"decision":${verdictText(refusal)},`) +
    `"evidence":[{"guard_name":${quote(refusal?.guard ?? "policy")},"verdict":${!refusal}}],`;
  const beforeSignature =
    `"kernel_key":"${signer.publicKey}","metadata":${metadataText(decision, place)},` +
    (shadow ? `"observation_outcome":"evaluated",` : "") +
    `"policy_hash":${quote(decision.policy_hash)},` +
    `"receipt_kind":"${shadow ? "advisory_evaluation" : "mediated_decision"}","redaction_mode":"none",`;
  const rest =
    `"timestamp":${Math.floor(decision.time_ms / 1000)},"tool_name":${quote(decision.tool_name)},` +
    `"tool_origin":"caller_executed","tool_server":${quote(decision.tool_server)},` +
    `"trust_level":"${shadow ? "advisory" : "mediated"}"}`;
  return signedLine(beforeId, beforeSignature, rest, signer);
}

function callText(call: RecordedCall): string {
  return (
    `{"body":"${call.body}",${optional("body_form", call.body_form)}${optional("body_length", call.body_length)}` +
    `${optional("body_members", call.body_members)}${optional("body_read", call.body_read)}` +
    `${optional("body_sha256", call.body_sha256)}${optional("headers", call.headers)}` +
    `"host":${quote(call.host)},${optional("ip", call.ip)}` +
    (call.mcp ? `"mcp":${mcpText(call.mcp)},` : "") +
    `"method":${quote(call.method)},"path":${quote(call.path)}` +
    (call.query ? `,"query":${canonical(call.query)}}` : "}")
  );
}

function mcpText(mcp: RecordedMcpMessage): string {
  return (
    `{${optional("argument_digests", mcp.argument_digests)}${optional("arguments", mcp.arguments)}` +
    `"kind":${quote(mcp.kind)}${following("method", mcp.method)}${following("name", mcp.name)}` +
    `${following("parent", mcp.parent)}}`
  );
}

function verdictText(refusal: RecordedDenial | undefined): string {
  return refusal
    ? `{"guard":${quote(refusal.guard)},"reason":${quote(refusal.reason)},"verdict":"deny"}`
    : `{"verdict":"allow"}`;
}

function metadataText(decision: Decision, { writer, seq }: Place): string {
  const { cost } = decision;
  return (
    `{${optional("approval_id", decision.approval_id)}${optional("approval_token", decision.approval_token)}` +
    `${optional("approvals", decision.approvals)}` +
    (decision.budgets ? `"budgets":[${decision.budgets.map(budgetText).join(",")}],` : "") +
    `"caller":${callerText(decision.caller)},` +
    (cost ? `"cost":{"currency":${quote(cost.currency)},"units":${quote(cost.units)}},` : "") +
    `${optional("cut", decision.cut)}${optional("data", decision.data)}${optional("file", decision.file)}` +
    `${optional("flow", decision.flow)}${optional("intent_sha256", decision.intent_sha256)}` +
    `${optional("line", decision.line)}${optional("peer", decision.peer)}` +
    (decision.refusal ? `"refusal":${denialText(decision.refusal)},` : "") +
    `"request_id":${quote(decision.request_id)},${optional("route", decision.route)}` +
    `"schema":"${SCHEMA}","seq":${seq},"time_ms":${canonical(decision.time_ms)},` +
    `${optional("trace_id", decision.trace_id)}${optional("watched", decision.watched)}"writer":${quote(writer)}}`
  );
}

function budgetText({ counter, left, currency }: RecordedBudget): string {
  const unit = currency === undefined ? "" : `"currency":${quote(currency)},`;
  return `{"counter":${quote(counter)},${unit}"left":${quote(left)}}`;
}

function denialText({ code, detail, guard, reason, step }: RecordedDenial): string {
  return (
    `{"code":${quote(code)},"detail":${quote(detail)},"guard":${quote(guard)},` +
    `"reason":${quote(reason)}${following("step", step)}}`
  );
}

/** The reverse of `signDecision`. It checks no signature, and of the shape only what every reader leans on. */
export function readDecision(receipt: JsonObject): RecordedDecision {
  const { id, metadata, policy_hash, tool_server, tool_name, capability_id } = receipt;
  if (!isJsonObject(metadata)) throw new JsonError("not a receipt of chio-authz: it has no metadata");
  const { schema, writer, seq, ...facts } = metadata;
  assertSchema(schema, SCHEMA);
  const call = member(receipt.action, "parameters");
  const texts = [
    ...[policy_hash, tool_server, tool_name, capability_id, facts.request_id, facts.route ?? ""],
    ...["method", "host", "path"].map((name) => member(call, name)),
    member(facts.caller, "kind"),
    member(facts.caller, "subject") ?? "",
    member(member(facts.caller, "on_behalf_of"), "subject") ?? "",
    facts.refusal === undefined ? "" : member(facts.refusal, "code"),
  ];
  if (
    typeof id !== "string" ||
    typeof writer !== "string" ||
    typeof seq !== "number" ||
    typeof facts.time_ms !== "number" ||
    Number.isNaN(new Date(facts.time_ms).getTime()) ||
    texts.some((value) => typeof value !== "string") ||
    (facts.cost !== undefined && !/^\d+$/.test(String(member(facts.cost, "units"))))
  ) {
    throw new JsonError("a member of the receipt is missing or of the wrong type");
  }
  const shadow = receipt.decision === undefined;
  const decision: unknown = { ...facts, policy_hash, tool_server, tool_name, capability_id, call, shadow };
  return { id, writer, seq, decision: decision as Decision };
}
