import {
  type Deadline,
  Metadata,
  status as RpcStatus,
  type ServerInterceptingCallInterface,
} from "@grpc/grpc-js";
import type { CheckCall } from "../../adapters/envoy/service.js";
import { sendHeaders } from "./grpc-internals.js";

const OK = { code: RpcStatus.OK, details: "OK" };
const NOT_UNARY = { code: RpcStatus.UNIMPLEMENTED, details: "a Check has exactly one message" };
const NO_MESSAGE = Buffer.alloc(0);
const NO_METADATA = new Metadata();

function ignore(): void {}

/** One Check, from its headers to its answer. grpc-js would make a writable stream for each, which none needs. */
export class CheckStream implements CheckCall {
  request: Buffer = NO_MESSAGE;
  metadata: Metadata = NO_METADATA;
  cancelled = false;
  readonly #call: ServerInterceptingCallInterface;
  readonly #onWhole: (check: CheckStream) => void;
  #messages = 0;

  constructor(call: ServerInterceptingCallInterface, onWhole: (check: CheckStream) => void) {
    this.#call = call;
    this.#onWhole = onWhole;
  }

  getDeadline(): Deadline {
    return this.#call.getDeadline();
  }

  answer(response: Buffer): void {
    sendHeaders(this.#call);
    this.#call.sendMessage(response, ignore);
    this.#call.sendStatus(OK);
  }

  onReceiveMetadata(metadata: Metadata): void {
    this.metadata = metadata;
    this.#call.startRead();
  }

  onReceiveMessage(message: Buffer): void {
    this.request = message;
    if (++this.#messages > 1) this.#call.sendStatus(NOT_UNARY);
    else this.#call.startRead();
  }

  onReceiveHalfClose(): void {
    if (this.#messages === 1) this.#onWhole(this);
    else this.#call.sendStatus(NOT_UNARY);
  }

  onCancel(): void {
    this.cancelled = true;
  }
}
