import { status as RpcStatus, type ServerInterceptingCallInterface } from "@grpc/grpc-js";
import type { ProcessCall, ProcessListener } from "../../adapters/envoy/processor.js";
import { sendHeaders } from "./grpc-internals.js";

const OK = { code: RpcStatus.OK, details: "OK" };
const ABORTED = { code: RpcStatus.ABORTED, details: "the response was ended" };

/** With more than this still to leave, nothing is read, so that a client that reads slowly slows the upstream. */
const MAX_UNSENT_BYTES = 16 * 1024;

/** One Process call. grpc-js would wrap it in a duplex stream, which reads ahead and waits for each write. */
export class ProcessStream implements ProcessCall {
  readonly #call: ServerInterceptingCallInterface;
  readonly #listener: ProcessListener;
  #unsentBytes = 0;
  #wantsMessage = false;
  #isEnded = false;

  constructor(call: ServerInterceptingCallInterface, listen: (call: ProcessCall) => ProcessListener) {
    this.#call = call;
    this.#listener = listen(this);
  }

  read(): void {
    this.#wantsMessage = this.#unsentBytes > MAX_UNSENT_BYTES;
    if (!this.#wantsMessage) this.#call.startRead();
  }

  send(message: Buffer): void {
    if (this.#isEnded) return;
    const { length } = message;
    this.#unsentBytes += length;
    sendHeaders(this.#call);
    this.#call.sendMessage(message, () => {
      this.#unsentBytes -= length;
      if (this.#wantsMessage) this.read();
    });
  }

  abort(): void {
    this.#end(ABORTED);
  }

  onReceiveMetadata(): void {
    this.read();
  }

  onReceiveMessage(message: Buffer): void {
    this.#listener.onMessage(message);
  }

  /** Closing with OK any sooner would have Envoy pass the rest unjudged. */
  onReceiveHalfClose(): void {
    this.#end(OK);
  }

  onCancel(): void {
    this.#listener.onClose();
  }

  #end(status: typeof OK): void {
    if (!this.#isEnded) this.#call.sendStatus(status);
    this.#isEnded = true;
  }
}
