/** An integer that a double cannot hold is a `bigint`; every other number is a `number`. */
export type Json = null | boolean | number | bigint | string | readonly Json[] | JsonObject;
export interface JsonObject {
  readonly [name: string]: Json | undefined;
}

export const MAX_JSON_DEPTH = 64;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A member of the object itself, never one that it inherits, such as `constructor`. */
export function member(value: Json | undefined, name: string): Json | undefined {
  return isJsonObject(value) && Object.hasOwn(value, name) ? value[name] : undefined;
}

/** Makes it a member of the object itself, whatever its name. This is several times cheaper than `Object.fromEntries`. */
export function setMember<Value>(object: Record<string, Value>, name: string, value: Value): void {
  if (name !== "__proto__") object[name] = value;
  else Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true });
}

/** The reference tokens of an RFC 6901 pointer. */
export function pointerSteps(pointer: string): string[] {
  // Most pointers have one step, and `split` is slow.
  const steps = pointer.lastIndexOf("/") === 0 ? [pointer.slice(1)] : pointer.split("/").slice(1);
  return pointer.includes("~")
    ? steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"))
    : steps;
}

export function valueAt(root: Json | undefined, steps: readonly string[]): Json | undefined {
  return steps.reduce<Json | undefined>(
    (value, step) =>
      Array.isArray(value) && /^(0|[1-9]\d*)$/.test(step) ? value[Number(step)] : member(value, step),
    root,
  );
}

export function pointerTo(steps: readonly string[]): string {
  return steps.map((step) => `/${step.replaceAll("~", "~0").replaceAll("/", "~1")}`).join("");
}

/** Its message gives a position and never quotes the text, which may be a secret. */
export class JsonError extends Error {
  override readonly name = "JsonError";
}

export interface ParseOptions {
  /** Refuse a fraction or an exponent, for formats in which every number is a typed integer. */
  readonly integersOnly?: boolean;
  readonly maxDepth?: number;
}

/**
 * Unlike `JSON.parse`, keeps 64-bit integers exact and refuses what two readers could take differently:
 * a repeated member name, a lone surrogate, a number that overflows.
 */
export function parseJson(text: string, options: ParseOptions = {}): Json {
  return new Parser(text, options).document();
}

const NUMBER = /-?(?:0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?/y;
// biome-ignore lint/suspicious/noControlCharactersInRegex: JSON forbids exactly these inside a string
const PLAIN_RUN = /[^"\\\u0000-\u001f]*/y;
/** V8 copies a slice that is shorter than this. A longer one would keep the whole text alive. */
const COPIED_LENGTH = 13;
const LITERALS = [true, false, null];
const INT64_MIN = -(2n ** 63n);
const UINT64_MAX = 2n ** 64n - 1n;

class Parser {
  readonly #text: string;
  readonly #integersOnly: boolean;
  readonly #maxDepth: number;
  #at = 0;

  constructor(text: string, { integersOnly = false, maxDepth = MAX_JSON_DEPTH }: ParseOptions) {
    this.#text = text;
    this.#integersOnly = integersOnly;
    this.#maxDepth = maxDepth;
  }

  document(): Json {
    const value = this.#value(0);
    if (this.#peek() !== undefined) this.#fail("text after the JSON value");
    return value;
  }

  #value(depth: number): Json {
    const first = this.#peek();
    if (first === '"') return this.#string();
    if (first !== "{" && first !== "[") return this.#scalar();
    if (depth >= this.#maxDepth) this.#fail(`nesting deeper than ${this.#maxDepth}`);
    this.#at++;
    return first === "{" ? this.#object(depth + 1) : this.#array(depth + 1);
  }

  #object(depth: number): JsonObject {
    const object: Record<string, Json> = {};
    if (this.#take("}")) return object;
    do {
      if (this.#peek() !== '"') this.#fail("expected a member name");
      const name = this.#string();
      if (Object.hasOwn(object, name)) this.#fail("a repeated member name");
      this.#expect(":");
      setMember(object, name, this.#value(depth));
    } while (this.#take(","));
    this.#expect("}");
    return object;
  }

  #array(depth: number): Json[] {
    const items: Json[] = [];
    if (this.#take("]")) return items;
    do items.push(this.#value(depth));
    while (this.#take(","));
    this.#expect("]");
    return items;
  }

  #string(): string {
    const start = this.#at++;
    let hasEscapes = false;
    for (; ; this.#at += 2) {
      PLAIN_RUN.lastIndex = this.#at;
      if (PLAIN_RUN.test(this.#text)) this.#at = PLAIN_RUN.lastIndex;
      if (this.#text[this.#at] !== "\\") break;
      hasEscapes = true;
    }
    const end = this.#at++;
    const isVerbatim = !hasEscapes && this.#text[end] === '"' && end - start <= COPIED_LENGTH;
    const value = isVerbatim
      ? this.#text.slice(start + 1, end)
      : this.#unquote(this.#text.slice(start, end + 1));
    if (!value.isWellFormed()) this.#fail("invalid Unicode");
    return value;
  }

  #unquote(literal: string): string {
    try {
      return JSON.parse(literal);
    } catch {
      this.#fail("a malformed string");
    }
  }

  #scalar(): Json {
    NUMBER.lastIndex = this.#at;
    const match = NUMBER.exec(this.#text);
    if (match === null) return this.#literal();
    const [digits, fraction, exponent] = match;
    const isInteger = fraction === undefined && exponent === undefined;
    const value = Number(digits);
    if (!Number.isFinite(value)) this.#fail("a number out of range");
    if (!isInteger && this.#integersOnly) this.#fail("a fraction or exponent where an integer belongs");
    this.#at += digits.length;
    if (!isInteger || Number.isSafeInteger(value)) return value;
    const exact = BigInt(digits);
    return exact >= INT64_MIN && exact <= UINT64_MAX ? exact : value;
  }

  #literal(): boolean | null {
    const literal = LITERALS.find((candidate) => this.#text.startsWith(String(candidate), this.#at));
    if (literal === undefined) this.#fail("expected a JSON value");
    this.#at += String(literal).length;
    return literal;
  }

  #peek(): string | undefined {
    let next = this.#text[this.#at];
    while (next === " " || next === "\n" || next === "\r" || next === "\t") next = this.#text[++this.#at];
    return next;
  }

  #take(punctuation: string): boolean {
    const found = this.#peek() === punctuation;
    if (found) this.#at++;
    return found;
  }

  #expect(punctuation: string): void {
    if (!this.#take(punctuation)) this.#fail(`expected "${punctuation}"`);
  }

  #fail(problem: string): never {
    throw new JsonError(`${problem} at character ${Math.min(this.#at, this.#text.length) + 1}`);
  }
}
