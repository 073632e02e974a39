import type { Denial } from "../contract/denials.js";
import type { Allow, Deny, Kernel, Verdict } from "../contract/kernel.js";
import type { ToolCallRequest } from "../contract/request.js";
import type { Policy } from "../policy/policy.js";
import { shadowAllow } from "../protocols/http/shadow.js";
import { Call } from "./call.js";
import { commit, MAX_RACES, type Outcome } from "./commit.js";
import { noteOf, type OpenHold } from "./deliveries/hold.js";
import { handOver, reserve } from "./deliveries/reserve.js";
import { keepLabels } from "./flow/keep.js";
import { judge } from "./pipeline.js";
import type { KernelPorts } from "./ports.js";
import { challengeFor, requiresDpop, resourceMetadata } from "./protected-resource.js";
import { record } from "./record.js";

/** Judges a request by one policy, commits its changes, and writes its receipt before answering. */
export class PolicyKernel implements Kernel {
  readonly #policy: Policy;
  readonly #ports: KernelPorts;
  readonly #ownedHeaders: readonly string[];

  constructor(policy: Policy, ports: KernelPorts) {
    this.#policy = policy;
    this.#ports = ports;
    this.#ownedHeaders = [...policy.headers.keys()];
  }

  async evaluate(request: ToolCallRequest): Promise<Verdict> {
    const { state, receipts } = this.#ports;
    const metadata = resourceMetadata(this.#policy, request);
    if (metadata) return metadata;

    const { call, outcome, hold } = await this.#decide(request);
    const decision = record(call, outcome);
    const receiptId = await receipts.append(decision);

    const { denial, limits } = outcome;
    if (call.receiptListeners)
      await Promise.all(call.receiptListeners.map((listener) => listener(receiptId, !denial)));
    if (denial === undefined) {
      const allow = this.#allow(call, receiptId, limits);
      return hold ? { watch: await handOver(state, call, hold, receiptId), ...allow } : allow;
    }
    if (!decision.shadow) return { ...denialOf(denial, call, receiptId), limits };
    return { ...shadowAllow(this.#policy, decision.route), receiptId, wouldDeny: denial.code };
  }

  /** Judges a call and commits its changes, afresh each time that another call changes what it was judged by. */
  async #decide(request: ToolCallRequest): Promise<{ call: Call; outcome: Outcome; hold?: OpenHold }> {
    const { now, state, receipts, desk } = this.#ports;
    const { flow } = this.#policy;
    let call = new Call(this.#policy, request, now(), state, desk);
    try {
      for (let races = 1; ; races++) {
        let outcome: Outcome = { denial: await judge(call) };
        const hold = outcome.denial === undefined && call.isDelivery ? reserve(call) : undefined;
        if (hold || (outcome.denial === undefined && (call.debits.length > 0 || call.guess))) {
          receipts.assertWritable();
          outcome = await commit(state, call, hold && noteOf(hold));
        }
        if (!outcome.denial?.lostRace || races === MAX_RACES) return { call, outcome, hold };
        call = new Call(this.#policy, request, now(), state, desk);
      }
    } finally {
      // After a fault too, since a call on a shadow route goes through all the same.
      if (flow) await keepLabels(call, flow);
    }
  }

  #allow(
    { route, request, nowMs, identity, principal }: Call,
    receiptId: string,
    limits: Allow["limits"],
  ): Allow {
    const assertion =
      route.assertion &&
      this.#ports.signAssertion({
        audience: route.assertion.audience,
        subject: identity?.subject,
        issuer: identity?.issuer,
        user: principal.user,
        method: request.method,
        path: request.path,
        bodySha256: request.body.state === "complete" ? request.body.sha256 : undefined,
        receiptId,
        timeMs: nowMs,
      });
    return {
      verdict: "allow",
      receiptId,
      route: route.name,
      subject: identity?.subject,
      headers: assertion ? { ...identity?.headers, "x-chio-assertion": assertion } : identity?.headers,
      ownedHeaders: this.#ownedHeaders,
      limits,
    };
  }
}

function denialOf(denial: Denial, call: Call, receiptId: string): Deny {
  const { code, reason, retryAfterSeconds, approvalId, proposal } = denial;
  const route = call.foundRoute;
  const challenge = route && challengeFor(call, denial);
  const offersDpop =
    (code === "credential_missing" && route && requiresDpop(call.policy, route.allow)) || undefined;
  return {
    verdict: "deny",
    code,
    reason,
    receiptId,
    route: route?.name,
    retryAfterSeconds,
    approvalId,
    proposal,
    challenge,
    offersDpop,
  };
}
