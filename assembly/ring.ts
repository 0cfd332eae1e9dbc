// A circular buffer of (expiry, running total) entries, both ascending. Any question about it is one
// search, and dropping any number of entries is one step. Totals run modulo 2⁵³, so they never need
// rewriting. Expired entries stay until they are in the way.
import { ceilLog2, nowUs, smaller } from "./arithmetic";
import { allocate, release } from "./heap";
import { setF64, setI32 } from "./journal";
import { LONG_AGO, Slot, TWO_TO_53 } from "./layout";
import { copyBytes, getF64, getI32, putF64, putI32, SLOT, toI32 } from "./machine";

export const enum Ring {
  Total = 0,
  /** The running total before the first entry. */
  Base = 8,
  NewestUs = 16,
  /** When to look for expired entries even though nothing is in the way. */
  TidyUs = 24,
  Entries = 32,
  /** Entries that fit, less one. */
  Mask = 36,
  Head = 40,
  Count = 44,
  Order = 6,
  FewestEntries = 4,
  /** A ring this short has no memory worth giving up. */
  ShortEntries = 16,
}

export const enum Entry {
  ExpiryUs = 0,
  Total = 8,
  Order = 4,
}

/** @inline */
function wrapped(total: f64): f64 {
  return total < 0 ? total + TWO_TO_53 : total;
}

/** @inline */
export function plus(total: f64, amount: f64): f64 {
  return wrapped(total - TWO_TO_53 + amount);
}

/** @inline */
export function entryAt(ring: i32, index: i32): i32 {
  const position: i32 = (getI32(ring + Ring.Head) + index) & getI32(ring + Ring.Mask);
  return getI32(ring + Ring.Entries) + (position << Entry.Order);
}

/** Everything in the ring, expired or not. @inline */
export function heldAmount(ring: i32): f64 {
  return wrapped(getF64(ring + Ring.Total) - getF64(ring + Ring.Base));
}

/** The sum of the first `count` entries. @inline */
export function amountOfFirst(ring: i32, count: i32): f64 {
  return count ? wrapped(getF64(entryAt(ring, count - 1) + Entry.Total) - getF64(ring + Ring.Base)) : 0;
}

/**
 * How many entries have an expiry, or a sum up to and including them, below `bound`. Gallops from a
 * guess: the head for an expiry, and for a sum where it would lie if all amounts were equal.
 */
export function countBelow(ring: i32, field: i32, bound: f64): i32 {
  let low: i32 = 0;
  let high: i32 = getI32(ring + Ring.Count);
  let probe: i32 = field === Entry.Total ? toI32(smaller(bound / heldAmount(ring), 1) * high - 0.5) : 0;
  for (let step: i32 = 1; low < high; step <<= 1) {
    if (probe < low || probe >= high) probe = (low + high) >> 1;
    const value: f64 = field === Entry.Total ? amountOfFirst(ring, probe + 1) : getF64(entryAt(ring, probe));
    if (value < bound) low = probe + 1;
    else high = probe;
    probe += value < bound ? step : -step;
  }
  return low;
}

/** @inline */
export function countExpired(ring: i32, atUs: f64): i32 {
  return getF64(entryAt(ring, 0)) > atUs ? 0 : countBelow(ring, Entry.ExpiryUs, atUs + 1);
}

function entriesOrder(count: i32): i32 {
  return ceilLog2(count > Ring.FewestEntries ? count : Ring.FewestEntries) + Entry.Order;
}

/** An empty ring with room for `count` entries, or 0 at the memory cap. */
export function newRing(shard: i32, count: i32): i32 {
  const order: i32 = entriesOrder(count);
  // A small ring takes both halves of one block, so that one cache miss fetches it.
  const small: bool = order === Ring.Order;
  const ring: i32 = allocate(shard, small ? Ring.Order + 1 : Ring.Order, false);
  if (!ring) return 0;
  const entries: i32 = small ? ring + (1 << Ring.Order) : allocate(shard, order, false);
  if (!entries) {
    release(shard, ring, Ring.Order);
    return 0;
  }
  putF64(entries, 0);
  putF64(ring + Ring.Total, 0);
  putF64(ring + Ring.Base, 0);
  putF64(ring + Ring.NewestUs, LONG_AGO);
  putF64(ring + Ring.TidyUs, Infinity);
  putI32(ring + Ring.Entries, entries);
  putI32(ring + Ring.Mask, (1 << (order - Entry.Order)) - 1);
  putI32(ring + Ring.Head, 0);
  putI32(ring + Ring.Count, 0);
  return ring;
}

function releaseEntries(shard: i32, ring: i32): void {
  release(shard, getI32(ring + Ring.Entries), entriesOrder(getI32(ring + Ring.Mask) + 1));
}

