// workerd compiles no bytes at run time, and has no threads.
// @ts-expect-error The build puts this file beside the bundle.
import precompiled from "./headgate.wasm";

export const HAS_THREADS = false;

export function wasmModule(): WebAssembly.Module {
  return precompiled;
}
