// The core as wasm, in two variants of equal length: for one thread, and for shared memory.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import asc from "assemblyscript/asc";
import binaryen from "assemblyscript/binaryen";

export interface Variants {
  unshared: Uint8Array;
  shared: Uint8Array;
}

/** TypeScript has no decorators on functions, so the core says `@inline` at the end of a doc comment. */
function withInlineDecorators(source: string): string {
  return source.replace(/@inline\s*\*\//g, "*/ @inline");
}

async function compileToText(): Promise<string> {
  let binary: Uint8Array | undefined;
  const { error, stderr } = await asc.main(["--config", "asconfig.json"], {
    readFile(name, folder) {
      try {
        return withInlineDecorators(readFileSync(resolve(folder, name), "utf8"));
      } catch {
        return null;
      }
    },
    writeFile(_name, contents) {
      if (typeof contents !== "string") binary = contents;
    },
  });
  if (error || !binary) throw new Error(`asc failed:\n${stderr}`);
  return binaryen.readBinaryWithFeatures(binary, binaryen.Features.All).emitText();
}

/**
 * Puts constants in place of imports of assembly/machine.ts, so that the runtime's compiler drops the
 * branches that they rule out. A constant below 64 is as long as the read that it replaces.
 */
function assemble(text: string, constants: Record<string, number>): Uint8Array {
  for (const [name, value] of Object.entries(constants)) {
    const [, global] = text.match(`"machine" "${name}" \\(global (\\S+)`) as RegExpMatchArray;
    text = text.replaceAll(`(global.get ${global})`, `(i32.const ${value})`);
  }
  binaryen.setGenerateStackIR(true);
  binaryen.setOptimizeStackIR(true);
  return binaryen.parseText(text).emitBinary();
}

export async function compileWasm(): Promise<Variants> {
  const text = await compileToText();
  const unshared = assemble(text, { SHARED: 0, THREAD: 1, SLOT: 0 });
  const shared = assemble(text.replace(/(?<=\(memory \S+ \d+ \d+)\)/, " shared)"), { SHARED: 1 });
  if (shared.length !== unshared.length) throw new Error("The variants of the wasm differ in length");
  return { unshared, shared };
}
