import { createHash } from "node:crypto";
import fc from "fast-check";
import { expect, it } from "vitest";
import { canonical } from "../../src/formats/json/canonical.js";
import { generatePrivateKey, parsePrivateKey } from "../../src/formats/keys/keys.js";
import { CheckpointChain, openCheckpoint } from "../../src/formats/receipt/checkpoint.js";
import { readDecision, signDecision } from "../../src/formats/receipt/line.js";
import { MerkleTree } from "../../src/formats/receipt/merkle.js";
import { parseReceipt, verifyReceipt } from "../../src/formats/receipt/receipt.js";
import { ENDINGS, readSettlement, signSettlement } from "../../src/formats/receipt/settlement.js";
import { describeVectors } from "../support/requires.js";
import { decision, refusal } from "./support.js";

const signer = parsePrivateKey(generatePrivateKey());
const sign = (changes = {}, key = signer) =>
  signDecision(decision(changes), { writer: "w", seq: 1 }, key).line;

describeVectors("receipt", (vectors) => {
  it.each(JSON.parse(vectors).cases)("$id", ({ receipt, expected }) => {
    expect(verifyReceipt(receipt, [])).toEqual(expected);
    expect(verifyReceipt(JSON.stringify(receipt, null, 2), [receipt.kernel_key]).ok).toBe(
      expected.signature_valid && expected.parameter_hash_valid,
    );
  });
});

const text = fc.oneof(fc.string(), fc.string({ unit: "binary" }));
const texts = fc.array(text);
const some = (required, optional) =>
  fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required) });
const names = {
  policy_hash: text,
  tool_server: text,
  tool_name: text,
  capability_id: text,
  request_id: text,
};

