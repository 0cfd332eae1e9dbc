// Carries a client's use over to another policy. docs/shaping.md states the rules.
import { larger, nowUs, rescale, smaller } from "./arithmetic";
import { cellOf, chargeAt, isBucket, startUs } from "./decide";
import { appendDeferred } from "./deferred";
import { setF64 } from "./journal";
import { sameWords, shardOf } from "./key";
import { Bucket, BucketCell, Client, Extra, Limit, MAX_EXACT, Policy, Shard, Slot, Window } from "./layout";
import { lockIfShared } from "./lock";
import { clearBytes, getF64, getI32, putF64, putI32, SHARED, SLOT } from "./machine";
import { releasePolicy, retainPolicy } from "./policies";
import { cellsOf, ensureExtra, extraOf, limitsEnd, newId, policyOf, seenUs, setPolicyOf } from "./record";
import { amountOfFirst, append, countExpired, entryAt, heldAmount, newRing, Ring, releaseRing } from "./ring";
import { checkpoint } from "./transaction";
import { describe, isIdle, usedAmount } from "./usage";
import { expiryUs, noteMerge, ringIn, setRing } from "./window";

/**
 * The old limit that `target` inherits from. A window takes the shortest window at least as long as
 * itself, or else the longest; the nth bucket takes the nth bucket, or else the last. With none of its
 * own kind, it takes the first limit.
 */
function sourceFor(from: i32, to: i32, target: i32): i32 {
  let rank: i32 = 0;
  for (let limit: i32 = to + Policy.Limits; limit < target; limit += Limit.Bytes) if (isBucket(limit)) rank++;
  const spanUs: f64 = getF64(target + Window.SpanUs);
  let best: i32 = from + Policy.Limits;
  let bestDistance: f64 = Infinity;
  for (let limit: i32 = best; limit < limitsEnd(from); limit += Limit.Bytes) {
    if (isBucket(limit) !== isBucket(target)) continue;
    if (isBucket(limit)) {
      if (rank-- >= 0) best = limit;
    } else {
      const longerByUs: f64 = getF64(limit + Window.SpanUs) - spanUs;
      const distance: f64 = longerByUs >= 0 ? longerByUs : MAX_EXACT - longerByUs;
      if (distance < bestDistance) {
        bestDistance = distance;
        best = limit;
      }
    }
  }
  return best;
}

function inheritBucket(source: i32, sourceCell: i32, target: i32, cell: i32, used: f64): void {
  const kept: f64 = isBucket(source) ? used : smaller(used, getF64(target + Limit.Capacity));
  putF64(cell + BucketCell.Debt, smaller(kept * getF64(target + Bucket.TicksPerAmount), MAX_EXACT));
  const warmUpUs: f64 = getF64(target + Bucket.WarmUpUs);
  if (warmUpUs > 0) {
    const warming: bool = isBucket(source) && getF64(source + Bucket.WarmUpUs) > 0;
    const warmthUs: f64 = warming ? getF64(sourceCell + BucketCell.WarmthUs) : warmUpUs;
    const warm: bool = warming && warmthUs === getF64(source + Bucket.WarmUpUs);
    putF64(cell + BucketCell.WarmthUs, warm ? warmUpUs : smaller(warmthUs, warmUpUs));
  }
}

function sameTiming(source: i32, target: i32): bool {
  return (
    getI32(source + Limit.Kind) === getI32(target + Limit.Kind) &&
    sameWords(source + Window.LeadUs, target + Window.LeadUs, Limit.Bytes - Window.LeadUs)
  );
}

/** A new ring of the live entries, each re-dated from the latest time it can have been charged. */
function redate(record: i32, source: i32, ring: i32, target: i32, toScale: f64): i32 {
  const fromScale: f64 = getF64(policyOf(record) + Policy.Scale);
  const first: i32 = countExpired(ring, nowUs());
  const count: i32 = getI32(ring + Ring.Count);
  const copy: i32 = newRing(shardOf(record), count - first);
  if (!copy) return 0;
  const journalBytes: i32 = getI32(SLOT + Slot.JournalBytes);
  const keepsExpiries: bool = sameTiming(source, target);
  for (let index: i32 = first; index < count; index++) {
    let untilUs: f64 = getF64(entryAt(ring, index));
    const latestUs: f64 = untilUs - getF64(source + Window.ShortestLifeUs);
    if (!keepsExpiries) untilUs = expiryUs(target, smaller(latestUs, getF64(record + Client.TimeUs)));
    // What is left after each expiry rounds up, so a coarser scale never shows too little.
    const amount: f64 =
      rescale(heldAmount(ring) - amountOfFirst(ring, index), fromScale, toScale) -
      rescale(heldAmount(ring) - amountOfFirst(ring, index + 1), fromScale, toScale);
    if (amount > 0 || keepsExpiries) append(copy, untilUs, amount, untilUs === getF64(copy + Ring.NewestUs));
    // The copy is new, so a rollback needs none of this, and a long one would not fit the journal.
    putI32(SLOT + Slot.JournalBytes, journalBytes);
  }
  return copy;
}