export function releaseRing(shard: i32, ring: i32): void {
  releaseEntries(shard, ring);
  release(shard, ring, Ring.Order);
}

export function dropFirst(ring: i32, count: i32): void {
  if (!count) return;
  setF64(ring + Ring.Base, getF64(entryAt(ring, count - 1) + Entry.Total));
  setI32(ring + Ring.Head, (getI32(ring + Ring.Head) + count) & getI32(ring + Ring.Mask));
  setI32(ring + Ring.Count, getI32(ring + Ring.Count) - count);
}

/** @inline */
export function isFull(ring: i32): bool {
  return getI32(ring + Ring.Count) > getI32(ring + Ring.Mask);
}

/** Drops what has expired, and tells whether the ring should now be resized. */
export function tidy(ring: i32): bool {
  dropFirst(ring, countExpired(ring, nowUs()));
  const mask: i32 = getI32(ring + Ring.Mask);
  // The next look comes when all that is here now has expired. A small ring has nothing to give up.
  setF64(ring + Ring.TidyUs, mask < 16 ? Infinity : getF64(ring + Ring.NewestUs));
  // Shrinking can wait, and that of every ring in a charge on many keys would not fit one transaction.
  const mayShrink: bool = mask >= Ring.ShortEntries && getI32(SLOT + Slot.FreedBytes) < 128;
  return isFull(ring) || (mayShrink && getI32(ring + Ring.Count) < mask >> 2);
}

/** Moves the entries to a block with room for twice as many, if one can be had. */
export function resize(shard: i32, ring: i32): void {
  const count: i32 = getI32(ring + Ring.Count);
  const order: i32 = entriesOrder(count << 1);
  const entries: i32 = allocate(shard, order, false);
  if (!entries) return;
  const beforeWrap: i32 = getI32(ring + Ring.Mask) + 1 - getI32(ring + Ring.Head);
  const firstBytes: i32 = (count < beforeWrap ? count : beforeWrap) << Entry.Order;
  copyBytes(entries, entryAt(ring, 0), firstBytes);
  copyBytes(entries + firstBytes, getI32(ring + Ring.Entries), (count << Entry.Order) - firstBytes);
  releaseEntries(shard, ring);
  setI32(ring + Ring.Entries, entries);
  setI32(ring + Ring.Mask, (1 << (order - Entry.Order)) - 1);
  setI32(ring + Ring.Head, 0);
  setF64(ring + Ring.TidyUs, getF64(ring + Ring.NewestUs));
}

/** Adds to the newest entry if `merges`, else after it. */
export function append(ring: i32, expiryUs: f64, amount: f64, merges: bool): void {
  const count: i32 = getI32(ring + Ring.Count);
  const total: f64 = plus(getF64(ring + Ring.Total), amount);
  const entry: i32 = entryAt(ring, merges ? count - 1 : count);
  if (!merges) setI32(ring + Ring.Count, count + 1);
  setF64(entry + Entry.ExpiryUs, expiryUs);
  setF64(entry + Entry.Total, total);
  setF64(ring + Ring.NewestUs, expiryUs);
  setF64(ring + Ring.Total, total);
}

/** `append` with no journal, to a ring of `count` entries that has room. @inline */
export function push(ring: i32, count: i32, expiryUs: f64, amount: f64): void {
  count += expiryUs > getF64(ring + Ring.NewestUs) ? 1 : 0;
  const total: f64 = plus(getF64(ring + Ring.Total), amount);
  const entry: i32 = entryAt(ring, count - 1);
  putF64(entry + Entry.ExpiryUs, expiryUs);
  putF64(entry + Entry.Total, total);
  putF64(ring + Ring.Total, total);
  putF64(ring + Ring.NewestUs, expiryUs);
  putI32(ring + Ring.Count, count);
}

/** Takes `amount` out of the entry at `index`, which costs a walk over the later ones. */
export function subtractAt(ring: i32, index: i32, amount: f64): void {
  for (; index < getI32(ring + Ring.Count); index++) {
    const total: i32 = entryAt(ring, index) + Entry.Total;
    setF64(total, wrapped(getF64(total) - amount));
  }
  setF64(ring + Ring.Total, wrapped(getF64(ring + Ring.Total) - amount));
}

export function dropEmptyTail(ring: i32): void {
  const held: f64 = heldAmount(ring);
  const count: i32 = held > 0 ? countBelow(ring, Entry.Total, held) + 1 : 0;
  setI32(ring + Ring.Count, count);
  setF64(ring + Ring.NewestUs, count ? getF64(entryAt(ring, count - 1)) : LONG_AGO);
}
