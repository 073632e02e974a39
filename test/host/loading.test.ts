import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { startSidecar } from "../support/sidecar.js";

const HOOKS = `import { appendFileSync } from "node:fs";
export function load(url, context, next) {
  appendFileSync("loaded", url + "\\n");
  return next(url, context);
}`;

const OPTIONAL = [
  ...[
    "dispatch/",
    "adapters/edge/",
    "adapters/exchange/",
    "adapters/stdio/",
    "adapters/http/",
    "adapters/forward-auth/",
  ],
  ...[
    "authoring/",
    "evidence/",
    "proxy-config/",
    "console",
    "release/",
    "receipts/archive/",
    "state/redis/store",
    "traces",
  ],
  ...["ioredis", "/ajv/", "undici", "@aws-sdk", "@modelcontextprotocol", "jwk/thumbprint"],
];

/** The build writes a comment before each module that it joins. */
function modulesJoinedIn(url: string) {
  const source = url.includes("/dist/cli/") ? readFileSync(new URL(url), "utf8") : "";
  return source.match(/(?<=^\/\/ dist)\/.*/gm) ?? [];
}

it("a sidecar on a plain policy loads no optional feature", async () => {
  const sidecar = await startSidecar({
    policy: "version: 1\nroutes: { open: { match: /open, allow: anyone } }",
    files: {
      "hooks.mjs": HOOKS,
      "register.mjs": 'import { register } from "node:module"; register("./hooks.mjs", import.meta.url);',
    },
    env: { NODE_OPTIONS: "--import=./register.mjs" },
  });
  expect(await sidecar.check("GET", "/open")).toMatchObject({ verdict: "allow" });
  await sidecar.stop();
  const loaded = readFileSync(join(sidecar.folder, "loaded"), "utf8")
    .split("\n")
    .flatMap((url) => [url, ...modulesJoinedIn(url)])
    .map((url) => url.replace(/.*?\/(dist|node_modules)\//, "/"));
  expect(loaded).toContain("/kernel/pipeline.js");
  expect(
    loaded.filter((path) => !path.startsWith("node:") && OPTIONAL.some((part) => path.includes(part))),
  ).toEqual([]);
});
