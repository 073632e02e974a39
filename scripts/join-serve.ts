// Joins the modules of `serve` into a few files. Loaded one by one, they took a third of its start.
import { readFileSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { build, type Plugin } from "esbuild";

const COMMAND = resolve("dist/cli/commands/serve.js");

/** The libraries, and the one module whose classes `main.js` must know again. */
const SHARED = /^(vendor\/|contract\/faults\.js$)/;

/** The command and its parts all lie two folders below dist/. */
const fromOutput = (file: string): string => `../../${relative("dist", file)}`;

const keepPlaces: Plugin = {
  name: "find other files from the new place",
  setup(bundler) {
    bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
      const file = join(resolveDir, path);
      return SHARED.test(relative("dist", file)) ? { path: fromOutput(file), external: true } : undefined;
    });
    bundler.onLoad({ filter: /\.js$/ }, ({ path }) => {
      const ownUrl = `new URL(${JSON.stringify(fromOutput(path))}, import.meta.url).href`;
      const source = readFileSync(path, "utf8").replaceAll("import.meta.url", ownUrl);
      // Modules share a file only if the same lazy parts reach them. With this, all reach the command's modules.
      return { contents: path === COMMAND ? source : `import ${JSON.stringify(COMMAND)};\n${source}` };
    });
  },
};

await build({
  entryPoints: [COMMAND],
  outbase: "dist",
  outdir: "dist",
  allowOverwrite: true,
  bundle: true,
  splitting: true,
  chunkNames: "cli/serve-parts/[name]-[hash]",
  format: "esm",
  platform: "node",
  target: "node20.19",
  packages: "external",
  external: ["#primitives"],
  plugins: [keepPlaces],
});
