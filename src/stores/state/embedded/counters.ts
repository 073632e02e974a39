import { randomBytes } from "node:crypto";
import type { Committed } from "../../../kernel/ports.js";
import { type Plan, settle } from "../counters.js";
import { type CounterTable, decode, encode, HEAD_BYTES, type Head, UNUSED } from "./cell.js";
import type { LmdbFile } from "./lmdb-file.js";
import { readNote, writeNote } from "./notes.js";

export type CounterFile = LmdbFile<Buffer, string>;

export function higherOf(one: Buffer, other: Buffer | undefined): Buffer {
  const isNote = one.length > HEAD_BYTES;
  if (isNote) return other ?? one;
  const [a, b] = [decode(one), decode(other)];
  const { used } = a.used > b.used ? a : b;
  return encode({
    used,
    expiresAtMs: Math.max(a.expiresAtMs, b.expiresAtMs),
  });
}

/** A random number that lasts as long as the file does. It is kept as a counter that never expires. */
export function markOf(table: CounterTable): string {
  if (!table.doesExist("mark")) {
    table.putSync("mark", encode({ used: randomBytes(8).readBigUInt64BE(), expiresAtMs: Infinity }));
  }
  return String(decode(table.getBinaryFast("mark")).used);
}

/** Settles calls in order, reading and writing each counter once. Runs inside a transaction. */
export function commitBatch<Call extends { readonly plan: Plan }>(
  table: CounterTable,
  calls: readonly Call[],
): [Call, Committed][] {
  const current = new Map<string, Head>();
  const changed = new Set<string>();

  function read(name: string): Head {
    let counter = current.get(name);
    if (counter === undefined) {
      counter = decode(table.getBinaryFast(name));
      current.set(name, counter);
    }
    return counter;
  }

  function commit(plan: Plan): Committed {
    const before = plan.counters.map(({ name }) => read(name));
    const notes = plan.notes.map(({ name }) => readNote(table, name));
    const committed = settle(
      plan,
      before.map(({ used }) => used),
      notes.map((note) => note?.text),
    );
    const isMade = committed.refused === undefined;
    for (const [index, { name, amount, expiresAtMs }] of plan.counters.entries()) {
      const counter = before[index] ?? UNUSED;
      const added = isMade ? amount : 0n;
      // Even a refusal extends a counter, or a spent budget would be collected while still in use.
      const isExtended = counter !== UNUSED && expiresAtMs > counter.expiresAtMs;
      if (added === 0n && !isExtended) continue;
      changed.add(name);
      current.set(name, {
        used: counter.used + added,
        expiresAtMs: Math.max(counter.expiresAtMs, expiresAtMs),
      });
    }
    if (isMade) for (const [index, note] of plan.notes.entries()) writeNote(table, note, notes[index]);
    return committed;
  }

  const outcomes = calls.map((call): [Call, Committed] => [call, commit(call.plan)]);
  for (const name of changed) table.putSync(name, encode(read(name)));
  return outcomes;
}

/** Looks at `limit` counters from `start`, and removes the expired. `next` is absent at the table's end. */
export function collectStep(
  table: CounterTable,
  { start, limit, expiredBeforeMs }: { start: string | undefined; limit: number; expiredBeforeMs: number },
): { removed: number; next: string | undefined } {
  const seen = [...table.getRange({ start, limit })];
  const expired = seen.filter(({ value }) => decode(value).expiresAtMs < expiredBeforeMs);
  for (const { key } of expired) table.removeSync(key);
  return { removed: expired.length, next: seen[limit - 1]?.key };
}
