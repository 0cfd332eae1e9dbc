// Makes the root's ES bundle as small as it will go once gzipped.
import { minifySync } from "rolldown/utils";

/** From esbuild's heading for the module to its next heading. */
const WASM_MODULE = /^\/\/ src\/generated\/wasm\.ts\n.*?(?=^\/\/ src\/)/ms;

/** `bundle` is esbuild's, with only its syntax minified. Oxc's short names compress better than esbuild's. */
export function shrink(bundle: string): string {
  // Gzip codes a stretch of the file with one table, so the binary is kept out of the middle of the code.
  // It is not read until a limiter is made.
  const wasm = bundle.match(WASM_MODULE)?.[0] ?? "";
  const { code, errors } = minifySync("index.js", bundle.replace(WASM_MODULE, "") + wasm, {
    module: true,
    // Its rewrites of the code save 1% and slow the pure-TS engine.
    compress: false,
  });
  if (errors.length > 0) throw new Error(`Could not minify the root bundle: ${errors[0].message}`);
  return code;
}
