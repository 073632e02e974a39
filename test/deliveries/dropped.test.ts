// An allow holds money, so one that nobody acts on must be reported.
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { processResponse } from "../../src/adapters/envoy/processor.js";
import { processingRequest, processingResponse } from "../../src/adapters/envoy/processor-wire.js";
import { authorizationService } from "../../src/adapters/envoy/service.js";
import { checkRequest } from "../../src/adapters/envoy/wire.js";
import { MAX_OPEN_PER_CALLER } from "../../src/adapters/shared/responses/shares.js";
import { Watchers } from "../../src/adapters/shared/responses/watchers.js";
import { startClient, startKernelServer } from "../remote/support.js";
import { eventually } from "../support/processes.js";

const ALLOW = { verdict: "allow", watch: { ticket: "t" } };
const NOT_STARTED = [["t", { ending: "not started" }]];

describe("a Check's allow", () => {
  async function reportsAfter(evaluate, { deadline = Infinity, cancelled = false } = {}) {
    const report = vi.fn(async () => "");
    let answered: (response) => void;
    const answer = new Promise((resolve) => (answered = resolve));
    const edge = { kernel: { evaluate: vi.fn(() => evaluate(answer)) }, deliveries: { report } };
    const { Check } = authorizationService({
      edge: () => edge,
      observer: { decided() {}, faulted() {} },
    }).implementation;
    const request = checkRequest.encode({ attributes: { request: { http: { method: "GET", path: "/" } } } });
    Check({ request, cancelled, getDeadline: () => deadline }, answered);
    await answer;
    await new Promise(setImmediate);
    expect(edge.kernel.evaluate).toHaveBeenCalledOnce();
    return report.mock.calls;
  }

  it("is left to the processor when Envoy gets it", async () => {
    expect(await reportsAfter(() => ALLOW)).toEqual([]);
  });

  it("is given back when it comes after the timeout", async () => {
    expect(await reportsAfter((denial) => denial.then(() => ALLOW), { deadline: 0 })).toEqual(NOT_STARTED);
  });

  it("is given back when the Check was cancelled", async () => {
    expect(await reportsAfter(() => ALLOW, { cancelled: true })).toEqual(NOT_STARTED);
  });

  it("is given back when it cannot be forwarded", async () => {
    expect(await reportsAfter(() => ({ ...ALLOW, subject: "a".repeat(10_000) }))).toEqual(NOT_STARTED);
  });

  it("is charged when it comes late on a shadow route, whose call has gone ahead", async () => {
    const late = (denial) => denial.then(() => ({ ...ALLOW, watch: { ticket: "t", isShadow: true } }));
    expect(await reportsAfter(late, { deadline: 0 })).toEqual([["t", { ending: "unanswered" }]]);
  });
});

it("gives back an allow that comes late over the link", async () => {
  const report = vi.fn(async () => "r2");
  const kernel = await startKernelServer();
  kernel.reload({ deliveries: { report } });
  const client = startClient([kernel.url], 200);
  await client.linked();
  const timedOut = client.ask().catch(({ code }) => code);
  kernel.decide = () => timedOut.then(() => ALLOW);
  expect(await timedOut).toBe("remote_timeout");
  await eventually("the report", () => report.mock.calls.length > 0);
  expect(report.mock.calls).toEqual(NOT_STARTED);
});

it("refuses and gives back the call of a caller with too many open responses, and no other's", async () => {
  const [report, degraded] = [vi.fn(async () => ""), vi.fn()];
  const follow = async (tickets) => tickets.map(() => undefined);
  const watchers = new Watchers({ deliveries: () => ({ report, follow }), degraded });
  onTestFinished(() => watchers.close());
  const [greedy, other] = ["a".repeat(64), "b".repeat(64)];
  const [first] = Array.from({ length: MAX_OPEN_PER_CALLER }, () =>
    watchers.open({ ticket: "old", owner: greedy }, () => {}),
  );
  const answerTo = (watch) =>
    new Promise((resolve) => {
      const send = (message) => resolve(processingResponse.decode(message));
      const call = processResponse({ read() {}, send, abort() {} }, { watchers, degraded, onWatch() {} });
      const fields = { "chio.watch": { stringValue: JSON.stringify({ ticket: "t", ...watch }) } };
      const metadataContext = { filterMetadata: { "envoy.filters.http.ext_authz": { fields } } };
      call.onMessage(processingRequest.encode({ requestHeaders: {}, metadataContext }));
    });
  const WATCHED = { modeOverride: { responseBodyMode: 4 } };

  expect(await answerTo({ owner: greedy })).toMatchObject({ immediateResponse: { status: { code: 503 } } });
  expect(report.mock.calls).toEqual(NOT_STARTED);
  expect(degraded.mock.calls).toEqual([["load_shed", expect.stringContaining("one caller")]]);
  expect(await answerTo({ owner: greedy, isShadow: true })).toMatchObject({
    modeOverride: { responseHeaderMode: 2 },
  });
  expect(await answerTo({ owner: other })).toMatchObject(WATCHED);
  first.abort();
  expect(await answerTo({ owner: greedy })).toMatchObject(WATCHED);
});

it("opens no watcher for a message that is read after its Process call has closed", async () => {
  const watchers = new Watchers({ deliveries: () => undefined, degraded() {} });
  const send = vi.fn();
  const call = processResponse({ read() {}, send, abort() {} }, { watchers, degraded() {}, onWatch() {} });
  const fields = { "chio.watch": { stringValue: JSON.stringify({ ticket: "t" }) } };
  const metadataContext = { filterMetadata: { "envoy.filters.http.ext_authz": { fields } } };
  call.onClose();
  await call.onMessage(processingRequest.encode({ requestHeaders: {}, metadataContext }));
  expect(watchers.size).toBe(0);
  expect(send).not.toHaveBeenCalled();
});
