import { sha256Hex } from "#primitives";
import { isJsonObject, JsonError, type JsonObject, member } from "../json/json.js";
import type { Signer } from "../keys/keys.js";
import type { Decision, RecordedCaller } from "./decision.js";
import type { Place } from "./line.js";
import { callerText, following, NO_OUTPUT, optional, quote, signedLine } from "./text.js";

// The second receipt of a delivery, which says how an allowed call ended. To Chio it is an observation.

const SCHEMA = "chio-authz.outcome.v1";

export const ENDINGS = ["complete", "cut short", "unanswered", "not started", "never reported"] as const;

/** What the second receipt repeats of the first, within the same bounds. */
export interface SettledCall
  extends Pick<
    Decision,
    | "policy_hash"
    | "tool_server"
    | "tool_name"
    | "capability_id"
    | "request_id"
    | "trace_id"
    | "route"
    | "shadow"
  > {
  readonly caller: Pick<RecordedCaller, "kind" | "issuer" | "subject" | "on_behalf_of" | "token_ids">;
}

/** Amounts are minor units in decimal, since they may pass 2^53. */
export interface RecordedCharge {
  readonly currency: string;
  readonly held: string;
  /** Only a caller's `budget` pays more than was held. */
  readonly charged: string;
  /** What the response said that it cost, if that was believed. */
  readonly reported?: string;
  readonly basis: "actual" | "hold" | "free" | "refund";
}

export interface Settlement extends SettledCall {
  readonly time_ms: number;
  /** A digest of the delivery's id. A crash can have a settlement written twice, and both copies share this. */
  readonly delivery: string;
  /** The first receipt. Absent if the kernel stopped before it could answer. */
  readonly decision_id?: string;
  readonly ending: (typeof ENDINGS)[number];
  readonly status?: number;
  readonly is_tool_error?: boolean;
  readonly result?: { readonly sha256: string; readonly length: number };
  /** Absent for a call that has no cost. */
  readonly charge?: RecordedCharge;
}

export interface RecordedSettlement extends Place {
  readonly id: string;
  readonly settlement: Settlement;
}

export function signSettlement(
  settlement: Settlement,
  place: Place,
  signer: Signer,
): { id: string; line: string } {
  const parameters = `{"delivery":${quote(settlement.delivery)}}`;
  const beforeId =
    `{"action":{"parameter_hash":"${sha256Hex(parameters)}","parameters":${parameters}},` +
    `"boundary_class":"detect_only","capability_id":${quote(settlement.capability_id)},` +
    `"content_hash":${quote(settlement.result?.sha256 ?? NO_OUTPUT)},`;
  const beforeSignature =
    `"kernel_key":"${signer.publicKey}","metadata":${metadataText(settlement, place)},` +
    `"observation_outcome":"observed","policy_hash":${quote(settlement.policy_hash)},` +
    `"receipt_kind":"trace_observation","redaction_mode":"none",`;
  const rest =
    `"timestamp":${Math.floor(settlement.time_ms / 1000)},"tool_name":${quote(settlement.tool_name)},` +
    `"tool_origin":"caller_executed","tool_server":${quote(settlement.tool_server)},"trust_level":"verified"}`;
  return signedLine(beforeId, beforeSignature, rest, signer);
}

function metadataText(settlement: Settlement, { writer, seq }: Place): string {
  const { charge, result } = settlement;
  return (
    `{"caller":${callerText(settlement.caller)},` +
    (charge ? `"charge":${chargeText(charge)},` : "") +
    `${optional("decision_id", settlement.decision_id)}"delivery":${quote(settlement.delivery)},` +
    `"ending":${quote(settlement.ending)},${optional("is_tool_error", settlement.is_tool_error)}` +
    `"request_id":${quote(settlement.request_id)},` +
    (result ? `"result":{${optional("length", result.length)}"sha256":${quote(result.sha256)}},` : "") +
    `${optional("route", settlement.route)}"schema":"${SCHEMA}","seq":${seq},` +
    `${optional("shadow", settlement.shadow)}${optional("status", settlement.status)}` +
    `${optional("time_ms", settlement.time_ms)}${optional("trace_id", settlement.trace_id)}"writer":${quote(writer)}}`
  );
}

function chargeText({ basis, charged, currency, held, reported }: RecordedCharge): string {
  return (
    `{"basis":${quote(basis)},"charged":${quote(charged)},"currency":${quote(currency)},` +
    `"held":${quote(held)}${following("reported", reported)}}`
  );
}

/** The reverse of `signSettlement`, or undefined for a receipt of another format. It checks no signature. */
export function readSettlement(receipt: JsonObject): RecordedSettlement | undefined {
  const { id, metadata, policy_hash, tool_server, tool_name, capability_id } = receipt;
  if (!isJsonObject(metadata) || metadata.schema !== SCHEMA) return undefined;
  const { schema: _, writer, seq, ...facts } = metadata;
  const texts = [tool_name, facts.delivery, facts.ending, facts.request_id, member(facts.caller, "kind")];
  const amounts = facts.charge ? ["held", "charged"].map((name) => member(facts.charge, name)) : [];
  if (
    typeof id !== "string" ||
    typeof writer !== "string" ||
    typeof seq !== "number" ||
    typeof facts.time_ms !== "number" ||
    Number.isNaN(new Date(facts.time_ms).getTime()) ||
    texts.some((value) => typeof value !== "string") ||
    amounts.some((value) => typeof value !== "string" || !/^\d+$/.test(value))
  ) {
    throw new JsonError("a member of the receipt is missing or of the wrong type");
  }
  const settlement: unknown = { ...facts, policy_hash, tool_server, tool_name, capability_id };
  return { id, writer, seq, settlement: settlement as Settlement };
}
