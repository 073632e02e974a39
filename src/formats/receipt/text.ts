import { sha256Hex } from "#primitives";
import { canonical, isPlain } from "../json/canonical.js";
import type { Signer } from "../keys/keys.js";
import type { RecordedCaller } from "./decision.js";
import { signedText } from "./receipt.js";

// The parts of the receipts that every call gets. Their members are written out in canonical order, so that nothing
// is sorted or serialized twice. Property tests hold the results to `canonical`.

/** Where there is no output, Chio hashes the text `null`. */
export const NO_OUTPUT: string = sha256Hex("null");

/** Takes a receipt's text in the three runs between which its id and its signature sort. */
export function signedLine(
  beforeId: string,
  beforeSignature: string,
  rest: string,
  signer: Signer,
): { id: string; line: string } {
  const body = beforeId + beforeSignature + rest;
  const id = sha256Hex(body);
  const signature = signer.sign(signedText(body, id));
  // Hashing has made the body one flat text, and slices of that spare joining its hundred parts again.
  const [idAt, signatureAt] = [beforeId.length, body.length - rest.length];
  const start = `${body.slice(0, idAt)}"id":"${id}",${body.slice(idAt, signatureAt)}`;
  return { id, line: `${start}"signature":"${signature}",${body.slice(signatureAt)}` };
}

export function callerText(caller: RecordedCaller): string {
  const { on_behalf_of: user, token_ids: ids } = caller;
  return (
    `{${optional("claims", caller.claims)}${optional("issuer", caller.issuer)}"kind":"${caller.kind}"` +
    (user ? `,"on_behalf_of":{"issuer":${quote(user.issuer)},"subject":${quote(user.subject)}}` : "") +
    `${following("rejection", caller.rejection)}${following("scopes", caller.scopes)}` +
    following("subject", caller.subject) +
    (ids ? `,"token_ids":[${ids.map(quote).join(",")}]` : "") +
    `${following("token_sha256", caller.token_sha256)}}`
  );
}

/** A member that comes before one that is always there. */
export function optional(name: string, value: unknown): string {
  return value === undefined ? "" : `"${name}":${valueText(value)},`;
}

/** A member that comes after the last one that is always there. */
export function following(name: string, value: unknown): string {
  return value === undefined ? "" : `,"${name}":${valueText(value)}`;
}

function valueText(value: unknown): string {
  return typeof value === "string" ? quote(value) : canonical(value);
}

/** Half a surrogate pair, as in a text that was cut short, must not cost a decision its receipt. */
export function quote(text: string): string {
  return isPlain(text) ? `"${text}"` : JSON.stringify(text.toWellFormed());
}
