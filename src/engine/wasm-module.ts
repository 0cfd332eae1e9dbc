import { BYTE_MASK, WASM_BYTES } from "../generated/wasm.js";

export const HAS_THREADS = true;

const compiled: WebAssembly.Module[] = [];

/** Compiled once, on first use. scripts/compile-core.ts says how one string holds both variants. */
export function wasmModule(shared: boolean): WebAssembly.Module {
  if (!compiled[+shared]) {
    const bytes = new Uint8Array(WASM_BYTES.length);
    for (let index = 0; index < bytes.length; index++) {
      const code = WASM_BYTES.charCodeAt(index);
      bytes[index] = code ^ BYTE_MASK ^ (shared ? code >> 8 : 0);
    }
    compiled[+shared] = new WebAssembly.Module(bytes);
  }
  return compiled[+shared];
}
