import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

/** Late enough not to delay the start. */
const FIRST_COLLECTION_MS = 250;

/** Fits V8's garbage collector to a server, in which nearly everything dies with its call. */
export function tuneCollector(): void {
  // A burst of calls looks long-lived to V8, which then makes some of each later call's objects in the old
  // generation. Those keep the rest of their call alive, and full collections come ten times as often.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // Little survives a minor collection, so waking threads to share the work costs more than it saves.
  setFlagsFromString("--no-parallel-scavenge");
  // Left alone, V8 lets the heap grow fourfold between full collections, and dead streams hold native memory.
  setFlagsFromString("--heap-growing-percent=25");
  // That limit applies only after a first full collection, which would otherwise come some 70 MiB too late.
  setFlagsFromString("--expose-gc");
  // Outside a tick it would free the hidden class of Node's tick objects, and make `nextTick` five times slower for good.
  setTimeout(() => process.nextTick(runInNewContext("gc")), FIRST_COLLECTION_MS).unref();
}
