// Appending to one of many long logs costs two cache misses, and the next clock read waits for both.
// So a window with room to spare keeps a credit in its cell, and charges within it are only noted
// here. They are appended a batch at a time, with the misses overlapped, or when anything else needs
// a ring. Unshared memory only: another thread could not see them.
import { keepLoads, nowUs } from "./arithmetic";
import { Slot } from "./layout";
import { getF64, getI32, putF64, putI32, SLOT } from "./machine";
import { entryAt, isFull, push, Ring } from "./ring";
import { chargeRing, Mark } from "./window";

const enum Note {
  Record = 0,
  Cell = 4,
  UntilUs = 8,
  Amount = 16,
  Bytes = 24,
  AllBytes = 768,
}

let notedBytes: i32 = 0;
let lastRecord: i32 = 0;

/** @inline */
export function canDefer(): bool {
  return notedBytes < Note.AllBytes;
}

/** @inline */
export function defer(record: i32, cell: i32, untilUs: f64, amount: f64): void {
  const note: i32 = SLOT + Slot.Deferred + notedBytes;
  const last: i32 = note - Note.Bytes;
  if (record === lastRecord) {
    if (getF64(last + Note.UntilUs) === untilUs) {
      putF64(last + Note.Amount, getF64(last + Note.Amount) + amount);
      return;
    }
  }
  lastRecord = record;
  putI32(note + Note.Record, record);
  putI32(note + Note.Cell, cell);
  putF64(note + Note.UntilUs, untilUs);
  putF64(note + Note.Amount, amount);
  notedBytes += Note.Bytes;
}

function appendNotes(): void {
  const first: i32 = SLOT + Slot.Deferred;
  const end: i32 = first + notedBytes;
  notedBytes = 0;
  lastRecord = 0;
  // Prefetches the rings, then their tails.
  let fetched: i32 = 0;
  for (let note: i32 = first; note < end; note += Note.Bytes) {
    fetched |= getI32(getI32(getI32(note + Note.Cell)) + Ring.Count);
  }
  for (let note: i32 = first; note < end; note += Note.Bytes) {
    const ring: i32 = getI32(getI32(note + Note.Cell));
    fetched |= getI32(entryAt(ring, getI32(ring + Ring.Count)));
  }
  keepLoads(fetched);
  for (let note: i32 = first; note < end; note += Note.Bytes) {
    const cell: i32 = getI32(note + Note.Cell);
    const ring: i32 = getI32(cell);
    const untilUs: f64 = getF64(note + Note.UntilUs);
    putI32(cell + 4, getI32(cell + 4) & ~Mark.Deferred);
    if (isFull(ring) || getF64(ring + Ring.TidyUs) <= nowUs()) {
      chargeRing(getI32(note + Note.Record), ring, untilUs, getF64(note + Note.Amount), true);
    } else {
      push(ring, getI32(ring + Ring.Count), untilUs, getF64(note + Note.Amount));
    }
  }
}

/** Tells whether there was anything to append. @inline */
export function appendDeferred(): bool {
  if (!notedBytes) return false;
  appendNotes();
  return true;
}
