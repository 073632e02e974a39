import { sha256Hex } from "#primitives";
import type { Watch } from "../../contract/delivery.js";
import { Fault } from "../../contract/faults.js";
import { bounded } from "../../formats/receipt/bounds.js";
import type { SettledCall } from "../../formats/receipt/settlement.js";
import type { Call } from "../call.js";
import { accountOf } from "../commit.js";
import type { State } from "../ports.js";
import { record } from "../record.js";
import { moveHold, type OpenHold, PATIENCE_MS } from "./hold.js";
import { ticketFor, writeTicket } from "./ticket.js";

/** The hold to commit with a call's debits. Left like this, as by a crash, it is refunded. */
export function reserve(call: Call): OpenHold {
  const cost = call.action.kind === "session" ? undefined : call.cost;
  return {
    id: crypto.randomUUID(),
    account: accountOf(call),
    stage: "reserved",
    dueAtMs: call.nowMs + PATIENCE_MS.reserved,
    by: call.request.delivery === "proxy" ? "proxy" : "caller",
    call: settledCall(call),
    // `handOver` fills it in. On Node 20, a copy that gained a member would be slow to make.
    decisionId: undefined,
    cost: cost && { units: String(cost.units), currency: cost.currency, freeOn: cost.freeOn },
    counters: call.debits
      .filter(({ isRefundable }) => isRefundable)
      .map(({ key, expiresAtMs, currency, paysOverrun, cap }) => ({
        key,
        expiresAtMs,
        isMoney: currency !== undefined,
        overrunCap: paysOverrun ? String(cap) : undefined,
      })),
  };
}

/** The last thing before the answer: the hold learns its first receipt, and behind a proxy it starts. */
export async function handOver(state: State, call: Call, hold: OpenHold, decisionId: string): Promise<Watch> {
  const ticket = ticketFor(call, hold);
  const stage = hold.by === "proxy" ? "started" : "reserved";
  if (
    !(await moveHold(state, hold, { ...hold, stage, decisionId, dueAtMs: call.nowMs + PATIENCE_MS[stage] }))
  )
    throw new Fault("store", "the call's hold was gone before the call could be answered");
  const usage = hold.cost && call.cost?.actual;
  const { mcp } = ticket;
  const protocol = call.route.mcp?.protocol;
  return {
    ticket: writeTicket(ticket),
    owner: sha256Hex(hold.account),
    // On an MCP route, a pointer starts at the result and not at its JSON-RPC envelope.
    usage: mcp && usage?.json ? { json: usage.json.map((pointer) => `/result${pointer}`) } : usage,
    mcpMethod: protocol === undefined ? mcp?.method : undefined,
    a2aMethod: protocol === "a2a" ? mcp?.tool : undefined,
    isShadow: ticket.mode === "shadow" || undefined,
  };
}

function settledCall(call: Call): SettledCall {
  const decision = bounded(record(call, {}));
  const { policy_hash, tool_server, tool_name, capability_id, request_id, trace_id, route, shadow } =
    decision;
  const { kind, issuer, subject, on_behalf_of, token_ids } = decision.caller;
  const caller = { kind, issuer, subject, on_behalf_of, token_ids };
  return { policy_hash, tool_server, tool_name, capability_id, request_id, trace_id, route, shadow, caller };
}
