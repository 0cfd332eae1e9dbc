import type * as exported from "../../assembly/index.js";

/** The exports of assembly/index.ts, from either engine. */
export type Core = typeof exported;

/** What the core needs from outside; assembly/machine.ts describes each. */
export interface Host {
  SHARED: number;
  THREAD: number;
  SLOT: number;
  extend(bytes: number): boolean;
  retreat(lockWord: number): void;
}

/** The pure-TS engine's stand-in for a `WebAssembly.Memory`. */
export interface ScriptMemory {
  buffer: ArrayBufferLike;
}

export type Memory = WebAssembly.Memory | ScriptMemory;
