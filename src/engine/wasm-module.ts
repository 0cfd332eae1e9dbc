import { BYTE_MASK, SHARED_FLAG_AT, WASM_BYTES } from "../generated/wasm.js";

export const HAS_THREADS = true;

const compiled: WebAssembly.Module[] = [];

/** Compiled once, on first use. The module for shared memory differs only in one flag of its import. */
export function wasmModule(shared: boolean): WebAssembly.Module {
  if (!compiled[+shared]) {
    const bytes = Uint8Array.from(WASM_BYTES, (character) => character.charCodeAt(0) ^ BYTE_MASK);
    if (shared) bytes[SHARED_FLAG_AT] |= 2;
    compiled[+shared] = new WebAssembly.Module(bytes);
  }
  return compiled[+shared];
}
