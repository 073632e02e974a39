import type { Deadline, ServerInterceptingCallInterface } from "@grpc/grpc-js";
import { type CheckCall, overloadedResponse, senderOf } from "../../adapters/envoy/service.js";
import { OVERLOADED } from "../../adapters/shared/denial.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { CheckStream } from "./check-stream.js";
import { streamOf } from "./grpc-internals.js";
import { Turns } from "./turns.js";

type Judge = (call: CheckCall) => Promise<Buffer>;

/**
 * The share of its deadline that a call may wait for its turn. Less would shed bursts and pauses, and under
 * a flood would leave no time for judging, because much of the cost of a call is in reading it.
 */
const PATIENCE = 0.5;
/** Stands in for a deadline that is longer, or absent. */
const LONGEST_DEADLINE_MS = 10_000;

const SMALL_MESSAGE_BYTES = 64 * 1024;
const MAX_UPLOAD_BYTES = 64 * 1024 * 1024;
/**
 * HTTP/2 gives a whole connection the window of one stream, 64 KiB, so small calls would wait in Envoy until
 * the large ones before them had been read. This leaves room for a thousand streams, each with its own window.
 */
const CONNECTION_WINDOW_BYTES = 64 * 1024 * 1024;

const TOO_MANY = "--max-in-flight is reached";
const TOO_LARGE = "too many large bodies are in flight";
const TOO_LATE = "calls have waited too long for their turn";

/** Denies at once the calls that would otherwise pile up: too many, too large together, or too late. */
export class Shedder {
  readonly #judge: Judge;
  readonly #maxInFlight: number;
  readonly #telemetry: Telemetry;
  readonly #turns = new Turns();
  #inFlight = 0;
  #uploadBytes = 0;
  #cancelled = 0;

  constructor(judge: Judge, maxInFlight: number, telemetry: Telemetry) {
    this.#judge = judge;
    this.#maxInFlight = maxInFlight;
    this.#telemetry = telemetry;
    const expose = (name: string, help: string, read: () => number): void =>
      telemetry.metrics.sample(name, help, [], () => [[read()]]);
    expose("chio_calls_in_flight", "Calls received and not yet answered.", () => this.#inFlight);
    expose("chio_calls_cancelled_total", "Calls given up before they were judged.", () => this.#cancelled);
  }

  /**
   * Takes a Check over when its headers arrive. A handler is too late for that: under load the message waits
   * behind flow control, and grpc-js gathers it whole, beside a thousand others.
   */
  takeOver(call: ServerInterceptingCallInterface): CheckStream {
    const lateAt = performance.now() + patienceMs(call.getDeadline());
    const check = new CheckStream(call, () => this.#admit(check, lateAt));
    this.#boundUpload(call, check, lateAt);
    return check;
  }

  /** Judges a call only after all that has arrived is read, since its cancellation may be among that. */
  #admit(check: CheckStream, lateAt: number): void {
    if (this.#inFlight >= this.#maxInFlight) return void check.answer(this.#shed(TOO_MANY, check.request));
    this.#inFlight++;
    const finish = (response: Buffer): void => {
      this.#inFlight--;
      check.answer(response);
    };
    const judge = (): void => {
      if (check.cancelled) {
        this.#inFlight--;
        this.#cancelled++;
      } else if (performance.now() > lateAt) {
        finish(this.#shed(TOO_LATE, check.request));
      } else {
        this.#judge(check).then(finish);
      }
    };
    if (check.request.length <= SMALL_MESSAGE_BYTES) this.#turns.small(judge);
    else this.#turns.large(senderOf(check.request), judge);
  }

  #boundUpload(call: ServerInterceptingCallInterface, check: CheckStream, lateAt: number): void {
    const stream = streamOf(call);
    let received = 0;
    let held = 0;
    const hold = (bytes: number): void => {
      this.#uploadBytes += bytes - held;
      held = bytes;
    };
    stream.on("data", (chunk: Buffer) => {
      received += chunk.length;
      if (received <= SMALL_MESSAGE_BYTES) return;
      if (held === 0) {
        stream.once("close", () => hold(0));
        stream.session?.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
      }
      hold(received);
      const isCrowded = this.#uploadBytes - held > MAX_UPLOAD_BYTES;
      if (!isCrowded && performance.now() <= lateAt) return;
      hold(0);
      // grpc-js hears no more of this message, so the call cannot be judged as well as shed.
      stream.removeAllListeners("data").removeAllListeners("end");
      check.answer(this.#shed(isCrowded ? TOO_LARGE : TOO_LATE));
    });
  }

  #shed(why: string, message?: Buffer): Buffer {
    this.#telemetry.decided(OVERLOADED, 0);
    this.#telemetry.degraded("load_shed", why);
    return overloadedResponse(message);
  }
}

function patienceMs(deadline: Deadline): number {
  return PATIENCE * Math.min(Number(deadline) - Date.now(), LONGEST_DEADLINE_MS);
}
