import { existsSync, readFileSync } from "node:fs";
import { Fault, messageOf, type ReportDegraded } from "../../../contract/faults.js";
import { writeWhole } from "../../../files/write.js";
import type { Change, Committed } from "../../../kernel/ports.js";
import { type Plan, planOf } from "../counters.js";
import { type StateFiles, stateFiles } from "../folder.js";
import type { Marks, Store } from "../store.js";
import { startCollector } from "./collector.js";
import { type CounterFile, commitBatch, higherOf, markOf } from "./counters.js";
import { listedNames } from "./listing.js";
import { LmdbFile } from "./lmdb-file.js";
import { readNote, takeDue } from "./notes.js";
import { listReplica, readReplicas } from "./replicas.js";

interface WaitingCall {
  readonly plan: Plan;
  readonly resolve: (committed: Committed) => void;
  readonly reject: (fault: Fault) => void;
}

interface EmbeddedOptions {
  readonly data: string;
  readonly durable?: boolean;
  readonly degraded: ReportDegraded;
}

/** Two LMDB files. They are apart so that revocations are always flushed to disk and counters need not be. */
export class EmbeddedStore implements Store {
  readonly description: string;
  readonly #degraded: ReportDegraded;
  readonly #files: StateFiles;
  readonly #log: LmdbFile<string, number>;
  readonly #counters: CounterFile;
  #stopCollector: (() => void) | undefined;
  #waiting: WaitingCall[] = [];

  constructor({ data, durable = false, degraded }: EmbeddedOptions) {
    const files = stateFiles(data);
    this.description = files.folder;
    this.#degraded = degraded;
    this.#files = files;
    this.#log = new LmdbFile(files.revocations, { encoding: "string", durable: true });
    this.#counters = new LmdbFile(files.counters, {
      encoding: "binary",
      durable,
      merge: higherOf,
      onReplaced: () =>
        degraded(
          "store_lost_data",
          `${files.counters} was removed or replaced while in use; putting its counters back`,
        ),
    });
  }

  commit(account: string, changes: readonly Change[]): Promise<Committed> {
    return new Promise((resolve, reject) => {
      // Planned before the transaction, so that other processes do not wait for our hashing.
      const count = this.#waiting.push({ plan: planOf(account, changes), resolve, reject });
      if (count === 1) setImmediate(() => this.#commitWaiting());
    });
  }

  takeDue(nowMs: number, limit: number): Promise<string[]> {
    return this.#attempt(() => this.#counters.transact((table) => takeDue(table, nowMs, limit)));
  }

  listed(prefix: string, nowMs: number): Promise<string[]> {
    return this.#attempt(() =>
      this.#counters.transact((table) =>
        listedNames(table, prefix, nowMs).flatMap((name) => readNote(table, name)?.text ?? []),
      ),
    );
  }

  append(entries: readonly string[], at?: number): Promise<number> {
    return this.#attempt(() =>
      this.#log.transact((log) => {
        const [last = -1] = log.getKeys({ reverse: true, limit: 1 });
        const length = last + 1;
        if (at === undefined ? length === 0 : length !== at) return 0;
        for (const [index, entry] of entries.entries()) log.putSync(length + index, entry);
        return length + entries.length;
      }),
    );
  }

  readLog(from: number, limit: number): Promise<string[]> {
    return this.#attempt(() =>
      this.#log.transact((log) => Array.from(log.getRange({ start: from, limit }), ({ value }) => value)),
    );
  }

  marks(): Promise<Marks> {
    return this.#attempt(() => ({ "counters.mdb": this.#counters.transact(markOf) }));
  }

  readIssuers(): Promise<string | undefined> {
    const { issuers } = this.#files;
    return this.#attempt(() => (existsSync(issuers) ? readFileSync(issuers, "utf8") : undefined));
  }

  writeIssuers(names: string): Promise<void> {
    return this.#attempt(() => writeWhole(this.#files.issuers, names));
  }

  listReplica(name: string, text: string, lifeMs: number): Promise<void> {
    return this.#attempt(() => listReplica(this.#files.replicas, name, text, lifeMs));
  }

  readReplicas(): Promise<string[]> {
    return this.#attempt(() => readReplicas(this.#files.replicas));
  }

  async close(): Promise<void> {
    this.#commitWaiting();
    this.#stopCollector?.();
    await Promise.all([this.#log.close(), this.#counters.close()]);
  }

  #commitWaiting(): void {
    const calls = this.#waiting;
    if (calls.length === 0) return;
    this.#waiting = [];
    try {
      const outcomes = this.#counters.transact((table) => commitBatch(table, calls));
      this.#stopCollector ??= startCollector(this.#counters, this.#degraded);
      for (const [call, committed] of outcomes) call.resolve(committed);
    } catch (error) {
      const fault = this.#fault(error);
      for (const call of calls) call.reject(fault);
    }
  }

  async #attempt<T>(work: () => T): Promise<T> {
    try {
      return work();
    } catch (error) {
      throw this.#fault(error);
    }
  }

  #fault(error: unknown): Fault {
    return new Fault("store", `${this.description}: ${messageOf(error)}`, { cause: error });
  }
}
