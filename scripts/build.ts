import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join, resolve } from "node:path";
import { type BuildOptions, build, type Plugin } from "esbuild";
import { compileCore } from "./compile-core.js";

const ROOT_ENTRY = resolve("src/index.ts");
/** What a subpath must take from the root bundle, so that each class exists once. */
const FROM_ROOT = [ROOT_ENTRY, resolve("src/errors.ts")];

function sharedRoot(rootPath: string): Plugin {
  return {
    name: "shared-root",
    setup(bundler) {
      bundler.onResolve({ filter: /^\..*\.js$/ }, ({ path, resolveDir }) =>
        FROM_ROOT.includes(resolve(resolveDir, path.replace(/js$/, "ts")))
          ? { path: rootPath, external: true }
          : undefined,
      );
    },
  };
}

const precompiledWasm: Plugin = {
  name: "precompiled-wasm",
  setup(bundler) {
    bundler.onResolve({ filter: /\/wasm-module\.js$/ }, () => ({
      path: resolve("src/engine/wasm-module.workerd.ts"),
    }));
    bundler.onResolve({ filter: /\.wasm$/ }, ({ path }) => ({ path, external: true }));
  },
};

const common: BuildOptions = { bundle: true, target: "es2022", charset: "utf8", logLevel: "warning" };
// A subpath leaves its dependencies to the package manager; the root has none to leave.
const subpath: BuildOptions = { ...common, packages: "external", platform: "node", minifySyntax: true };

async function bundle(folder: string, format: "esm" | "cjs", plugins: Plugin[] = []): Promise<void> {
  const outdir = `dist/${folder}`;
  const entries = existsSync("src/entries") ? readdirSync("src/entries") : [];
  await build({
    ...common,
    entryPoints: [ROOT_ENTRY],
    outdir,
    format,
    plugins,
    minify: true,
    platform: format === "cjs" ? "node" : "browser",
  });
  await build({
    ...subpath,
    entryPoints: entries.map((name) => ({ in: `src/entries/${name}`, out: basename(name, ".ts") })),
    outdir,
    format,
    plugins: [sharedRoot("./index.js")],
  });
}

function emitTypes(): void {
  const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin/tsc");
  execFileSync(process.execPath, [tsc, "--project", "scripts/tsconfig.types.json"], { stdio: "inherit" });
  cpSync("dist/esm/types", "dist/cjs/types", { recursive: true });
}

rmSync("dist", { recursive: true, force: true });
const wasm = await compileCore();
await Promise.all([bundle("esm", "esm"), bundle("cjs", "cjs"), bundle("workerd", "esm", [precompiledWasm])]);
writeFileSync("dist/workerd/headgate.wasm", wasm);
writeFileSync("dist/cjs/package.json", '{ "type": "commonjs" }\n');
if (existsSync("src/cli/main.ts")) {
  await build({
    ...subpath,
    entryPoints: ["src/cli/main.ts"],
    outfile: "dist/cli.js",
    format: "esm",
    plugins: [sharedRoot("./esm/index.js")],
  });
}
emitTypes();
