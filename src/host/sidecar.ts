import { processResponse } from "../adapters/envoy/processor.js";
import { PROCESS, PROCESSOR_NAME, PROCESSOR_PROTO_FILE } from "../adapters/envoy/processor-wire.js";
import { answerCheck } from "../adapters/envoy/service.js";
import { CHECK, PROTO_FILE, SERVICE_NAME } from "../adapters/envoy/wire.js";
import { Watchers } from "../adapters/shared/responses/watchers.js";
import type { Backend } from "./backends/backend.js";
import { type DaemonOptions, listenUntilStopped } from "./listeners/daemon.js";
import type { GrpcService } from "./listeners/grpc-listener.js";
import { ProcessStream } from "./listeners/process-stream.js";
import { type Listener, type Responder, respondHere } from "./listeners/responder.js";
import { Shedder } from "./listeners/shedding.js";
import type { Telemetry } from "./telemetry/telemetry.js";
import { WorkerPool } from "./workers/pool.js";
import { isWorker, runWorker } from "./workers/worker.js";

export interface SidecarOptions extends DaemonOptions {
  readonly workers: number;
  /** For each worker. */
  readonly maxInFlight: number;
}

/** At shutdown, how long a watched response has to end by itself. The listener waits a little longer. */
const RESPONSE_GRACE_MS = 3000;

/** Answers Envoy until a signal says to stop. Each worker runs the same command line, and so comes here too. */
export async function runSidecar(
  openBackend: () => Promise<Backend>,
  options: SidecarOptions,
  telemetry: Telemetry,
): Promise<void> {
  const respond = async (): Promise<Responder> => {
    const backend = await openBackend();
    const forwardAuth = async (): Promise<Listener> =>
      (await import("./forward-auth.js")).forwardAuthListener(backend, options, telemetry);
    const service = checkService(backend, options, telemetry);
    return respondHere(service, backend, options, telemetry, options.forwardAuth && forwardAuth);
  };
  if (isWorker) return runWorker(respond, telemetry);
  const responder = options.workers > 1 ? WorkerPool.start(options.workers, telemetry) : respond();
  await listenUntilStopped(await responder, options, telemetry);
}

function checkService(backend: Backend, { maxInFlight }: SidecarOptions, telemetry: Telemetry): GrpcService {
  const mediation = { edge: () => backend.edge(), observer: telemetry };
  const shedder = new Shedder((call) => answerCheck(call, mediation), maxInFlight, telemetry);
  return {
    name: SERVICE_NAME,
    protoFile: PROTO_FILE,
    definition: { Check: CHECK },
    takeOver: (call) => shedder.takeOver(call),
    beside: [processService(backend, telemetry)],
  };
}

/** It is never shed: its calls are already allowed and charged for, and shedding Checks holds back new ones. */
function processService(backend: Backend, { metrics, degraded }: Telemetry): GrpcService {
  const watchers = new Watchers({ deliveries: () => backend.edge().deliveries, degraded });
  let watched = 0;
  const processing = { watchers, degraded, onWatch: () => void watched++ };
  metrics.sample("chio_responses_watched_total", "Allowed calls that ext_proc began to show us.", [], () => [
    [watched],
  ]);
  metrics.sample("chio_responses_open", "Watched responses that have not ended.", [], () => [
    [watchers.size],
  ]);
  return {
    name: PROCESSOR_NAME,
    protoFile: PROCESSOR_PROTO_FILE,
    definition: { Process: PROCESS },
    takeOver: (call) => new ProcessStream(call, (stream) => processResponse(stream, processing)),
    stop: () => void setTimeout(() => watchers.close(), RESPONSE_GRACE_MS).unref(),
    finish: () => watchers.close(),
  };
}
