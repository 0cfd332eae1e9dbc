import { instantiateSync } from "@assemblyscript/loader";
import { Header, Shard, Size, Slot } from "../../assembly/layout.js";
import { createScriptCore } from "../generated/script-core.js";
import type { Core, Host, Memory } from "./core.js";
import { growMemory, isWasm } from "./memory.js";
import { wasmModule } from "./wasm-module.js";

/** Thrown through the core when a lock stays taken. Not an `Error`, since a stack trace takes microseconds. */
export class Retreat {
  constructor(
    readonly machine: Machine,
    readonly lockWord: number,
  ) {}
}

/** Where a thread's slot starts. */
export function slotAddress(shared: boolean, thread: number): number {
  return shared ? Header.Shards + Shard.CountWhenShared * Shard.Bytes + (thread - 1) * Slot.BytesShared : 0;
}

/** One thread's instance of the core, with views of its memory. */
export class Machine {
  readonly core: Core;
  readonly slot: number;
  allWords!: Int32Array;
  allFloats!: Float64Array;
  slotWords!: Int32Array;
  slotFloats!: Float64Array;
  keyBytes!: Uint8Array;
  batchResults!: Uint8Array;

  constructor(
    readonly memory: Memory,
    readonly shared: boolean,
    readonly thread: number,
  ) {
    this.slot = slotAddress(shared, thread);
    this.view();
    const host: Host = {
      SHARED: +shared,
      THREAD: thread,
      SLOT: this.slot,
      extend: (bytes) => this.extend(bytes),
      retreat: (lockWord) => {
        throw new Retreat(this, lockWord);
      },
    };
    // The loader's own `exports` wrap each function in a closure, so the raw ones are used.
    this.core = isWasm(memory)
      ? (instantiateSync(wasmModule(shared), { env: { memory }, machine: { ...host } }).instance
          .exports as unknown as Core)
      : createScriptCore(host, memory);
  }

  /** Undoes this thread's open transaction. */
  rollBack(): void {
    this.core.rollBack(this.slot, this.thread);
  }

  private view(): void {
    const { buffer } = this.memory;
    this.allWords = new Int32Array(buffer);
    this.allFloats = new Float64Array(buffer);
    this.slotWords = new Int32Array(buffer, this.slot, Slot.Journal / 4);
    this.slotFloats = new Float64Array(buffer, this.slot, Slot.Journal / 8);
    this.keyBytes = new Uint8Array(buffer, this.slot + Slot.Key, Slot.NewCells - Slot.Key);
    this.batchResults = new Uint8Array(buffer, this.slot + Slot.BatchResults, Size.Batch);
  }

  private extend(bytes: number): boolean {
    if (bytes <= this.allWords.length * 4) return true;
    if (!growMemory(this.memory, bytes, this.allWords[Header.MaxBytes >> 2])) return false;
    this.view();
    return true;
  }
}
