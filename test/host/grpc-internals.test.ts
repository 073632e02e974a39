import { once } from "node:events";
import { connect, createServer } from "node:http2";
import { createRequire } from "node:module";
import { Server } from "@grpc/grpc-js";
import { expect, it } from "vitest";
import {
  releaseEndedStreams,
  stateOf,
  tolerateCancellations,
} from "../../src/host/listeners/grpc-internals.js";
import { startSidecar } from "../support/sidecar.js";

it("runs on the grpc-js whose private members were read", () => {
  const { version } = createRequire(import.meta.url)("@grpc/grpc-js/package.json");
  const advice = "Hold src/host/listeners/grpc-internals.ts against the new source, and run test/faults.";
  expect(version, advice).toBe("1.14.7");
});

it("adds to the options that grpc-js hands to Node", () => {
  const server = new Server();
  tolerateCancellations(server);
  expect(server.commonServerOptions).toMatchObject({
    maxSessionMemory: expect.any(Number),
    streamResetBurst: 1_000_000,
  });
});

it("gives Node a new Map of a connection's streams now and then, and loses none that is open", async () => {
  const [maps, open] = [new Set(), []];
  const server = createServer().on("stream", (stream, headers) => {
    releaseEndedStreams(stream);
    maps.add(stateOf(stream.session).streams);
    if (headers[":path"] === "/held") open.push(stream);
    else stream.respond({}, { endStream: true });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const client = connect(`http://127.0.0.1:${server.address().port}`);
  const held = client.request({ ":path": "/held" }).on("error", () => {});
  for (let call = 0; call < 200; call++) await once(client.request().resume(), "close");

  expect(maps.size).toBe(4);
  expect([...maps].at(-1).get(held.id)).toBe(open[0]);
  open[0].session.destroy();
  expect(open[0].destroyed).toBe(true);
  client.destroy();
  server.close();
});

it("answers a Check with the headers that grpc-js gives its own answers", async () => {
  const sidecar = await startSidecar({
    policy: "version: 1\nroutes: { open: { match: /open, allow: anyone } }",
  });
  const client = connect(`http://${sidecar.address}`);
  async function headersOf(service) {
    const call = client.request({
      ":method": "POST",
      ":path": `/${service}/Check`,
      "content-type": "application/grpc",
    });
    const [headers] = await once(call.end(Buffer.alloc(5)).resume(), "response");
    return { ...headers, date: typeof headers.date };
  }
  const [ours, theirs] = await Promise.all(
    ["envoy.service.auth.v3.Authorization", "grpc.health.v1.Health"].map(headersOf),
  );
  client.destroy();
  await sidecar.stop();
  expect(theirs).toHaveProperty("grpc-accept-encoding");
  expect(ours).toEqual(theirs);
});
