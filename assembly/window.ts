// Every kind of window is one log of expiries; the kinds differ only in `expiryUs`.
// A cell starts inline, as the amount charged at the client's time. A second live expiry moves it to
// a ring: the cell then holds the ring's address under a negative upper half.
import { larger, nowUs, smaller } from "./arithmetic";
import { setF64, setI32 } from "./journal";
import { shardOf } from "./key";
import { Client, Header, Kind, Limit, LONG_AGO, LONGEST_WALK, MAX_EXACT, Meta, Window } from "./layout";
import { getF64, getI32, putF64, SHARED } from "./machine";
import { setFlag } from "./record";
import {
  amountOfFirst,
  append,
  countBelow,
  countExpired,
  dropEmptyTail,
  dropFirst,
  Entry,
  entryAt,
  heldAmount,
  isFull,
  newRing,
  plus,
  push,
  Ring,
  resize,
  subtractAt,
  tidy,
} from "./ring";

/** The upper half of a cell that holds a ring. */
export const enum Mark {
  Ring = -0x40000000,
  /** In place of a credit: for so many µs from the client's time, one more unit does not fit. */
  Full = 0x20000000,
  /** Charges await appending; see deferred.ts. */
  Deferred = 0x10000000,
  /** Whole units that are known to fit. */
  Credit = 0x0fffffff,
}

/** 0 for an inline cell. @inline */
export function ringIn(cell: i32): i32 {
  return getI32(cell + 4) < 0 ? getI32(cell) : 0;
}

export function setRing(cell: i32, ring: i32): void {
  setI32(cell, ring);
  setI32(cell + 4, Mark.Ring);
}

/** Drops what the cell knows of its ring, before the ring or the client's time changes. @inline */
function unmark(cell: i32): void {
  if (getI32(cell + 4) !== Mark.Ring) setI32(cell + 4, Mark.Ring);
}

/** @inline */
export function expiryUs(limit: i32, atUs: f64): f64 {
  const stepUs: f64 = getF64(limit + Window.StepUs);
  const baseUs: f64 =
    stepUs > 0 ? Math.floor((atUs + getF64(limit + Window.LeadUs)) / stepUs) * stepUs : atUs;
  return baseUs + getF64(limit + Window.LagUs);
}

/** @inline */
function isOpened(limit: i32): bool {
  return getI32(limit + Limit.Kind) === Kind.OpenedWindow;
}

/** When the last of what is held expires. */
export function windowEmptyUs(limit: i32, cell: i32, timeUs: f64): f64 {
  const ring: i32 = ringIn(cell);
  if (ring) return getF64(ring + Ring.NewestUs);
  return getF64(cell) > 0 ? expiryUs(limit, timeUs) : LONG_AGO;
}

/** The expiry of a charge at `atUs`, given that of the newest entry. @inline */
export function nextExpiryUs(limit: i32, newestUs: f64, atUs: f64): f64 {
  return isOpened(limit) && newestUs > atUs ? newestUs : larger(expiryUs(limit, atUs), newestUs);
}

/** When `amount` fits, for a window last charged at `timeUs`. @inline */
export function windowReadyUs(limit: i32, cell: i32, timeUs: f64, amount: f64): f64 {
  const ring: i32 = ringIn(cell);
  const excess: f64 = (ring ? heldAmount(ring) : getF64(cell)) - (getF64(limit + Limit.Capacity) - amount);
  if (excess <= 0) return LONG_AGO;
  if (!ring) return expiryUs(limit, timeUs);
  const index: i32 = amountOfFirst(ring, 1) >= excess ? 0 : countBelow(ring, Entry.Total, excess);
  return getF64(entryAt(ring, index) + Entry.ExpiryUs);
}

/** What is live at `atUs`. If `drops`, the rest is dropped, so that the next search is short. */
export function windowUsed(limit: i32, cell: i32, timeUs: f64, atUs: f64, drops: bool): f64 {
  const ring: i32 = ringIn(cell);
  if (!ring) return expiryUs(limit, timeUs) > atUs ? getF64(cell) : 0;
  const expired: i32 = countExpired(ring, atUs);
  const used: f64 = heldAmount(ring) - amountOfFirst(ring, expired);
  if (drops) dropFirst(ring, expired);
  return used;
}

/** Out of memory, older units take a newer expiry. That never over-admits; refusals then say "capacity". */
export function noteMerge(record: i32, untilUs: f64): void {
  setFlag(record, Meta.Merged);
  putF64(Header.MergedUntilUs, larger(getF64(Header.MergedUntilUs), untilUs));
}

