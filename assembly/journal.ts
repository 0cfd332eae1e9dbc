// In shared memory, each write to state first saves the old value in the writer's slot, so that a
// call that retreats, or a thread that dies, can be undone. `put…` skips this: it is for the slot
// itself, and for blocks that the same transaction allocated.
import { Slot } from "./layout";
import { getF64, getI32, putF64, putI32, SHARED, SLOT } from "./machine";

const enum Entry {
  /** With the low bit set for an i32. */
  Address = 0,
  OldValue = 8,
  Bytes = 16,
}

/** @inline */
function remember(address: i32, isI32: bool): void {
  const length: i32 = getI32(SLOT + Slot.JournalBytes);
  const entry: i32 = SLOT + Slot.Journal + length;
  putI32(entry + Entry.Address, isI32 ? address | 1 : address);
  if (isI32) putI32(entry + Entry.OldValue, getI32(address));
  else putF64(entry + Entry.OldValue, getF64(address));
  putI32(SLOT + Slot.JournalBytes, length + Entry.Bytes);
}

/** @inline */
export function setHotI32(address: i32, value: i32): void {
  if (SHARED) remember(address, true);
  putI32(address, value);
}

/** @inline */
export function setHotF64(address: i32, value: f64): void {
  if (SHARED) remember(address, false);
  putF64(address, value);
}

// The same, out of line, to keep the module small.

export function setI32(address: i32, value: i32): void {
  setHotI32(address, value);
}

export function setF64(address: i32, value: f64): void {
  setHotF64(address, value);
}

export function addI32(address: i32, change: i32): void {
  setI32(address, getI32(address) + change);
}

/** Safe to interrupt and run again. */
export function undoWrites(slot: i32): void {
  for (let length: i32 = getI32(slot + Slot.JournalBytes); length > 0; ) {
    length -= Entry.Bytes;
    const entry: i32 = slot + Slot.Journal + length;
    const address: i32 = getI32(entry + Entry.Address);
    if (address & 1) putI32(address - 1, getI32(entry + Entry.OldValue));
    else putF64(address, getF64(entry + Entry.OldValue));
    putI32(slot + Slot.JournalBytes, length);
  }
}
