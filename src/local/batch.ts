// `allowMany` in unshared memory: records or keys go to the core a block at a time, so that their cache
// misses overlap.
import { Header, Size, Slot } from "../../assembly/layout.js";
import type { Machine } from "../engine/machine.js";
import { stageInline } from "./keys.js";
import type { Bookmark, Target } from "./ledger.js";

export type Costs = number | readonly number[];

let gathered = new Int32Array(Size.Batch);

interface Handle extends Bookmark {
  readonly owner: unknown;
}

/** Tells whether each has a cost of its own. */
function stageCosts({ slotFloats }: Machine, costs: Costs, start: number, count: number): boolean {
  const first = Slot.BatchCosts >> 3;
  if (typeof costs === "number") slotFloats[first] = costs;
  else for (let index = 0; index < count; index++) slotFloats[first + index] = costs[start + index];
  return typeof costs !== "number";
}

/** Decides a block of the inline keys that follow one another from `start`, and returns how many. */
export function allowKeys(
  machine: Machine,
  targets: readonly Target[],
  start: number,
  costs: Costs,
  results: Uint8Array,
): number {
  const most = Math.min(Size.Batch, targets.length - start);
  let count = 0;
  for (; count < most; count++) {
    const key = targets[start + count];
    if (typeof key !== "string" || !stageInline(machine.slotWords, (Slot.Key >> 2) + (count << 2), key))
      break;
  }
  if (count > 0) machine.core.allowKeys(count, stageCosts(machine, costs, start, count));
  for (let index = 0; index < count; index++) results[start + index] = machine.batchResults[index];
  return count;
}

/**
 * Fills in `results` and returns how many it decided: none unless every item is a current handle of
 * `owner`, and no more once a client with a handle has been evicted to make room.
 */
export function allowRecords(
  machine: Machine,
  owner: unknown,
  items: readonly unknown[],
  costs: Costs,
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
  for (let start = 0; start < length; start += Size.Batch) {
    const count = Math.min(Size.Batch, length - start);
    machine.slotWords.set(records.subarray(start, start + count), Slot.BatchRecords >> 2);
    const decided = machine.core.allowRecords(count, stageCosts(machine, costs, start, count), epoch);
    results.set(
      decided === Size.Batch ? machine.batchResults : machine.batchResults.subarray(0, decided),
      start,
    );
    if (epoch !== machine.allWords[Header.HandleEpoch >> 2]) return start + decided;
  }
  return length;
}
