import type { Socket } from "node:net";
import {
  Server,
  ServerCredentials,
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
  type ServiceDefinition,
  type UntypedServiceImplementation,
} from "@grpc/grpc-js";
import { protoPath as HEALTH_PROTO, HealthImplementation } from "grpc-health-check";
import type { TlsFiles } from "../../files/tls.js";
import type { Telemetry } from "../telemetry/telemetry.js";
import { releaseEndedStreams, streamOf, tolerateCancellations } from "./grpc-internals.js";
import { addReflection } from "./reflection.js";
import { followTls } from "./tls.js";

type CallListener = Parameters<ServerInterceptingCallInterface["start"]>[0];

export interface GrpcService {
  /** The full name, under which it also reports its health. */
  readonly name: string;
  readonly protoFile: string;
  readonly definition: ServiceDefinition;
  readonly implementation?: UntypedServiceImplementation;
  /** In place of an implementation: gets each call when its headers arrive, and listens to the rest. */
  takeOver?(call: ServerInterceptingCallInterface): CallListener;
  /** Called when the drain begins, and then when it ends, for a service that has long-lived streams to end. */
  drain?(): void;
  stop?(): void;
  /** Called when the last call has ended, for work that outlives a call. */
  finish?(): Promise<void>;
  /** More services on the same listener. */
  readonly beside?: readonly GrpcService[];
}

export interface GrpcOptions {
  readonly tls?: TlsFiles;
  readonly maxMessageBytes: number;
}

/** It binds no address: its connections may have been accepted by another process. */
export interface GrpcListener {
  accept(connection: Socket): void;
  setServing(isServing: boolean): void;
  close(): Promise<void>;
}

/** How long calls under way get to finish, once no new ones are taken. */
const SHUTDOWN_GRACE_MS = 4000;

/** Serves a service and those beside it, with gRPC health and reflection. */
export function grpcListener(service: GrpcService, options: GrpcOptions, telemetry: Telemetry): GrpcListener {
  const services = [service, ...(service.beside ?? [])];
  const server = new Server({
    "grpc.max_receive_message_length": options.maxMessageBytes,
    "grpc.enable_channelz": 0,
    interceptors: [interceptorFor(services)],
  });
  tolerateCancellations(server);
  for (const { definition, implementation = {} } of services) server.addService(definition, implementation);
  const protoFiles = [...services.map(({ protoFile }) => protoFile), HEALTH_PROTO];
  const names = ["", ...services.map(({ name }) => name)];
  addReflection(server, protoFiles);
  const health = new HealthImplementation(Object.fromEntries(names.map((name) => [name, "NOT_SERVING"])));
  health.addToServer(server);

  const tls = options.tls && followTls(options.tls, telemetry);
  const injector = server.createConnectionInjector(tls?.credentials ?? ServerCredentials.createInsecure());
  // grpc-js loses track of injected connections once it begins to shut down.
  const connections = new Set<Socket>();

  return {
    accept(connection) {
      connections.add(connection.once("close", () => connections.delete(connection)));
      injector.injectConnection(connection.resume());
    },
    setServing(isServing) {
      for (const name of names) health.setStatus(name, isServing ? "SERVING" : "NOT_SERVING");
    },
    async close() {
      tls?.watch.close();
      for (const each of services) each.stop?.();
      await finishCalls(server, connections, telemetry);
      for (const connection of connections) connection.destroy();
      for (const each of services) await each.finish?.();
    },
  };
}

function interceptorFor(services: readonly GrpcService[]): ServerInterceptor {
  const takers = new Map(
    services.flatMap(({ definition, takeOver }) =>
      Object.values(definition).map(({ path }) => [path, takeOver] as const),
    ),
  );
  return ({ path }, call) => {
    releaseEndedStreams(streamOf(call));
    const takeOver = takers.get(path);
    return new ServerInterceptingCall(call, takeOver && { start: () => call.start(takeOver(call)) });
  };
}

/** Watches the connections: on Node 24, `tryShutdown` calls back while calls are still under way. */
function finishCalls(
  server: Server,
  connections: ReadonlySet<Socket>,
  { degraded }: Telemetry,
): Promise<void> {
  const closings = [...connections].map(
    (connection) => new Promise((closed) => connection.once("close", closed)),
  );
  server.tryShutdown(() => {});
  return new Promise((finished) => {
    const impatience = setTimeout(() => {
      degraded("drain_timed_out", `connections still open after ${SHUTDOWN_GRACE_MS} ms were cut`);
      finished();
    }, SHUTDOWN_GRACE_MS);
    Promise.all(closings).then(() => {
      clearTimeout(impatience);
      finished();
    });
  });
}
