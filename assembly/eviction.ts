// Records are cut from slabs, and a cursor walks the slabs in search of idle clients.
import { ceilLog2, larger, nowUs } from "./arithmetic";
import { allocate, release } from "./heap";
import { addI32, setF64, setI32 } from "./journal";
import { hashOf, isLongKey, shardsEnd, textBytes } from "./key";
import { Client, Extra, ExtraFlag, Header, LONG_AGO, LongKey, Meta, Shard, Slot } from "./layout";
import { lockIfShared, tryLock } from "./lock";
import {
  addAtomic,
  clearBytes,
  getAtomic,
  getF64,
  getI32,
  putAtomic,
  putF64,
  putI32,
  SHARED,
  SLOT,
} from "./machine";
import { rebuild, refresh, releaseRings } from "./migrate";
import { releasePolicy } from "./policies";
import { extraOf, hasExtraFlag, policyOf, releaseExtra, setExtraFlag } from "./record";
import { pushOnChain, takeOffChain } from "./table";
import { checkpoint, commit } from "./transaction";
import { isIdle, usedShare } from "./usage";

const enum Slab {
  Next = 0,
  FirstRecord = 16,
  Records = 85,
  Order = 12,
  Bytes = 4096,
}

export const enum Sweep {
  /** Spares clients seen in the last second, or ten while evicted ones keep coming back. */
  Gentle = 0,
  /** Evicts every idle client, waiting for locks. */
  Thorough = 1,
  /** Stops at the first idle client. */
  FirstIdle = 2,
  /** Evicts the least-used client. */
  LeastUsed = 3,
}

const GRACE_US: f64 = 1e6;
const LONG_GRACE_US: f64 = 1e7;
const PATIENCE_US: f64 = 6e7;
const SEARCH_RECORDS: i32 = 128;

export function keyOrder(shape: i32): i32 {
  return ceilLog2((LongKey.Text + textBytes(shape)) | 31);
}

/** Forgets a locked client whose policy is current. */
export function remove(shard: i32, record: i32, wasCounted: bool): void {
  lockIfShared(shard + Shard.Lock);
  setF64(shard + Shard.FloorUs, larger(getF64(shard + Shard.FloorUs), nowUs()));
  if (wasCounted) addI32(shard + Shard.Clients, -1);
  if (hasExtraFlag(record, ExtraFlag.Pinned)) {
    rebuild(record, policyOf(record), false);
    setF64(extraOf(record) + Extra.PausedUntilUs, LONG_AGO);
    setExtraFlag(record, ExtraFlag.Vacant, true);
    return;
  }
  const meta: i32 = getI32(record + Client.Meta);
  if (meta & Meta.Handled) addAtomic(Header.HandleEpoch, 1);
  takeOffChain(shard, record);
  releaseRings(record, 0);
  if (extraOf(record)) releaseExtra(shard, extraOf(record));
  if (isLongKey(record))
    release(shard, getI32(record + LongKey.Block), keyOrder(getI32(record + LongKey.Shape)));
  releasePolicy(shard, policyOf(record));
  setI32(record + Client.Meta, meta & Meta.Lock);
  pushOnChain(shard + Shard.FreeRecord, record);
  addI32(shard + Shard.Records, -1);
}

/** Locks a record unless it is in use, by another thread or by a charge across several keys. */
function claim(record: i32, waits: bool): bool {
  if (SHARED && waits) lockIfShared(record + Client.Meta);
  else if (SHARED ? !tryLock(record + Client.Meta) : (getI32(record + Client.Meta) & Meta.Lock) !== 0)
    return false;
  return !hasExtraFlag(record, ExtraFlag.Vacant) && refresh(record);
}

/** Tells the shard of a new client, in case it is the evicted one that it watches for. */
export function noteArrival(shard: i32, hash: i32): void {
  if (hash === getI32(shard + Shard.Watched) && nowUs() < getF64(shard + Shard.WatchedUntilUs)) {
    putF64(shard + Shard.PatientUntilUs, nowUs() + PATIENCE_US);
  }
}

function evict(shard: i32, record: i32): void {
  if (nowUs() >= getF64(shard + Shard.WatchedUntilUs)) {
    putI32(shard + Shard.Watched, hashOf(record));
    putF64(shard + Shard.WatchedUntilUs, nowUs() + LONG_GRACE_US);
  }
  remove(shard, record, true);
  putF64(SLOT + Slot.Evictions, getF64(SLOT + Slot.Evictions) + 1);
}

