import { hash } from "node:crypto";
import type { Authenticator, Caller, RejectedCaller, Secret, TokenKind } from "../../contract/caller.js";
import { type Carrier, describeCarrier } from "../../contract/carriers.js";
import { MAX_TOKEN_BYTES } from "../../contract/limits.js";
import { valuesIn } from "./carried.js";
import { crossSiteProblem } from "./cross-site.js";
import { type IncomingCall, sentAsDpop, targetOf } from "./incoming.js";

const CAPABILITY_PREFIX = "chio_";
/** Also after a comma, which is where a second `Authorization` line ends up. */
const TOKEN_SCHEME = /(?:^|,)[ \t]{0,16}(bearer|dpop)(?:[ \t,]|$)/i;
const LEADING_BEARER = /^bearer[ \t]+/i;
const FOREIGN: readonly string[] = ["issuer_unknown", "token_opaque"];
const DOUBLED = 'the Authorization header says "Bearer" twice; send the token after one "Bearer"';

/** The first credential that is present decides. A bad one never falls through to the next. */
export function identify(call: IncomingCall, authenticator?: Authenticator): Caller | Promise<Caller> {
  const secret = findSecret(call.headers) ?? findCarried(call, authenticator?.carriers);
  if (secret === undefined) return byCertificate(call);
  if (secret.kind === "rejected") return secret;
  const presented = withPossession(secret, call);
  if (authenticator === undefined) {
    const { kind: token, tokenSha256 } = secret;
    return presented.dpop ? byCertificate(call) : { kind: "unverified", token, tokenSha256 };
  }
  const caller = authenticator.authenticate(presented, call.address);
  if (!presented.dpop || !call.peer) return caller;
  // A DPoP token of no issuer of the policy is the backend's business, as Basic credentials are.
  return Promise.resolve(caller).then((found) =>
    found.kind === "rejected" && FOREIGN.includes(found.code) ? byCertificate(call) : found,
  );
}

function byCertificate({ peer }: IncomingCall): Caller {
  return peer ? { kind: "peer", principal: peer } : { kind: "anonymous" };
}

/** Such a header is a capability carrier, which the upstream must not see. */
export function carriesCapability(authorization: string | undefined): boolean {
  return (
    authorization?.includes(CAPABILITY_PREFIX) === true && /(bearer|dpop)[ \t]+chio_/i.test(authorization)
  );
}

export function findSecret(headers: ReadonlyMap<string, string>): Secret | RejectedCaller | undefined {
  const [first, second] = [headers.get("x-chio-capability-token"), headers.get("x-chio-capability")];
  if (first !== undefined && second !== undefined) return malformed("both capability headers are present");
  const capability = first ?? second;
  if (capability !== undefined) return secretOf("capability", capability.trim(), headers);

  const authorization = headers.get("authorization");
  const scheme = authorization && TOKEN_SCHEME.exec(authorization)?.[1];
  if (!scheme) return undefined;
  if (authorization.includes(",")) return malformed("the Authorization header is repeated, or has a comma");
  const token = authorization.trim().slice(scheme.length).trimStart();
  if (scheme.toLowerCase() === "bearer" && LEADING_BEARER.test(token))
    return { ...malformed(DOUBLED), reason: DOUBLED };
  const isCapability = token.startsWith(CAPABILITY_PREFIX);
  if (isCapability && sentAsDpop(authorization))
    return malformed("a capability is sent as Bearer, not as DPoP");
  return secretOf(isCapability ? "capability" : "bearer", token, headers);
}

/** Adds what a bound token is checked against. A proof counts only for the token in `Authorization: DPoP`. */
function withPossession(secret: Secret, call: IncomingCall): Secret {
  const { headers, certificate, isExchange } = call;
  const authorization = headers.get("authorization");
  if (secret.kind === "capability" || !sentAsDpop(authorization))
    return certificate ? { ...secret, certificate } : secret;
  const { method, host, path } = targetOf(call);
  return {
    ...secret,
    certificate,
    dpop: { proof: headers.get("dpop"), method, url: `${call.scheme}://${host}${path}`, isExchange },
  };
}

function findCarried(
  call: IncomingCall,
  carriers: readonly Carrier[] | undefined,
): Secret | RejectedCaller | undefined {
  if (carriers === undefined) return undefined;
  for (const carrier of carriers) {
    const [value, another] = carrier.place === "bearer" ? [] : valuesIn(carrier, call);
    if (value === undefined) continue;
    if (another !== undefined)
      return malformed(`${describeCarrier(carrier)} is repeated, or spelled in two ways`);
    const problem = carrier.place === "cookie" && crossSiteProblem(call, carrier.origins ?? []);
    if (problem) return { kind: "rejected", code: "cross_site_request", detail: problem };
    // A proxy that moves Authorization to another header keeps its scheme.
    const secret = secretOf("bearer", value.trim().replace(LEADING_BEARER, ""), call.headers);
    return secret.kind === "rejected" ? secret : { ...secret, carrier };
  }
  return undefined;
}

function secretOf(
  kind: TokenKind,
  token: string,
  headers: ReadonlyMap<string, string>,
): Secret | RejectedCaller {
  if (token === "") return malformed(`the ${kind} token is empty`);
  const proof = kind === "capability" ? headers.get("x-chio-dpop") : undefined;
  if (Math.max(Buffer.byteLength(token), proof?.length ?? 0) > MAX_TOKEN_BYTES) {
    return { kind: "rejected", code: "token_too_large", detail: `it is over ${MAX_TOKEN_BYTES} bytes` };
  }
  return { kind, token, tokenSha256: hash("sha256", token), proof };
}

function malformed(detail: string): RejectedCaller {
  return { kind: "rejected", code: "credential_malformed", detail };
}