it("writes any decision as a canonical line that verifies and reads back", () => {
  const object = fc.dictionary(text, fc.oneof(fc.jsonValue(), fc.bigInt(2n ** 53n, 2n ** 64n - 1n)));
  const call = some(
    { method: text, host: text, path: text, body: fc.constantFrom("complete", "partial", "not shown") },
    {
      body_sha256: text,
      body_length: fc.nat(),
      headers: fc.dictionary(text, fc.option(text)),
      mcp: some(
        { kind: text },
        {
          method: text,
          name: text,
          parent: text,
          arguments: object,
          argument_digests: fc.dictionary(text, text),
        },
      ),
    },
  );
  const caller = some(
    { kind: fc.constantFrom("anonymous", "jwt") },
    {
      token_sha256: text,
      issuer: text,
      subject: text,
      token_ids: texts,
      scopes: texts,
      claims: object,
      rejection: text,
    },
  );
  const decisions = some(
    { ...names, time_ms: fc.nat(2 ** 45), call, caller, shadow: fc.boolean() },
    {
      peer: text,
      trace_id: text,
      route: text,
      line: fc.nat(),
      cost: fc.record({ units: fc.nat().map(String), currency: fc.constant("USD") }),
      watched: fc.constant(true),
      refusal: fc.record({ code: text, guard: text, reason: text, detail: text }),
      budgets: fc.array(
        fc.record({ counter: text, left: text, currency: text }, { requiredKeys: ["counter", "left"] }),
      ),
    },
  );
  fc.assert(
    fc.property(decisions, (given) => {
      const { id, line } = signDecision(given, { writer: "w", seq: 7 }, signer);
      expect(canonical(parseReceipt(line))).toBe(line);
      const authorized = !given.shadow && !given.refusal;
      expect(verifyReceipt(line, [signer.publicKey])).toMatchObject({ ok: true, authorized });
      expect(canonical(readDecision(parseReceipt(line)))).toBe(
        canonical({ id, writer: "w", seq: 7, decision: given }),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});

it("writes any settlement as a canonical line that verifies and reads back", () => {
  const amount = fc.nat().map(String);
  const user = fc.record({ issuer: text, subject: text });
  const caller = some(
    { kind: fc.constant("jwt") },
    { issuer: text, subject: text, on_behalf_of: user, token_ids: texts },
  );
  const settlements = some(
    { ...names, time_ms: fc.nat(2 ** 45), delivery: text, ending: fc.constantFrom(...ENDINGS), caller },
    {
      decision_id: text,
      trace_id: text,
      route: text,
      shadow: fc.boolean(),
      status: fc.nat(),
      is_tool_error: fc.boolean(),
      result: fc.record({ sha256: text, length: fc.nat() }),
      charge: some({ currency: text, held: amount, charged: amount, basis: text }, { reported: amount }),
    },
  );
  fc.assert(
    fc.property(settlements, (settlement) => {
      const { id, line } = signSettlement(settlement, { writer: "w", seq: 7 }, signer);
      expect(canonical(parseReceipt(line))).toBe(line);
      expect(verifyReceipt(line, [signer.publicKey])).toMatchObject({ ok: true, result: "Observed" });
      expect(canonical(readSettlement(parseReceipt(line)))).toBe(
        canonical({ id, writer: "w", seq: 7, settlement }),
      );
    }),
    { seed: 1, numRuns: 300 },
  );
});

it("gives a second receipt to a call whose names hold half a surrogate pair", () => {
  const half = "😀".slice(0, 1);
  const caller = {
    kind: "jwt",
    subject: half,
    token_ids: [half],
    on_behalf_of: { issuer: half, subject: half },
  };
  const { call: _, ...facts } = decision({ tool_name: half, caller });
  const { line } = signSettlement(
    { ...facts, delivery: "d", ending: "complete" },
    { writer: "w", seq: 1 },
    signer,
  );
  expect(verifyReceipt(line, [signer.publicKey])).toMatchObject({ ok: true });
});

it("reads back arguments nested to the limit, and a text cut inside a surrogate pair", () => {
  const deep = JSON.parse("[".repeat(64) + "]".repeat(64));
  const call = { ...decision().call, mcp: { kind: "request", arguments: { "/a": deep } } };
  const line = sign({ call, refusal: { ...refusal, detail: "😀".slice(0, 1) } });
  expect(verifyReceipt(line, [signer.publicKey])).toMatchObject({ ok: true, result: "Denied" });
});

it("makes a shadow decision advisory, with either suite", () => {
  const key = parsePrivateKey(generatePrivateKey("p256"));
  const report = verifyReceipt(sign({ shadow: true }, key), [key.publicKey]);
  expect(report).toMatchObject({ ok: true, authorized: false, result: "Advisory", decision: "none" });
});

it("refuses by name what it does not know", () => {
  expect(() => readDecision(parseReceipt(sign().replace("decision.v1", "decision.v2")))).toThrow(
    "decision.v2",
  );
  expect(() => openCheckpoint('{"body":{"schema":"chio.checkpoint_statement.v3"}}')).toThrow("statement.v3");
  expect(() => verifyReceipt({ ...JSON.parse(sign()), bbs_signature: {} }, [])).toThrow("bbs_signature");
  expect(() => verifyReceipt("{}", [])).toThrow("kernel_key");
});

function rfc6962(leaves: string[]): Buffer {
  const hash = createHash("sha256");
  if (leaves.length === 1) return hash.update(`\0${leaves[0]}`).digest();
  const split = 2 ** Math.ceil(Math.log2(leaves.length) - 1);
  return hash
    .update("\x01")
    .update(rfc6962(leaves.slice(0, split)))
    .update(rfc6962(leaves.slice(split)))
    .digest();
}

it("grows the tree that RFC 6962 defines", () => {
  const [tree, leaves] = [new MerkleTree(), []];
  for (let leaf = 0; leaf < 70; leaf++) {
    leaves.push(`é${leaf}`);
    tree.add(`é${leaf}`);
    expect(tree.root()).toBe(`0x${rfc6962(leaves).toString("hex")}`);
  }
});

it("chains checkpoints", () => {
  const chain = new CheckpointChain(signer);
  const [first, second] = ["a", "b"].map((leaf) => {
    chain.add(leaf);
    return openCheckpoint(chain.seal(0));
  });
  const leaves = [first, second].map(
    ({ merkle_root }, i) =>
      `{"batch_end_seq":${i + 1},"batch_start_seq":${i + 1},"checkpoint_seq":${i + 1},"merkle_root":"${merkle_root}"}`,
  );
  expect(second.chain_root).toBe(`0x${rfc6962(leaves).toString("hex")}`);
  expect(second.previous_checkpoint_sha256).toBe(createHash("sha256").update(canonical(first)).digest("hex"));
});
