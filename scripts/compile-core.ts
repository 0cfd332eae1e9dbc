// Builds both engines from assembly/, into src/generated.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import asc from "assemblyscript/asc";
import { build, type Plugin } from "esbuild";

/** TypeScript has no decorators on functions, so the core says `@inline` at the end of a doc comment. */
function withInlineDecorators(source: string): string {
  return source.replace(/@inline\s*\*\//g, "*/ @inline");
}

export async function compileWasm(
  edit: (source: string) => string = (source) => source,
): Promise<Uint8Array> {
  let binary: Uint8Array | undefined;
  const { error, stderr } = await asc.main(["--config", "asconfig.json"], {
    readFile(name, folder) {
      try {
        return withInlineDecorators(edit(readFileSync(resolve(folder, name), "utf8")));
      } catch {
        return null;
      }
    },
    writeFile(_name, contents) {
      if (typeof contents !== "string") binary = contents;
    },
  });
  if (error || !binary) throw new Error(`asc failed:\n${stderr}`);
  return binary;
}

/** Where the import of the memory says whether it is shared. */
function sharedFlagAt(wasm: Uint8Array): number {
  const importName = "\x03env\x06memory\x02";
  return Buffer.from(wasm).indexOf(importName) + importName.length;
}

const scriptMachine: Plugin = {
  name: "script-machine",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\/machine$/ }, () => ({ path: resolve("src/engine/script-machine.ts") }));
  },
};

/** The body of a function of `host` and `memory` that returns the core's exports. */
async function bundleScriptCore(): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: ["assembly/index.ts"],
    bundle: true,
    format: "esm",
    minifySyntax: true,
    write: false,
    plugins: [scriptMachine],
  });
  return outputFiles[0].text.replace(/^export \{/m, "return {");
}

/**
 * One character a byte compresses better than base64. XOR with this moves wasm's commonest bytes, zero
 * above all, off the characters that a string must escape.
 */
const BYTE_MASK = 50;

export async function compileCore(): Promise<Uint8Array> {
  const [wasm, script] = await Promise.all([compileWasm(), bundleScriptCore()]);
  mkdirSync("src/generated", { recursive: true });
  const masked = Buffer.from(wasm.map((byte) => byte ^ BYTE_MASK));
  writeFileSync(
    "src/generated/wasm.ts",
    `export const WASM_BYTES: string = ${JSON.stringify(masked.toString("latin1"))};
export const BYTE_MASK = ${BYTE_MASK};
export const SHARED_FLAG_AT = ${sharedFlagAt(wasm)};
`,
  );
  writeFileSync(
    "src/generated/script-core.ts",
    `// @ts-nocheck
import type { Core, Host, ScriptMemory } from "../engine/core.js";
export function createScriptCore(host: Host, memory: ScriptMemory): Core {
${script}}
`,
  );
  return wasm;
}
