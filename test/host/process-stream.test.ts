import { expect, it, vi } from "vitest";
import { ProcessStream } from "../../src/host/listeners/process-stream.js";

function open() {
  const written = [];
  const call = {
    metadataSent: true,
    startRead: vi.fn(),
    sendStatus: vi.fn(),
    sendMessage: (_message, onWritten) => written.push(onWritten),
  };
  return { call, written, stream: new ProcessStream(call, () => ({ onMessage() {}, onClose() {} })) };
}

it("reads on while little is unsent, and otherwise only when that has left", () => {
  const { call, written, stream } = open();
  stream.send(Buffer.alloc(100));
  stream.read();
  expect(call.startRead).toHaveBeenCalledTimes(1);

  stream.send(Buffer.alloc(100_000));
  stream.read();
  written[0]();
  expect(call.startRead).toHaveBeenCalledTimes(1);
  written[1]();
  expect(call.startRead).toHaveBeenCalledTimes(2);
});

it("does not read for a write that ends while a message is being handled", () => {
  const { call, written, stream } = open();
  stream.send(Buffer.alloc(100_000));
  written[0]();
  expect(call.startRead).not.toHaveBeenCalled();
});

it("sends neither a message nor OK after an abort", () => {
  const { call, written, stream } = open();
  stream.abort();
  stream.send(Buffer.alloc(1));
  stream.onReceiveHalfClose();
  expect(written).toEqual([]);
  expect(call.sendStatus.mock.calls).toEqual([[expect.objectContaining({ code: 10 })]]);
});
