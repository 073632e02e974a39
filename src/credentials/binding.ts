import type { Binding, Caller, RejectedCaller, Secret } from "../contract/caller.js";
import { type Denial, deny } from "../contract/denials.js";
import { isJsonObject, type Json } from "../formats/json/json.js";
import { show } from "../formats/json/show.js";

// A bound token is of no use to a thief: its `cnf` names a key (RFC 9449) or a client certificate (RFC 8705).

interface Bound {
  readonly tokenSha256: string;
  readonly binding?: Binding;
}

const THUMBPRINT = /^([\w-]{43})=?$/;
const ASK_FOR = { dpop: "a DPoP key", certificate: "a client certificate" };

let proofs: Promise<typeof import("./dpop.js")> | undefined;

/** What a `cnf` claim binds its token to. Undefined for a plain token, if its issuer accepts those. */
export function readBinding(
  cnf: Json | undefined,
  { name, boundTo }: { name: string; boundTo?: readonly (keyof typeof ASK_FOR)[] },
): Binding | Denial | undefined {
  const binding = cnf === undefined || cnf === null ? undefined : parseConfirmation(cnf);
  if (binding && "code" in binding) return binding;
  if (boundTo === undefined || boundTo.some((means) => binding?.[means])) return binding;
  return deny(
    boundTo.includes("dpop") ? "dpop_required" : "certificate_required",
    `${name} accepts only tokens that are bound to ${boundTo.map((means) => ASK_FOR[means]).join(" or ")}`,
  );
}

function parseConfirmation(cnf: Json): Binding | Denial {
  // Keycloak adds kc-jkt-type, which only describes the jkt beside it.
  const { jkt, "x5t#S256": x5t, "kc-jkt-type": _, ...others } = isJsonObject(cnf) ? cnf : {};
  const unknown = Object.keys(others);
  if (unknown.length > 0)
    return deny("token_unsupported", `cnf has ${show(unknown)}, but only jkt and x5t#S256 are enforced`);
  const [dpop, certificate] = [jkt, x5t].map((each) =>
    typeof each === "string" ? THUMBPRINT.exec(each)?.[1] : undefined,
  );
  if ((jkt !== undefined && !dpop) || (x5t !== undefined && !certificate) || !(dpop || certificate))
    return deny("token_unsupported", "cnf must have a SHA-256 thumbprint, in base64url, as jkt or x5t#S256");
  return { dpop, certificate };
}

/** Holds a call to what its token is bound to. The token's caller may be cached, and this never is. */
export function confirmBinding(caller: Caller, secret: Secret): Caller | Promise<Caller> {
  if (!("claims" in caller)) return caller;
  return "binding" in caller || secret.dpop ? confirm(caller, secret) : caller;
}

async function confirm<T extends Caller & Bound>(caller: T, secret: Secret): Promise<T | RejectedCaller> {
  const { binding, tokenSha256 } = caller;
  const proof = wrongCertificate(binding?.certificate, secret) ?? (await provenKey(binding?.dpop, secret));
  if (proof && "code" in proof) return { kind: "rejected", tokenSha256, ...proof };
  return proof ? { ...caller, binding: { ...binding, proof } } : caller;
}

function wrongCertificate(expected: string | undefined, secret: Secret): Denial | undefined {
  if (expected === undefined) return undefined;
  const actual = secret.certificate?.();
  if (actual === expected) return undefined;
  return deny(
    "certificate_required",
    actual === undefined
      ? "the token is bound to a client certificate, and none was shown; Envoy needs mTLS and include_peer_certificate"
      : `the token is bound to the certificate ${expected}, but the client's is ${actual}`,
  );
}

async function provenKey(
  jkt: string | undefined,
  { dpop, token }: Secret,
): Promise<Binding["proof"] | Denial> {
  // A client that has a DPoP key sends a proof to every token endpoint, whatever its login is bound to.
  if (jkt === undefined && dpop?.isExchange) return undefined;
  if (jkt === undefined)
    return dpop && deny("token_invalid", "the token is bound to no key (cnf.jkt), so send it as Bearer");
  if (dpop === undefined)
    return deny(
      "dpop_required",
      "the token is bound to a key, so send it as Authorization: DPoP, with a proof",
    );
  proofs ??= import("./dpop.js");
  return (await proofs).verifyDpopProof(dpop, token, jkt);
}
