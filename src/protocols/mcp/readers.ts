import type { Caller, CapabilityCaller } from "../../contract/caller.js";
import type { ArgumentNeeds } from "../../contract/edge-settings.js";
import type { McpReader, ToolArguments, ToolProtocol } from "../../contract/mcp.js";
import { declaredValues } from "../../formats/capability/constraints/argument-kinds.js";
import {
  argumentsMatched,
  argumentsRead,
  measureArguments,
} from "../../formats/capability/constraints/constraints.js";
import { grantNames } from "../../formats/capability/grants.js";
import type { Constraint } from "../../formats/capability/types.js";
import { digestOf } from "../../formats/json/canonical.js";
import { type Json, type JsonObject, pointerSteps, setMember } from "../../formats/json/json.js";
import { parseBoundedJson } from "../http/body.js";
import { ambiguityAlong, ambiguityUnder, disguiseIn, twinsAlong, twinsIn } from "./ambiguity.js";
import { needsOfTool } from "./tool-names.js";

/** A receipt keeps these digests. The digest of all the arguments covers any that are left out. */
const MAX_DIGESTS = 32;
const MAX_DIGESTED_NAME = 64;

/**
 * A token's pattern may match any argument. The edge can `show` the kernel them all, `run` the pattern to show only
 * the one that matches, or `skip` it for a token that the kernel is going to refuse.
 */
export type PatternUse = (caller: CapabilityCaller) => "show" | "run" | "skip";

export function mcpReader(
  route: string,
  tools: Readonly<Record<string, ArgumentNeeds>>,
  patternUse: PatternUse,
  protocol?: ToolProtocol,
): McpReader {
  const needs = new Map(Object.entries(tools));
  return {
    protocol,
    lists: (name) => needs.has(name),
    parse: (text) => parseBoundedJson(text),
    reduce: (tool, args, caller) =>
      reduce(
        args,
        needsOfTool(needs, tool),
        constraintsOn(caller, route, tool),
        caller.kind === "capability" ? patternUse(caller) : "skip",
      ),
  };
}

function constraintsOn(caller: Caller, route: string, tool: string): Constraint[] {
  if (caller.kind !== "capability") return [];
  return caller.chain
    .flatMap(({ scope }) => scope.grants ?? [])
    .filter((grant) => grantNames(grant, route, tool))
    .flatMap((grant) => grant.constraints ?? []);
}

function reduce(
  args: JsonObject,
  { pointers, all, kinds }: ArgumentNeeds,
  constraints: readonly Constraint[],
  patternUse: ReturnType<PatternUse>,
): ToolArguments | { ambiguous: string } {
  const { sha256, bytes, longestString } = measureArguments(args);
  const patterns = new Set(constraints.flatMap(({ type, value }) => (type === "regex_match" ? [value] : [])));
  const use = patterns.size > 0 ? patternUse : "skip";
  const matched = use === "run" ? argumentsMatched(patterns, args, bytes) : [];
  if (matched === undefined)
    return { ambiguous: "the token's constraints are too costly to judge on arguments of this size" };
  const constrained = argumentsRead(constraints, args, kinds === undefined);
  const declared = constraints.length > 0 ? kinds : undefined;
  const ambiguous =
    ambiguityAlong(args, pointers) ??
    ambiguityUnder(args, [...constrained]) ??
    (declared ? twinsAlong(args, Object.keys(declared)) : disguiseIn(args, constraints)) ??
    (all ? twinsIn(args) : undefined);
  if (ambiguous) return { ambiguous };

  const named = new Set([...pointers.map((pointer) => pointerSteps(pointer)[0]), ...matched]);
  const showsAll = all || use === "show" || pointers.includes("");
  const shown: Record<string, Json | undefined> = {};
  const digests: Record<string, string> = {};
  let digested = 0;
  for (const name of Object.keys(args)) {
    if (!showsAll && (named.has(name) || constrained.has(name))) setMember(shown, name, args[name]);
    if (name.length <= MAX_DIGESTED_NAME && digested++ < MAX_DIGESTS)
      setMember(digests, name, digestOf(args[name]));
  }
  return {
    shown: showsAll ? args : shown,
    digests,
    declared: declared && declaredValues(args, declared),
    sha256,
    bytes,
    longestString,
  };
}
