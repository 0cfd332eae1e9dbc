// The few looks inside a shared limiter that the public calls cannot give.
import { Client, Header, Shard, Size, Slot } from "../../assembly/layout.js";
import { slotAddress } from "../../src/engine/machine.js";

const SLAB_BYTES = 4096;
const SLAB_RECORDS = Math.floor((SLAB_BYTES - 16) / Client.Bytes);

export const wordsOf = (limiter) => new Int32Array(limiter.share().memory.buffer);

/** The threads that hold a lock, or did when they died. */
export function lockHolders(limiter) {
  const words = wordsOf(limiter);
  return Array.from({ length: Size.Threads }, (_, index) => index + 1).filter((thread) => {
    const slot = slotAddress(true, thread);
    const held = words
      .subarray((slot + Slot.Held) >> 2)
      .subarray(0, words[(slot + Slot.HeldBytes) >> 2] >> 2);
    return held.some((lockWord) => (words[lockWord >> 2] & Size.Threads) === thread);
  });
}

/** Heap that is neither free nor part of the table. A leak raises it, and a double free lowers it. */
export function bytesInUse(limiter) {
  const words = wordsOf(limiter);
  const word = (address) => words[address >> 2];
  let bytes = word(Header.Top) - word(Header.HeapStart);
  for (let index = 0; index < Shard.CountWhenShared; index++) {
    const shard = Header.Shards + index * Shard.Bytes;
    bytes -= (word(shard + Shard.Places) / SLAB_RECORDS) * SLAB_BYTES + word(shard + Shard.ChainRoom) * 4;
    for (let order = 0; order < 30; order++) {
      for (let block = word(shard + Shard.FreeBlocks + order * 4); block && bytes > 0; block = word(block)) {
        bytes -= 2 ** order;
      }
    }
  }
  return bytes;
}

export function forget(limiter, keys) {
  for (const key of keys) {
    limiter.setClientPolicy(key, undefined);
    limiter.reset(key);
  }
}
