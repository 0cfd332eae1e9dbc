// `allowMany` over handles: their records go to the core a block at a time.
import { Header, Size, Slot } from "../../assembly/layout.js";
import type { Machine } from "../engine/machine.js";
import type { Bookmark } from "./ledger.js";

let gathered = new Int32Array(Size.Batch);

interface Handle extends Bookmark {
  readonly owner: unknown;
}

/**
 * Fills in `results` and returns how many it decided: none unless every item is a current handle of
 * `owner`, and no more once a client with a handle has been evicted to make room.
 */
export function allowRecords(
  machine: Machine,
  owner: unknown,
  items: ArrayLike<unknown>,
  costs: number | ArrayLike<number>,
  results: Uint8Array,
): number {
  const { length } = items;
  const epoch = machine.allWords[Header.HandleEpoch >> 2];
  if (gathered.length < length) gathered = new Int32Array(length);
  const records = gathered;
  for (let index = 0; index < length; index++) {
    const item = items[index] as Handle | undefined;
    if (item?.owner !== owner || item === undefined || item.epoch !== epoch || item.record === 0) return 0;
    records[index] = item.record;
  }
  const hasCosts = typeof costs !== "number";
  for (let start = 0; start < length; start += Size.Batch) {
    const count = Math.min(Size.Batch, length - start);
    const { slotFloats, slotWords } = machine;
    slotWords.set(records.subarray(start, start + count), Slot.BatchRecords >> 2);
    if (hasCosts)
      for (let index = 0; index < count; index++)
        slotFloats[(Slot.BatchCosts >> 3) + index] = costs[start + index];
    else slotFloats[Slot.Cost >> 3] = costs;
    const decided = machine.core.allowBatch(count, hasCosts, epoch);
    results.set(new Uint8Array(machine.memory.buffer, machine.slot + Slot.BatchResults, decided), start);
    if (epoch !== machine.allWords[Header.HandleEpoch >> 2]) return start + decided;
  }
  return length;
}
