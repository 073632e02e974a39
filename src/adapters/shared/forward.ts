import { Fault } from "../../contract/faults.js";
import { encodeIdentity, sanitizeText } from "../../contract/header-values.js";
import type { Allow, IdentityValue } from "../../contract/kernel.js";
import { MAX_IDENTITY_BYTES } from "../../contract/limits.js";
import type { Forward, Header } from "./answer.js";
import { carriesCapability } from "./identify.js";
import { rateLimitHeaders } from "./rate-limit.js";

const ALWAYS_OWNED: readonly string[] = [
  "x-chio-subject",
  "x-chio-issuer",
  "x-chio-on-behalf-of",
  "x-chio-on-behalf-of-issuer",
  "x-chio-receipt-id",
  "x-chio-assertion",
  "x-chio-capability",
  "x-chio-capability-token",
  "x-chio-dpop",
  // With one of these, a backend would run another method or path than the one that was judged.
  "x-http-method-override",
  "x-http-method",
  "x-method-override",
  "x-original-url",
  "x-rewrite-url",
];

export function forward(verdict: Allow, received: ReadonlyMap<string, string>): Forward {
  const { receiptId, subject, headers = {}, ownedHeaders = [], watch } = verdict;
  const responseHeaders: Header[] = receiptId ? [["x-chio-receipt-id", sanitizeText(receiptId)]] : [];
  const setHeaders = [...responseHeaders];
  if (verdict.limits) responseHeaders.push(...rateLimitHeaders(verdict));
  // A compressed body could be neither read nor filtered.
  if (watch) setHeaders.push(["accept-encoding", "identity"]);
  if (subject) setHeaders.push(identityHeader("x-chio-subject", subject));

  let owned = ownedHeaders;
  for (const name of Object.keys(headers)) {
    const value = headers[name] ?? "";
    if (value.length > 0) setHeaders.push(identityHeader(name, value));
    if (!ALWAYS_OWNED.includes(name) && !owned.includes(name)) owned = [...owned, name];
  }
  // A backend that echoes its request's headers would let the client state the cost.
  if (watch?.usage?.header && !watch.isShadow) owned = [...owned, watch.usage.header.toLowerCase()];
  // Envoy removes after it sets, so a name on both lists would end up absent.
  const removeHeaders = forgeable(received, owned).filter((name) => !isAmong(setHeaders, name));
  return { kind: "forward", verdict, setHeaders, removeHeaders, responseHeaders };
}

function isAmong(headers: readonly Header[], name: string): boolean {
  for (const header of headers) if (header[0] === name) return true;
  return false;
}

/**
 * The names under which a client could pass off a header as ours. CGI-style backends read `_` as `-`.
 * The plain spellings are listed even when unseen, since a proxy may show us only some of the headers.
 */
export function forgeable(
  received: ReadonlyMap<string, string>,
  alsoOwned: readonly string[],
): readonly string[] {
  const owned = alsoOwned.length > 0 ? [...new Set(ALWAYS_OWNED.concat(alsoOwned))] : ALWAYS_OWNED;
  const names = owned.slice();
  // Two names can be confused only if one of them is oddly spelled, and few are.
  const ownsOdd = alsoOwned.some(isOdd);
  for (const name of received.keys()) {
    if ((ownsOdd || isOdd(name)) && looksLikeOneOf(owned, name)) names.push(name);
  }
  if (carriesCapability(received.get("authorization"))) names.push("authorization");
  return names;
}

/** A pseudo-header, which starts with a colon, never reaches a backend as a header. */
function isOdd(name: string): boolean {
  return name[0] !== ":" && /[^a-z0-9-]/.test(name);
}

function looksLikeOneOf(owned: readonly string[], name: string): boolean {
  return (
    !owned.includes(name) &&
    owned.some((ours) => ours.length === name.length && dashed(ours) === dashed(name))
  );
}

function dashed(name: string): string {
  return name.replace(/[^a-z0-9]/g, "-");
}

function identityHeader(name: string, value: IdentityValue): Header {
  // An assertion is ours, and its length follows that of the path.
  const limit = name === "x-chio-assertion" ? 4 * MAX_IDENTITY_BYTES : MAX_IDENTITY_BYTES;
  const encoded = encodeIdentity(value);
  if (encoded.length > limit) throw new Fault("serialization", `the value of ${name} is too long to forward`);
  return [name, encoded];
}
