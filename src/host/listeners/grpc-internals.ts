// All that we use of grpc-js and node:http2 beyond their public interfaces.
// test/host/grpc-internals.test.ts fails on an upgrade.

import type { Http2Session, ServerHttp2Stream } from "node:http2";
import { type Server, ServerCredentials, type ServerInterceptingCallInterface } from "@grpc/grpc-js";
import { CALLS_PER_COPY, isWorthCopying } from "../../contract/in-flight.js";
import type { TlsFiles } from "../../files/tls.js";

/** The stream beneath the call that a first interceptor gets. grpc-js shows a message only once it is whole. */
export function streamOf(call: ServerInterceptingCallInterface): ServerHttp2Stream {
  return (call as unknown as { stream: ServerHttp2Stream }).stream;
}

const RESPONSE_HEADERS = {
  ":status": 200,
  "content-type": "application/grpc+proto",
  "grpc-accept-encoding": "identity,deflate,gzip",
  "grpc-encoding": "identity",
};
/** Node copies these and sets `endStream`. On Node 20, a copy that gains a member gets a hidden class of its own. */
const RESPONSE_OPTIONS = { waitForTrailers: true, endStream: false };

/** As `sendMetadata`, which would put the same headers together afresh for each call. */
export function sendHeaders(call: ServerInterceptingCallInterface): void {
  const base = call as unknown as { metadataSent: boolean; checkCancelled(): boolean };
  if (base.metadataSent || base.checkCancelled()) return;
  base.metadataSent = true;
  streamOf(call).respond(RESPONSE_HEADERS, RESPONSE_OPTIONS);
}

/** Where Node keeps a connection's open streams. */
export function stateOf(session: Http2Session): { streams?: Map<number, unknown> } | undefined {
  const key = Object.getOwnPropertySymbols(session).find(({ description }) => description === "state");
  return key && Reflect.get(session, key);
}

/** Does for Node's Map of streams what `InFlight` does for ours. Call it for each new stream. */
export function releaseEndedStreams({ id = 0, session }: ServerHttp2Stream): void {
  // A client's streams have the odd numbers.
  const state = id % (2 * CALLS_PER_COPY) === 1 && session ? stateOf(session) : undefined;
  if (state?.streams && isWorthCopying(state.streams)) state.streams = new Map(state.streams);
}

/**
 * Envoy resets a stream for each client that hangs up, and Node ends a connection after 1,000 resets, with
 * everyone else's calls on it. grpc-js has no option for this, and Node before 22.10 ignores it.
 */
export function tolerateCancellations(server: Server): void {
  const { commonServerOptions } = server as unknown as { commonServerOptions: object };
  Object.assign(commonServerOptions, { streamResetBurst: 1_000_000, streamResetRate: 1_000_000 });
}

/** grpc-js has a watcher of its own, but that stops accepting connections while a renewal is half done. */
export class RenewableCredentials extends ServerCredentials {
  constructor(pems: TlsFiles) {
    super({ requestCert: pems.ca !== undefined, rejectUnauthorized: true }, pems);
  }

  renew(pems: TlsFiles): void {
    this.updateSecureContextOptions(pems);
  }

  override _equals(other: ServerCredentials): boolean {
    return other === this;
  }
}
