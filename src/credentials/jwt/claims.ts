import type { JwtCaller } from "../../contract/caller.js";
import { type Denial, deny } from "../../contract/denials.js";
import type { ClaimRules } from "../../contract/edge-settings.js";
import {
  type Json,
  type JsonObject,
  member,
  pointerSteps,
  setMember,
  valueAt,
} from "../../formats/json/json.js";
import { show } from "../../formats/json/show.js";
import { readBinding } from "../binding.js";

const CLIENT_CLAIMS = ["client_id", "azp", "appid", "cid"];
const TIME_CLAIMS = ["exp", "nbf", "iat"];

/** What a payload says of its caller, in the terms of one issuer. It does not look at the signature. */
export function readCaller(
  payload: JsonObject,
  issuer: ClaimRules & Pick<JwtCaller, "kind">,
  tokenSha256: string,
): JwtCaller | Denial {
  const claims = namedClaims(payload, issuer);
  const denial = wrongAudience(payload, issuer) ?? unmetRequirement(claims, issuer) ?? wrongTime(payload);
  if (denial) return denial;

  const binding = readBinding(payload.cnf, issuer);
  if (binding && "code" in binding) return binding;

  const named = at(payload, issuer.subjectClaim);
  const subject =
    (named ?? null) === null && issuer.subjectClaim === "/sub" ? clientAsSubject(payload) : asName(named);
  if (!subject)
    return invalid(
      `the subject at ${issuer.subjectClaim} is ${show(named)}; set subject_claim to a claim that holds a name`,
    );
  const id = at(payload, issuer.idClaim);
  if (id !== undefined && typeof id !== "string" && !isNumeric(id))
    return invalid(`the id at ${issuer.idClaim} is ${show(id)}, which could not be revoked; check id_claim`);

  const scope =
    issuer.scopeClaim === undefined ? (payload.scope ?? payload.scp) : at(payload, issuer.scopeClaim);
  return {
    kind: issuer.kind,
    tokenSha256,
    issuer: issuer.name,
    subject,
    ...(id !== undefined && { tokenId: String(id) }),
    ...(payload.iat !== undefined && { issuedAt: Number(payload.iat) }),
    ...(payload.nbf !== undefined && { notBefore: Number(payload.nbf) }),
    expiresAt: Number(payload.exp),
    ...(issuer.leewaySeconds !== undefined && { leewaySeconds: issuer.leewaySeconds }),
    scopes: typeof scope === "string" ? scope.split(" ").filter(Boolean) : stringsIn(scope),
    claims,
    ...(binding && { binding }),
  };
}

/** Some providers give a user's id as a number. */
function asName(value: Json | undefined): string | undefined {
  if (typeof value === "string") return value;
  return typeof value === "bigint" || Number.isSafeInteger(value) ? String(value) : undefined;
}

/** Clients often choose their own ids. The prefix keeps one that is called `alice` from being taken for her. */
function clientAsSubject(payload: JsonObject): string | undefined {
  const client = clientOf(payload) ?? asName(payload.client_id);
  return client && `client:${client}`;
}

function clientOf(payload: JsonObject): string | undefined {
  return CLIENT_CLAIMS.map((name) => payload[name]).find((value) => typeof value === "string");
}

function namedClaims(payload: JsonObject, issuer: ClaimRules): JsonObject {
  const client = clientOf(payload);
  const claims: Record<string, Json | undefined> = {};
  for (const name of Object.keys(payload)) setMember(claims, name, payload[name]);
  if (client !== undefined) claims.client_id = client;
  // As text, so that `sub: $path.id` can match it.
  if (isNumeric(payload.sub) && issuer.subjectClaim === "/sub") claims.sub = String(payload.sub);
  for (const [name, pointer] of Object.entries(issuer.claims)) {
    const value = at(payload, pointer);
    // A top-level claim of the same name may be one that users set for themselves.
    if (value === undefined) delete claims[name];
    else setMember(claims, name, value);
  }
  return claims;
}

function wrongAudience(payload: JsonObject, issuer: ClaimRules): Denial | undefined {
  const actual = at(payload, issuer.audienceClaim);
  if (stringsIn(actual).some((audience) => issuer.audiences.includes(audience))) return undefined;
  return {
    code: "audience_mismatch",
    detail:
      `${issuer.name} expects an audience in ${show(issuer.audiences)}, but ${issuer.audienceClaim} is ` +
      `${show(actual)}; ${audienceFix(payload, issuer)}`,
  };
}

function audienceFix(payload: JsonObject, issuer: ClaimRules): string {
  if (String(payload.iss).includes("/realms/"))
    return "in Keycloak, add an Audience mapper to the client or to one of its scopes";
  if (payload.token_use === "access" && issuer.audienceClaim === "/aud")
    return "a Cognito access token names its client instead, so set audience_claim: /client_id";
  return "request the token for this API, or add its audience to the policy";
}

function unmetRequirement(claims: JsonObject, issuer: ClaimRules): Denial | undefined {
  for (const [name, expected] of Object.entries(issuer.require)) {
    const actual = member(claims, name);
    if (actual !== expected)
      return invalid(`${issuer.name} requires ${name} to be ${show(expected)}, but it is ${show(actual)}`);
  }
  return undefined;
}

function wrongTime(payload: JsonObject): Denial | undefined {
  if (payload.exp === undefined) return invalid("the token has no exp, so it would never expire");
  const name = TIME_CLAIMS.find((claim) => payload[claim] !== undefined && !isNumeric(payload[claim]));
  return name === undefined
    ? undefined
    : invalid(`${name} must be Unix seconds, but is ${show(payload[name])}`);
}

function at(payload: JsonObject, pointer: string): Json | undefined {
  return valueAt(payload, pointerSteps(pointer));
}

function stringsIn(value: Json | undefined): string[] {
  return (Array.isArray(value) ? value : [value]).filter((item) => typeof item === "string");
}

function isNumeric(value: Json | undefined): boolean {
  return typeof value === "number" || typeof value === "bigint";
}

function invalid(detail: string): Denial {
  return deny("token_invalid", detail);
}