/** The cell's ring, made now if a live amount is inline. 0 if nothing is live, or at the memory cap. */
export function spill(record: i32, limit: i32, cell: i32): i32 {
  if (ringIn(cell)) {
    unmark(cell);
    return ringIn(cell);
  }
  const heldUntilUs: f64 = windowEmptyUs(limit, cell, getF64(record + Client.TimeUs));
  const ring: i32 = heldUntilUs > nowUs() ? newRing(shardOf(record), 1) : 0;
  if (ring) {
    append(ring, heldUntilUs, getF64(cell), false);
    setRing(cell, ring);
  }
  return ring;
}

function tidyAndResize(record: i32, ring: i32): void {
  if (tidy(ring)) resize(shardOf(record), ring);
}

/** Does now any allocating that the next charge could need. */
export function readyWindow(record: i32, limit: i32, cell: i32): void {
  const ring: i32 = spill(record, limit, cell);
  if (ring) tidyAndResize(record, ring);
}

/** @inline */
export function chargeWindow(record: i32, limit: i32, cell: i32, atUs: f64, amount: f64): void {
  let ring: i32 = ringIn(cell);
  if (ring) {
    unmark(cell);
  } else {
    const heldUntilUs: f64 = expiryUs(limit, getF64(record + Client.TimeUs));
    const held: f64 = heldUntilUs > nowUs() ? getF64(cell) : 0;
    if (held > 0 && heldUntilUs !== expiryUs(limit, atUs)) {
      ring = spill(record, limit, cell);
      if (!ring) noteMerge(record, expiryUs(limit, atUs));
    }
    if (!ring) setF64(cell, smaller(held + amount, MAX_EXACT));
  }
  if (ring && amount > 0) {
    const untilUs: f64 = nextExpiryUs(limit, getF64(ring + Ring.NewestUs), atUs);
    const overflows: bool = heldAmount(ring) + amount > getF64(limit + Limit.Capacity);
    const tidies: bool = overflows || getF64(ring + Ring.TidyUs) <= nowUs();
    if (SHARED || tidies || isFull(ring)) chargeRing(record, ring, untilUs, amount, tidies);
    else push(ring, getI32(ring + Ring.Count), untilUs, amount);
  }
}

export function chargeRing(record: i32, ring: i32, untilUs: f64, amount: f64, tidies: bool): void {
  if (tidies || (isFull(ring) && untilUs > getF64(ring + Ring.NewestUs))) {
    tidyAndResize(record, ring);
    amount = smaller(amount, MAX_EXACT - heldAmount(ring));
  }
  const merges: bool = getI32(ring + Ring.Count) > 0 && untilUs === getF64(ring + Ring.NewestUs);
  if (isFull(ring) && !merges) noteMerge(record, untilUs);
  append(ring, untilUs, amount, merges || isFull(ring));
}

/** The index of the entry that a charge at `atUs` went into, or -1 if it is gone. */
function entryChargedAt(limit: i32, ring: i32, atUs: f64): i32 {
  const untilUs: f64 = expiryUs(limit, atUs);
  // After a change of policy several opened windows may overlap, and a charge joins the newest.
  const index: i32 = countExpired(ring, untilUs) - 1;
  if (index < 0) return -1;
  const foundUs: f64 = getF64(entryAt(ring, index) + Entry.ExpiryUs);
  return foundUs > larger(isOpened(limit) ? atUs : untilUs - 1, nowUs()) ? index : -1;
}

/**
 * Gives back `amount` of the charge made at `chargedUs`. Where that is unknown or too far back, the
 * oldest units go instead: they expire no later than the true ones, so the log never shows too little.
 */
export function refundWindow(
  record: i32,
  limit: i32,
  cell: i32,
  amount: f64,
  chargedUs: f64,
  unsent: bool,
): void {
  const ring: i32 = spill(record, limit, cell);
  if (!ring) return;
  dropFirst(ring, countExpired(ring, nowUs()));
  const count: i32 = getI32(ring + Ring.Count);
  let index: i32 = -1;
  if (chargedUs > LONG_AGO) {
    index = entryChargedAt(limit, ring, chargedUs);
    amount = index < 0 ? 0 : smaller(amount, amountOfFirst(ring, index + 1) - amountOfFirst(ring, index));
  }
  if (index >= 0 && (unsent || count - index <= LONGEST_WALK)) {
    subtractAt(ring, index, amount);
  } else if (amount > 0) {
    amount = smaller(amount, heldAmount(ring));
    const base: f64 = plus(getF64(ring + Ring.Base), amount);
    dropFirst(ring, countBelow(ring, Entry.Total, amount));
    setF64(ring + Ring.Base, base);
  }
  // A window that a message has opened stays open, however much is refunded.
  if (unsent || !isOpened(limit)) dropEmptyTail(ring);
}
