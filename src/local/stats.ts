import { Header, Size, Slot } from "../../assembly/layout.js";
import { toCounts } from "../decision.js";
import { type Machine, slotAddress } from "../engine/machine.js";
import type { Stats } from "../types.js";

/** Each thread counts in its own slot, and a slot's counts outlive its thread. */
export function readStats({ core, shared, allWords, allFloats }: Machine, queueDepth: number): Stats {
  const total = (offset: number): number => {
    let sum = 0;
    for (let thread = shared ? Size.Threads : 1; thread > 0; thread--) {
      sum += allFloats[(slotAddress(shared, thread) + offset) >> 3];
    }
    return sum;
  };
  return {
    ...toCounts((outcome) => total(Slot.Tallies + outcome * 8)),
    clients: core.clientCount(),
    evictions: total(Slot.Evictions),
    memoryBytes: allWords[Header.Top >> 2] - (shared ? allWords[Header.HeapStart >> 2] : 0),
    queueDepth,
  };
}