/** Frees the client's rings, except those at the cell offsets whose bits are set in `keptCells`. */
export function releaseRings(record: i32, keptCells: i32): void {
  const policy: i32 = policyOf(record);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const ring: i32 = isBucket(limit) ? 0 : ringIn(cellOf(cellsOf(record), limit));
    if (ring && !(keptCells & cellBit(limit))) releaseRing(shardOf(record), ring);
  }
}

function cellBit(limit: i32): i32 {
  return 1 << (getI32(limit + Limit.Cell) >> 3);
}

/** Builds the state under `to` in `Slot.NewCells`, and returns the bits of the cells whose rings it took. */
function inherit(record: i32, to: i32): i32 {
  const from: i32 = policyOf(record);
  const fromScale: f64 = getF64(from + Policy.Scale);
  const toScale: f64 = getF64(to + Policy.Scale);
  let takenCells: i32 = 0;
  for (let target: i32 = to + Policy.Limits; target < limitsEnd(to); target += Limit.Bytes) {
    const source: i32 = sourceFor(from, to, target);
    const sourceCell: i32 = cellOf(cellsOf(record), source);
    const cell: i32 = cellOf(SLOT + Slot.NewCells, target);
    const used: f64 = rescale(usedAmount(record, source), fromScale, toScale);
    const ring: i32 = isBucket(source) ? 0 : ringIn(sourceCell);
    if (isBucket(target)) {
      inheritBucket(source, sourceCell, target, cell, used);
    } else if (!ring) {
      putF64(cell, used);
    } else if (fromScale === toScale && !(takenCells & cellBit(source)) && sameTiming(source, target)) {
      takenCells |= cellBit(source);
      setRing(cell, ring);
    } else {
      const copy: i32 = redate(record, source, ring, target, toScale);
      if (copy) {
        setRing(cell, copy);
      } else {
        putF64(cell, rescale(heldAmount(ring), fromScale, toScale));
        noteMerge(record, expiryUs(target, startUs(record)));
      }
    }
  }
  return takenCells;
}

/** Puts the client under `policy` as of now, with its use or afresh. False at the memory cap. */
export function rebuild(record: i32, policy: i32, keepsUse: bool): bool {
  const shard: i32 = shardOf(record);
  const cellBytes: i32 = getI32(policy + Policy.CellBytes);
  if (cellBytes > Client.CellBytes && !ensureExtra(record, cellBytes)) return false;
  const to: i32 = retainPolicy(shard, policy, false);
  if (!to) return false;
  const from: i32 = policyOf(record);
  clearBytes(SLOT + Slot.NewCells, cellBytes);
  let takenCells: i32 = 0;
  if (keepsUse && !isIdle(record)) {
    chargeAt(record, startUs(record), 0, 0);
    describe(record);
    takenCells = inherit(record, to);
  } else {
    setF64(record + Client.TimeUs, nowUs());
  }
  releaseRings(record, takenCells);
  for (let offset: i32 = 0; offset < cellBytes; offset += 8) {
    setF64(cellsOf(record) + offset, getF64(SLOT + Slot.NewCells + offset));
  }
  const extra: i32 = extraOf(record);
  if (extra) {
    setF64(extra + Extra.SeenUs, nowUs());
    setF64(extra + Extra.Generation, newId());
  }
  setPolicyOf(record, to);
  releasePolicy(shard, from);
  return true;
}

/** Applies each policy change that the client has missed, as of the time it was made. */
export function catchUp(record: i32): bool {
  // Another thread's change counts only once it has committed.
  lockIfShared(shardOf(record) + Shard.Lock);
  const actualNowUs: f64 = nowUs();
  let done: bool = true;
  while (done && getI32(policyOf(record) + Policy.Successor)) {
    const policy: i32 = policyOf(record);
    const changedUs: f64 = larger(getF64(policy + Policy.ReplacedUs), seenUs(record));
    setF64(SLOT + Slot.NowUs, changedUs);
    done = rebuild(record, getI32(policy + Policy.Successor), true);
    putF64(SLOT + Slot.NowUs, SHARED ? larger(actualNowUs, changedUs) : actualNowUs);
    checkpoint();
  }
  return done;
}

/** Readies a locked record for a decision: its rings and policy are current, and now is not behind it. */
export function refresh(record: i32): bool {
  appendDeferred();
  if (SHARED) putF64(SLOT + Slot.NowUs, larger(nowUs(), seenUs(record)));
  return !getI32(policyOf(record) + Policy.Successor) || catchUp(record);
}
