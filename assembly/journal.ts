// In shared memory, each write to state first saves the old value in the writer's slot, so that a
// call that retreats, or a thread that dies, can be undone. `put…` skips this: it is for the slot
// itself, and for blocks that the same transaction allocated.
import { Slot } from "./layout";
import { getF64, getI32, putF64, putI32, SHARED, SLOT } from "./machine";

const enum Saved {
  /** With the low bit set for an i32. */
  Address = 0,
  Value = 8,
  Bytes = 16,
}

/** Fills the journal entry at `entry` and returns the next. It counts once `Slot.JournalBytes` covers it. @inline */
export function rememberI32(entry: i32, address: i32): i32 {
  putI32(entry + Saved.Address, address | 1);
  putI32(entry + Saved.Value, getI32(address));
  return entry + Saved.Bytes;
}

/** @inline */
export function rememberF64(entry: i32, address: i32): i32 {
  putI32(entry + Saved.Address, address);
  putF64(entry + Saved.Value, getF64(address));
  return entry + Saved.Bytes;
}

/** @inline */
export function journalEnd(): i32 {
  return SLOT + Slot.Journal + getI32(SLOT + Slot.JournalBytes);
}

/** @inline */
export function setJournalEnd(end: i32): void {
  putI32(SLOT + Slot.JournalBytes, end - SLOT - Slot.Journal);
}

function journalI32(address: i32): void {
  setJournalEnd(rememberI32(journalEnd(), address));
}

function journalF64(address: i32): void {
  setJournalEnd(rememberF64(journalEnd(), address));
}

/** @inline */
export function setI32(address: i32, value: i32): void {
  if (SHARED) journalI32(address);
  putI32(address, value);
}

/** @inline */
export function setF64(address: i32, value: f64): void {
  if (SHARED) journalF64(address);
  putF64(address, value);
}

export function addI32(address: i32, change: i32): void {
  setI32(address, getI32(address) + change);
}

/** Safe to interrupt and run again. */
export function undoWrites(slot: i32): void {
  for (let length: i32 = getI32(slot + Slot.JournalBytes); length > 0; ) {
    length -= Saved.Bytes;
    const entry: i32 = slot + Slot.Journal + length;
    const address: i32 = getI32(entry + Saved.Address);
    if (address & 1) putI32(address - 1, getI32(entry + Saved.Value));
    else putF64(address, getF64(entry + Saved.Value));
    putI32(slot + Slot.JournalBytes, length);
  }
}
