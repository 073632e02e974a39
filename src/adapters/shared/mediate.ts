import type { Caller } from "../../contract/caller.js";
import { outcomeIfDropped, type Watch } from "../../contract/delivery.js";
import { Fault, type FaultCause } from "../../contract/faults.js";
import type { Edge, Verdict } from "../../contract/kernel.js";
import type { CallIds, Observer, TraceHeaders } from "../../contract/observer.js";
import type { ToolCallRequest } from "../../contract/request.js";
import type { RpcEnvelope } from "../../protocols/mcp/projection.js";
import type { Answer } from "./answer.js";
import { conceal } from "./carried.js";
import { fromClient } from "./client.js";
import { answerDenial } from "./denial.js";
import { withExtension } from "./extension.js";
import { forward } from "./forward.js";
import { identify } from "./identify.js";
import { type IncomingCall, targetOf } from "./incoming.js";
import { project, requestIdOf, traceIdOf } from "./project.js";
import { serve } from "./serve.js";
import { assertVerdict } from "./verdict-check.js";

/** The two ends that differ between protocols. */
export interface Adapter<Input, Output> {
  translate(input: Input): IncomingCall;
  /** Must not throw for a `Failure`. There are no headers if the call could not be translated. */
  render(answer: Answer, received?: IncomingCall["headers"]): Output;
  /** Whoever asked has stopped waiting for the answer. */
  isCancelled?(input: Input): boolean;
  /** The trace of the question itself, where that is not the request's. */
  traceHeaders?(input: Input): TraceHeaders | undefined;
}

export interface Mediation {
  /** Asked once for each call, so that a reload takes effect between calls. */
  readonly edge: () => Edge;
  readonly observer: Observer;
}

export const DEFAULT_TIMEOUT_MS = 3000;

/** How far a call has come, for the sake of the fault that may end it. */
interface Progress {
  step: FaultCause;
  isOver: boolean;
  call?: IncomingCall;
  edge?: Edge;
  caller?: Caller;
  request?: ToolCallRequest;
  envelope?: RpcEnvelope;
  /** Of an allow that has not been handed on. */
  watch?: Watch;
}

/**
 * Projects, asks and maps back. This is the one place where a fault of any kind, a timeout included,
 * becomes an answer, so the promise never rejects and always settles in time.
 */
export function mediate<Input, Output>(
  adapter: Adapter<Input, Output>,
  input: Input,
  { edge, observer }: Mediation,
  timeoutMs: number = DEFAULT_TIMEOUT_MS,
): Promise<Output> {
  const startedAt = performance.now();
  const progress: Progress = { step: "translation", isOver: false };

  return new Promise((resolve) => {
    const finish = (answer: Answer, fault?: Fault): void => {
      if (progress.isOver) return;
      const output = adapter.render(answer, progress.call?.headers);
      progress.isOver = true;
      clearTimeout(timer);
      resolve(output);
      if (progress.watch && !fault && !adapter.isCancelled?.(input)) progress.watch = undefined;
      const seconds = (performance.now() - startedAt) / 1000;
      let ids = idsOf(progress);
      if (observer.isTracing) {
        const parent = adapter.traceHeaders?.(input) ?? ((name) => progress.call?.headers.get(name));
        ids = { requestId: "", ...ids, parent };
      }
      if (answer.kind === "failure") observer.faulted(answer.fault, seconds, ids);
      else if (fault && answer.kind === "forward") observer.faulted(fault, seconds, ids, answer.verdict);
      else observer.decided(answer.verdict, seconds, ids);
    };
    const fail = (error: unknown): void => {
      const fault = Fault.from(error, progress.step);
      finish(shadowPass(progress) ?? { kind: "failure", fault, envelope: progress.envelope }, fault);
    };

    const timer = setTimeout(() => {
      const waitingFor = progress.step === "authenticator" ? "the authenticator" : "the kernel";
      fail(new Fault("kernel_timeout", `${waitingFor} did not answer within ${timeoutMs} ms`));
    }, timeoutMs);
    answer(() => adapter.translate(input), edge, progress)
      .then(finish)
      .catch(fail)
      .then(() => progress.watch && giveBack(progress.watch, progress.edge));
  });
}

function idsOf({ request, call }: Progress): CallIds | undefined {
  if (request) return { requestId: request.requestId, traceId: request.traceId };
  return call && { requestId: requestIdOf(call), traceId: traceIdOf(call) };
}

/** An allow that came too late, or could not be passed on, must cost its caller nothing. */
async function giveBack(watch: Watch, edge?: Edge): Promise<void> {
  try {
    await edge?.deliveries?.report(watch.ticket, outcomeIfDropped(watch));
  } catch {
    // The hold then expires, which is logged and counted.
  }
}

/** Shadow mode promises to change nothing for a caller, so an outage of ours must not either. */
function shadowPass({ call, edge }: Progress): Answer | undefined {
  const verdict = call && edge?.shadowed?.(targetOf(call));
  return verdict && forward(verdict, call.headers);
}

async function answer(
  translate: () => IncomingCall,
  currentEdge: () => Edge,
  progress: Progress,
): Promise<Answer> {
  const call = translate();
  progress.call = call;

  const edge = currentEdge();
  let verdict: Verdict;
  try {
    verdict = await ask(call, edge, progress);
  } catch (error) {
    // A remote kernel refused settings that have been replaced since. Such a refusal charges nothing.
    const wasStale = error instanceof Fault && error.code === "remote_negotiation" && currentEdge() !== edge;
    if (!wasStale) throw error;
    verdict = await ask(call, currentEdge(), progress);
  }

  progress.step = "serialization";
  if (verdict.verdict === "allow") {
    progress.watch = verdict.watch;
    const passed = forward(verdict, call.headers);
    const carriers = progress.edge?.authenticator?.carriers;
    // Behind a shadow route, the upstream still checks keys itself.
    return carriers && !edge.shadowed?.(targetOf(call))
      ? conceal(passed, call, carriers, progress.caller)
      : passed;
  }
  if (verdict.verdict === "deny")
    return answerDenial(verdict, progress.envelope, call.headers.get("authorization"));
  return serve(verdict, call.method);
}

async function ask(incoming: IncomingCall, edge: Edge, progress: Progress): Promise<Verdict> {
  progress.edge = edge;
  const call = fromClient(incoming, edge);
  if (call.body.state === "too large") return { verdict: "deny", code: "body_too_large" };
  const refusal = call.screen?.(edge);
  if (refusal) return refusal;

  progress.step = "authenticator";
  const caller = await identify(call, edge.authenticator);
  progress.caller = caller;

  progress.step = "translation";
  const { request, envelope, extension } = project(call, caller, edge);
  progress.request = request;
  progress.envelope = envelope;
  // The params gate: this comes before any kernel state is touched.
  if (request.mcp?.kind === "unreadable" && request.mcp.code === "invalid_params") {
    return { verdict: "deny", code: "invalid_params", reason: request.mcp.detail };
  }

  progress.step = "authenticator";
  const { verifyExtension } = edge;
  const asked =
    extension !== undefined && verifyExtension
      ? await withExtension(request, extension, verifyExtension)
      : request;

  // A call that has timed out is already denied, and must not be charged for.
  if (progress.isOver) throw new Fault("kernel_timeout", "the call is over");
  progress.step = "kernel_error";
  const verdict: unknown = await edge.kernel.evaluate(asked);
  assertVerdict(verdict);
  return verdict;
}
