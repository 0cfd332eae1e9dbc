import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { shrink } from "../../scripts/shrink.js";
import { printTable, verdict } from "../lib/harness.js";

const TARGET_BYTES = 20_000;
const PARTS = {
  wasm: "*/generated/wasm.js",
  "pure-TS engine": "*/generated/script-core.js",
  "@assemblyscript/loader": "@assemblyscript/loader",
};

const gzippedBytes = (code: string): number => gzipSync(code, { level: 9 }).length;

async function bytesWithout(external: string[]): Promise<number> {
  const { outputFiles } = await build({
    entryPoints: ["src/index.ts"],
    bundle: true,
    format: "esm",
    target: "es2022",
    minifySyntax: true,
    write: false,
    external,
  });
  return gzippedBytes(shrink(outputFiles[0].text));
}

const row = (name: string, bytes: number): string[] => [name, (bytes / 1000).toFixed(1)];
const wholeBytes = gzippedBytes(readFileSync("dist/esm/index.js", "utf8"));

// Each part's size is what taking it out saves, so that the parts add up to the whole.
const rows: string[][] = [];
const removed: string[] = [];
let leftBytes = wholeBytes;
for (const [name, path] of Object.entries(PARTS)) {
  removed.push(path);
  const bytes = await bytesWithout(removed);
  rows.push(row(name, leftBytes - bytes));
  leftBytes = bytes;
}

printTable(
  "The root import, gzipped",
  ["Part", "KB"],
  [...rows, row("wrapper", leftBytes), row("whole", wholeBytes)],
);
console.log(`\nSize against ${TARGET_BYTES / 1000} KB: ${verdict(wholeBytes / TARGET_BYTES, 1, true)}`);
