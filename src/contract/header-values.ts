import { percentEncode } from "./naming.js";

/** A list becomes one comma-separated header. */
export type IdentityValue = string | readonly string[];

/** What a verdict may set or own. */
export const UPSTREAM_HEADER_NAME = /^[a-z0-9][a-z0-9_.-]*$/;

const MAX_TEXT_BYTES = 512;
/** Nearly every value is one, and needs nothing done to it. */
const PLAIN_WORD = /^[\w.:@/-]+$/;

/** Prose as a header value: printable ASCII, never empty, and cut to a safe length. */
export function sanitizeText(text: string): string {
  if (text.length <= MAX_TEXT_BYTES && PLAIN_WORD.test(text)) return text;
  const printable = text
    .slice(0, MAX_TEXT_BYTES)
    .replace(/\p{Cc}/gu, " ")
    .trim()
    .replace(/[^ -~]+/g, percentEncode);
  if (printable.length <= MAX_TEXT_BYTES) return printable || "unspecified";
  return printable.slice(0, MAX_TEXT_BYTES).replace(/%[0-9A-F]?$/, "");
}

/**
 * An identity as a header value. Two identities never share one, so what `sanitizeText` would
 * blank or trim is percent-encoded instead, as is `%` itself and a comma inside an item of a list.
 */
export function encodeIdentity(value: IdentityValue): string {
  if (typeof value === "string")
    return PLAIN_WORD.test(value) ? value : value.replace(/[^ -$&-~]+|^ | $/g, percentEncode);
  return value.map((item) => encodeIdentity(item).replaceAll(",", "%2C")).join(",");
}
