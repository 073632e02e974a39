import type { Mode } from "../../policy/policy.js";
import { LIST_TASKS } from "../../protocols/a2a/methods.js";
import type { Call } from "../call.js";
import { type Reach, reachOf } from "../mcp/offers.js";
import type { Principal } from "../principal.js";
import type { HoldName } from "./hold.js";

/** What any replica needs to follow a delivery without asking the store. A token's size bounds it. */
export interface Ticket extends HoldName {
  readonly route: string;
  readonly mode: Mode;
  readonly timeMs: number;
  readonly principal: Pick<Principal, "issuer" | "subject" | "lineage" | "tokens">;
  /** The call needed no credential, so it outlives any that it came with. */
  readonly isOpen: boolean;
  readonly mcp?: { readonly method: string; readonly tool?: string; readonly argumentsSha256?: string };
  /** Only for an `initialize` that offers Chio features. */
  readonly offered?: readonly string[];
  /** Only for a list, and for MCP's GET stream, where the answer to one can be replayed. */
  readonly reach?: Reach;
}

export function ticketFor(call: Call, { id, account }: HoldName): Ticket {
  const { issuer, subject, lineage, tokens } = call.principal;
  const { action, route, tool } = call;
  const method = action.kind === "tool" ? "tools/call" : action.kind === "http" ? undefined : action.method;
  const isList = route.mcp?.protocol
    ? tool?.name === LIST_TASKS
    : method === "GET" || method?.endsWith("/list");
  return {
    id,
    account,
    route: route.name,
    mode: route.mode,
    timeMs: call.nowMs,
    principal: { issuer, subject, lineage, tokens },
    isOpen: call.isOpen,
    mcp:
      method === undefined
        ? undefined
        : { method, tool: tool?.name, argumentsSha256: tool?.arguments.sha256 },
    offered: method === "initialize" ? call.message?.offered : undefined,
    reach: isList ? reachOf(call) : undefined,
  };
}

export function writeTicket(ticket: Ticket): string {
  // JSON has neither bigints nor Infinity. A time or a cap that large is as good as none.
  return JSON.stringify(ticket, (_name, value: unknown) =>
    typeof value === "bigint" || value === Infinity ? Number.MAX_SAFE_INTEGER : value,
  );
}

/** Tickets come back from our own adapters, so only what names the hold is checked. */
export function readTicket(text: string): Ticket {
  const ticket: Ticket = JSON.parse(text);
  if (typeof ticket?.id !== "string" || typeof ticket.account !== "string")
    throw new TypeError("this is not the ticket of a delivery");
  return ticket;
}
