import { DENIALS, type Denial } from "../contract/denials.js";
import type { McpMessage } from "../contract/mcp.js";
import { HTTP_SERVER_ID } from "../contract/naming.js";
import type { ToolCallRequest } from "../contract/request.js";
import { member, pointerSteps, setMember, valueAt } from "../formats/json/json.js";
import type {
  Decision,
  RecordedCall,
  RecordedCaller,
  RecordedDenial,
  RecordedMcpMessage,
} from "../formats/receipt/decision.js";
import type { Route } from "../policy/policy.js";
import { positionOf } from "../policy/position.js";
import { isShadowed } from "../protocols/http/shadow.js";
import { namesResource } from "../protocols/mcp/completion.js";
import type { Call } from "./call.js";
import type { Outcome } from "./commit.js";
import { rulesForTool } from "./rules/action.js";

/** The facts that a decision tested, and no others. Long values are cut when the receipt is made. */
export function record(call: Call, { denial, budgets }: Outcome): Decision {
  const { policy, request, foundRoute: route } = call;
  const { mcp } = request;
  const tool = route && mcp?.kind === "request" && mcp.method === "tools/call" ? mcp.name : undefined;
  const caller = recordCaller(call, denial);
  const { line } = denial ?? call;
  const position = line && policy.included.length > 0 ? positionOf(policy.included, line) : undefined;
  const cost = denial || call.action.kind === "session" ? undefined : call.cost;
  return {
    time_ms: call.nowMs,
    policy_hash: policy.hash,
    tool_server: route && tool !== undefined ? route.name : HTTP_SERVER_ID,
    tool_name: tool ?? request.tool,
    capability_id: (call.presented.grants && caller.token_ids?.at(-1)) ?? "",
    call: recordCall(request, route),
    caller,
    peer: request.peer,
    request_id: request.requestId,
    trace_id: request.traceId,
    route: route?.name,
    line: position?.line ?? line,
    file: position?.file?.name,
    data: call.data,
    refusal: denial && recordDenial(denial),
    shadow: isShadowed(policy, request, call.located),
    flow: call.flow,
    budgets,
    intent_sha256: call.governed?.intent?.sha256,
    approval_token: denial ? undefined : call.approvalToken,
    approval_id: denial?.approvalId,
    approvals: denial ? undefined : call.approvals,
    cost: cost && { units: String(cost.units), currency: cost.currency },
    watched: (!denial && call.isDelivery) || undefined,
  };
}

function recordDenial({ code, step, reason, detail }: Denial): RecordedDenial {
  const { guard } = DENIALS[code];
  return {
    code,
    guard,
    step: step === guard ? undefined : step,
    reason: reason ?? DENIALS[code].reason,
    detail,
  };
}

function recordCall(request: ToolCallRequest, route?: Route): RecordedCall {
  const { method, host, path, body, headers, facts, mcp } = request;
  // What could not be read is left out, which is not the same as absent.
  const reads = facts?.unreadable ? undefined : route?.reads;
  const complete = body.state === "complete" ? body : undefined;
  return {
    method,
    host,
    path,
    body: body.state,
    body_sha256: complete?.sha256,
    body_length: complete?.length,
    body_members: facts?.body && reads?.body.length ? facts.body : undefined,
    body_read: facts?.body && reads?.body.length ? reads.body : undefined,
    body_form: facts?.form,
    headers: pick(reads?.headers, (name) => textOf(headers, name)),
    query: facts && pick(reads?.query, (name) => textOf(facts.query, name)),
    ip: route?.reads.ip ? (request.address ?? "") : undefined,
    mcp: mcp && recordMessage(mcp, route),
  };
}

function recordMessage(message: McpMessage, route?: Route): RecordedMcpMessage {
  if (!("method" in message)) return { kind: message.kind };
  const { kind, method, completes, name = completes, arguments: args } = message;
  const rules = route?.mcp && name !== undefined ? rulesForTool(route.mcp, name) : undefined;
  return {
    kind,
    method,
    // The query of a resource's URI can hold secrets, like that of a request.
    name: namesResource({ method, name }) ? name?.replace(/[?#].*/s, "") : name,
    arguments: args && pick(rules?.recordedArguments, (at) => valueAt(args.shown, pointerSteps(at)) ?? null),
    argument_digests: args?.digests,
    parent: message.parent,
  };
}

function recordCaller({ policy, presented, rejection, foundRoute }: Call, denial?: Denial): RecordedCaller {
  const { kind, tokenSha256: token_sha256, issuer, subject, user, tokens, scopes, claims } = presented;
  // A credential that was set aside had no part in the call, so the receipt must not name its holder.
  if (rejection && rejection.code !== denial?.code)
    return { kind: "rejected", token_sha256, rejection: rejection.code };
  const ids = tokens.map(({ id }) => id).filter((id) => id !== undefined);
  const tested = foundRoute?.reads.claims;
  const audience = issuer === undefined ? undefined : policy.audiences.get(issuer)?.claim.slice(0, 1);
  const { keptClaims } = policy;
  const kept =
    keptClaims || audience ? [tested, keptClaims, audience].flatMap((names) => names ?? []) : tested;
  const isRejected = denial?.step === "credential" || denial?.step === "revocation";
  return {
    kind,
    token_sha256,
    issuer,
    subject,
    on_behalf_of: user && { issuer: user.issuer, subject: user.subject },
    token_ids: ids.length > 0 ? ids : undefined,
    scopes,
    claims: claims && pick(kept, (name) => member(claims, name) ?? null),
    rejection: (presented.denial ?? (isRejected ? denial : undefined))?.code,
  };
}

function textOf(values: Readonly<Record<string, string>> = {}, name: string): string | null {
  return (Object.hasOwn(values, name) ? values[name] : undefined) ?? null;
}

function pick<T>(
  names: readonly string[] | undefined,
  read: (name: string) => T,
): Record<string, T> | undefined {
  if (!names?.length) return undefined;
  const picked: Record<string, T> = {};
  for (const name of names) setMember(picked, name, read(name));
  return picked;
}
