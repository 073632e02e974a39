import { LEASE_MS, type Plan } from "../counters.js";
import { type CounterTable, decode, encode, HEAD_BYTES } from "./cell.js";
import { relist } from "./listing.js";

// A note shares the counters' table, so that one transaction covers both. Its head holds the time when it is
// due in place of a total, and each due note has an entry under DUE, in order of time.

const DUE = "due:";

export interface StoredNote {
  readonly text: string;
  /** Zero for one that is never due. */
  readonly dueAtMs: number;
}

export function readNote(table: CounterTable, name: string): StoredNote | undefined {
  // These bytes last only until the next read.
  const bytes = table.getBinaryFast(name);
  return (
    bytes && { text: bytes.toString("utf8", HEAD_BYTES, bytes.length), dueAtMs: Number(decode(bytes).used) }
  );
}

/** `before` is what the table holds now. */
export function writeNote(
  table: CounterTable,
  note: Omit<Plan["notes"][number], "key">,
  before: StoredNote | undefined,
): void {
  const { name, text, expiresAtMs = 0, dueAtMs = 0 } = note;
  if (text === undefined) return;
  relist(table, note);
  if (before?.dueAtMs) table.removeSync(dueKey(before.dueAtMs, name));
  if (text === null) return void table.removeSync(name);
  const bytes = encode({ used: BigInt(dueAtMs), expiresAtMs }, text);
  table.putSync(name, bytes);
  if (dueAtMs > 0) table.putSync(dueKey(dueAtMs, name), bytes.subarray(0, HEAD_BYTES));
}

export function takeDue(table: CounterTable, nowMs: number, limit: number): string[] {
  const entries = [...table.getRange({ start: DUE, end: dueKey(nowMs + 1, ""), limit })];
  return entries.flatMap(({ key, value }) => {
    table.removeSync(key);
    const name = key.slice(dueKey(0, "").length);
    const stored = readNote(table, name);
    if (stored === undefined) return [];
    const { text } = stored;
    writeNote(
      table,
      { name, text, expiresAtMs: decode(value).expiresAtMs, dueAtMs: nowMs + LEASE_MS },
      stored,
    );
    return text;
  });
}

function dueKey(atMs: number, name: string): string {
  return DUE + String(atMs).padStart(16, "0") + name;
}
