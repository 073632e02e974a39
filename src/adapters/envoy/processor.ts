import { outcomeIfDropped, type Watch, watchSchema } from "../../contract/delivery.js";
import { deny } from "../../contract/denials.js";
import { messageOf, type ReportDegraded } from "../../contract/faults.js";
import { FAIL_CLOSED } from "../shared/answer.js";
import { answerDenial } from "../shared/denial.js";
import { addHeader } from "../shared/incoming.js";
import { MAX_OPEN_PER_CALLER } from "../shared/responses/shares.js";
import type { ResponseHead, Stop, Watcher } from "../shared/responses/watcher.js";
import type { Watchers } from "../shared/responses/watchers.js";
import {
  type DecodedHttpHeaders,
  type DecodedProcessingRequest,
  laterRequest,
  processingRequest,
  processingResponse,
} from "./processor-wire.js";

/** A gRPC stream. It closes with OK by itself, once Envoy has closed its side and every message has been read. */
export interface ProcessCall {
  /** Asks for the next message. The first comes unasked. */
  read(): void;
  send(message: Buffer): void;
  /** Closes with an error, after what has been sent. */
  abort(): void;
}

export interface ProcessListener {
  onMessage(message: Buffer): void;
  /** The call is over, for whatever reason. */
  onClose(): void;
}

export interface Processing {
  readonly watchers: Watchers;
  readonly degraded: ReportDegraded;
  /** Hears of each Process call that follows a watched allow. */
  readonly onWatch: () => void;
}

const AUTHZ_FILTER = "envoy.filters.http.ext_authz";
const PROCESSOR_FILTER = "envoy.filters.http.ext_proc";

const [SEND, SKIP] = [1, 2];
const FULL_DUPLEX_STREAMED = 4;
const { encode } = processingResponse;
const SHOW_THE_BODY = encode({
  requestHeaders: {},
  modeOverride: {
    responseHeaderMode: SEND,
    responseBodyMode: FULL_DUPLEX_STREAMED,
    responseTrailerMode: SEND,
  },
});
const SHOW_NOTHING = encode({ requestHeaders: {}, modeOverride: { responseHeaderMode: SKIP } });
const PASS_REQUEST = encode({ requestHeaders: {} });
const PASS_HEADERS = encode({ responseHeaders: {} });
const PASS_WITHOUT_LENGTH = encode({
  responseHeaders: { response: { headerMutation: { removeHeaders: ["content-length"] } } },
});
const PASS_TRAILERS = encode({ responseTrailers: {} });

const TOO_MANY = `one caller has ${MAX_OPEN_PER_CALLER} watched responses open`;
const NO_BODY =
  "a list ended before its body was shown; if every list does, ext_proc lacks allow_mode_override";

/** Answers one `ExternalProcessor.Process` call, which is one HTTP request. */
export function processResponse(call: ProcessCall, processing: Processing): ProcessListener {
  return new Exchange(call, processing);
}

class Exchange implements ProcessListener {
  readonly #call: ProcessCall;
  readonly #processing: Processing;
  #watcher?: Watcher;
  #mustSeeBody = false;
  /** The answer to the headers, while it waits for proof that Envoy shows us the body. */
  #withheld?: Buffer;
  /** Nothing more is passed on, whatever Envoy still sends. */
  #isStopped = false;

  constructor(call: ProcessCall, processing: Processing) {
    this.#call = call;
    this.#processing = processing;
  }

  async onMessage(message: Buffer): Promise<void> {
    try {
      await this.#handle(message);
    } catch (error) {
      this.#fail(error);
    }
    this.#call.read();
  }

  onClose(): void {
    if (this.#withheld && !this.#isStopped) this.#processing.degraded("watch_failed", NO_BODY);
    this.#isStopped = true;
    this.#watcher?.abort();
  }

  async #handle(bytes: Buffer): Promise<void> {
    if (this.#isStopped) return;
    const message = (this.#watcher ? laterRequest : processingRequest).decode(bytes);
    const { requestHeaders, responseHeaders, responseBody, responseTrailers } = message;
    if (this.#withheld && (responseBody || responseTrailers)) {
      this.#send(this.#withheld);
      this.#withheld = undefined;
    }
    if (requestHeaders) {
      if (!message.metadataContext?.filterMetadata[AUTHZ_FILTER])
        throw new Error(`ext_proc must come after ext_authz, and forward the namespace ${AUTHZ_FILTER}`);
      const watch = watchOf(message);
      if (watch) this.#begin(watch);
      else this.#send(PASS_REQUEST);
    } else if (responseHeaders) {
      await this.#head(message, responseHeaders);
    } else if (responseBody && this.#watcher) {
      // protobufjs reads absent bytes as an empty array.
      const passed = await this.#watcher.chunk(
        responseBody.body.length > 0 ? responseBody.body : Buffer.of(),
      );
      if (!passed) return;
      if (!responseBody.endOfStream)
        return passed.length > 0 ? this.#send(streamed(passed, false)) : undefined;
      const rest = await this.#watcher.end();
      if (rest) this.#send(streamed(rest.length > 0 ? Buffer.concat([passed, rest]) : passed, true));
    } else if (responseTrailers && this.#watcher) {
      const rest = await this.#watcher.end();
      if (rest?.length) this.#send(streamed(rest, false));
      if (rest) this.#send(PASS_TRAILERS);
    } else {
      throw new Error("the processing_mode of ext_proc must send headers, and nothing else");
    }
  }

  #begin(watch: Watch): void {
    if (this.#processing.watchers.isCrowded(watch)) {
      this.#shed(watch);
    } else {
      this.#open(watch);
      this.#send(SHOW_THE_BODY);
    }
  }