function nextRecord(shard: i32, record: i32): i32 {
  if (record && (record + Client.Bytes) & (Slab.Bytes - 1)) return record + Client.Bytes;
  const next: i32 = record ? getI32((record & -Slab.Bytes) + Slab.Next) : 0;
  return (next ? next : getI32(shard + Shard.FirstSlab)) + Slab.FirstRecord;
}

/** Looks at up to `steps` records, and returns how many it evicted. */
export function sweep(shard: i32, steps: i32, mode: i32): i32 {
  lockIfShared(shard + Shard.Lock);
  if (!getI32(shard + Shard.Clients)) return 0;
  const heldBytes: i32 = getI32(SLOT + Slot.HeldBytes);
  const graceUs: f64 = nowUs() < getF64(shard + Shard.PatientUntilUs) ? LONG_GRACE_US : GRACE_US;
  const recentUs: f64 = mode === Sweep.Gentle ? nowUs() - graceUs : Infinity;
  let evicted: i32 = 0;
  let leastUsed: i32 = 0;
  let leastShare: f64 = Infinity;
  let record: i32 = getI32(shard + Shard.SweepCursor);
  for (; steps > 0 && !(evicted && mode === Sweep.FirstIdle); steps--) {
    record = nextRecord(shard, record);
    if (!policyOf(record) || getF64(record + Client.TimeUs) > recentUs) continue;
    if (claim(record, mode === Sweep.Thorough)) {
      if (mode === Sweep.LeastUsed) {
        const share: f64 = usedShare(record);
        if (share < leastShare) {
          leastShare = share;
          leastUsed = record;
        }
      } else if (isIdle(record)) {
        evict(shard, record);
        evicted++;
      }
    }
    if (SHARED) commit(heldBytes);
  }
  putI32(shard + Shard.SweepCursor, record);
  if (leastUsed && claim(leastUsed, true)) {
    evict(shard, leastUsed);
    evicted++;
    if (SHARED) commit(heldBytes);
  }
  return evicted;
}

export function clientCount(): i32 {
  let count: i32 = 0;
  for (let shard: i32 = Header.Shards; shard < shardsEnd(); shard += Shard.Bytes) {
    count += SHARED ? getAtomic(shard + Shard.Clients) : getI32(shard + Shard.Clients);
  }
  return count;
}

/** Evicts one client, from `shard` or, if `anywhere`, from any. Takes a used one only if `mayLose`. */
export function evictOne(shard: i32, anywhere: bool, mayLose: bool): bool {
  for (let mode: i32 = Sweep.FirstIdle; mode <= (mayLose ? Sweep.LeastUsed : Sweep.FirstIdle); mode++) {
    let other: i32 = shard;
    do {
      if (sweep(other, SEARCH_RECORDS, mode)) return true;
      if (anywhere) other = other + Shard.Bytes < shardsEnd() ? other + Shard.Bytes : Header.Shards;
    } while (other !== shard);
  }
  return false;
}

function addSlab(shard: i32): void {
  const slab: i32 = allocate(shard, Slab.Order, true);
  if (!slab) return;
  clearBytes(slab, Slab.Bytes);
  const last: i32 = slab + Slab.Bytes - Client.Bytes;
  for (let record: i32 = slab + Slab.FirstRecord; record < last; record += Client.Bytes) {
    putI32(record + Client.Next, record + Client.Bytes);
  }
  putI32(last + Client.Next, getI32(shard + Shard.FreeRecord));
  // Atomic, so that the cleared slab is visible before any record of it is.
  putAtomic(slab + Slab.Next, getI32(shard + Shard.FirstSlab));
  setI32(shard + Shard.FirstSlab, slab);
  setI32(shard + Shard.FreeRecord, slab + Slab.FirstRecord);
  addI32(shard + Shard.Places, Slab.Records);
  // Readers without a lock may soon point here, so a rollback must not take the slab back.
  checkpoint();
}

/** Sees that the shard has a free record. It grows when under a quarter of those it looks at are idle. */
export function stockRecords(shard: i32): bool {
  if (!getI32(shard + Shard.FreeRecord) && sweep(shard, 2 * Slab.Records, Sweep.Gentle) < Slab.Records >> 1) {
    addSlab(shard);
  }
  return getI32(shard + Shard.FreeRecord) !== 0;
}