  #shed(watch: Watch): void {
    this.#processing.degraded("load_shed", TOO_MANY);
    this.#open(watch).abort(outcomeIfDropped(watch).ending);
    if (watch.isShadow) this.#send(SHOW_NOTHING);
    else this.#stop({ denial: deny("overloaded", TOO_MANY) });
  }

  #open(watch: Watch): Watcher {
    this.#processing.onWatch();
    this.#mustSeeBody = !watch.isShadow && watch.mcpMethod?.endsWith("/list") === true;
    this.#watcher ??= this.#processing.watchers.open(watch, (stop) => this.#stop(stop));
    return this.#watcher;
  }

  async #head(message: DecodedProcessingRequest, headers: DecodedHttpHeaders): Promise<void> {
    const head = headOf(message, headers);
    const watcher = this.#watcher;
    if (!watcher) {
      // A filter before ours may answer an allowed call, and we are then shown no request.
      const watch = watchOf(message);
      const late = watch && this.#open(watch);
      if (late && !head.isProxyReply) throw new Error("ext_proc needs request_header_mode: SEND");
      late?.abort("unanswered", head.status);
      return this.#send(PASS_HEADERS);
    }
    const judged = await watcher.head(head);
    if (!judged || (headers.endOfStream && !(await watcher.end()))) return;
    const answer = judged.isRewritten ? PASS_WITHOUT_LENGTH : PASS_HEADERS;
    // An Envoy that ignored the override would take the answer as leave to pass the list unfiltered.
    if (this.#mustSeeBody && judged.isRewritten && !headers.endOfStream) this.#withheld = answer;
    else this.#send(answer);
  }

  #fail(error: unknown): void {
    this.#processing.degraded("watch_failed", messageOf(error));
    this.#watcher?.abort();
    this.#stop({});
  }

  #stop({ denial, lastBytes }: Stop): void {
    this.#send(lastBytes ? streamed(lastBytes, true) : immediateResponse(denial));
    this.#isStopped = true;
    // Both, since `failure_mode_allow` would forgive an error alone.
    if (!lastBytes) this.#call.abort();
  }

  #send(response: Buffer): void {
    if (!this.#isStopped) this.#call.send(response);
  }
}

function watchOf({ metadataContext }: DecodedProcessingRequest): Watch | undefined {
  const text = metadataContext?.filterMetadata[AUTHZ_FILTER]?.fields["chio.watch"]?.stringValue;
  if (!text) return undefined;
  try {
    return watchSchema.parse(JSON.parse(text));
  } catch {
    // The parser's message would quote the ticket.
    throw new Error("the metadata chio.watch cannot be read");
  }
}

function headOf(
  { attributes }: DecodedProcessingRequest,
  { headers: lines }: DecodedHttpHeaders,
): ResponseHead {
  const headers = new Map<string, string>();
  for (const { key, rawValue } of lines?.headers ?? []) addHeader(headers, key, rawValue);
  const status = Number(headers.get(":status") ?? 0);
  const details = attributes[PROCESSOR_FILTER]?.fields["response.code_details"]?.stringValue;
  return {
    status,
    headers,
    // Envoy shows HTTP/2's extended CONNECT as an upgrade too.
    isWebSocket: status === 101 && headers.get("upgrade")?.toLowerCase() === "websocket",
    // Where Envoy does not say, any error may be its own.
    isProxyReply: details ? details !== "via_upstream" : status >= 400,
  };
}

function streamed(body: Uint8Array, endOfStream: boolean): Buffer {
  return encode({
    responseBody: { response: { bodyMutation: { streamedResponse: { body, endOfStream } } } },
  });
}

/** Envoy sends it to a client that has no headers yet, and resets the stream of any other. */
function immediateResponse(denial: Stop["denial"]): Buffer {
  const { status, headers, body } = (
    denial ? answerDenial({ verdict: "deny", code: denial.code, reason: denial.reason }) : FAIL_CLOSED
  ).response;
  const setHeaders = headers.map(([key, value]) => ({ header: { key, rawValue: value } }));
  const details = `chio_${denial?.code ?? "fail_closed"}`;
  return encode({
    immediateResponse: {
      status: { code: status },
      headers: { setHeaders },
      body: Buffer.from(body),
      details,
    },
  });
}
