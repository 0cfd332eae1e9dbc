// Questions about a client, which change no later decision.
import { larger, nowUs, smaller, toAmount } from "./arithmetic";
import { bucketReadyUs, bucketUsed, bucketUsFor, isCold } from "./bucket";
import { cellOf, isBucket, limitReadyUs, startUs } from "./decide";
import { Bucket, Client, Extra, Limit, Policy, Slot, Window } from "./layout";
import { getF64, getI32, putF64, putI32, SHARED, SLOT } from "./machine";
import { cellsOf, extraOf, limitsEnd, policyOf, seenUs } from "./record";
import { nextExpiryUs, windowEmptyUs, windowUsed } from "./window";

/** The end of any pause or pending reservation; now if there is neither. @inline */
export function resumeUs(record: i32): f64 {
  const extra: i32 = extraOf(record);
  return extra ? larger(startUs(record), getF64(extra + Extra.PausedUntilUs)) : nowUs();
}

/** Whether the client equals a new one. */
export function isIdle(record: i32): bool {
  if (resumeUs(record) > nowUs()) return false;
  const policy: i32 = policyOf(record);
  const timeUs: f64 = getF64(record + Client.TimeUs);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const cell: i32 = cellOf(cellsOf(record), limit);
    if (isBucket(limit)) {
      if (bucketUsed(limit, cell, nowUs() - timeUs) > 0) return false;
      if (getF64(limit + Bucket.WarmUpUs) > 0 && !isCold(limit, cell, nowUs() - timeUs)) return false;
    } else if (windowEmptyUs(limit, cell, timeUs) > nowUs()) {
      return false;
    }
  }
  return true;
}

/** What `describe` found that `limit`, of the same record, has used. */
export function usedAmount(record: i32, limit: i32): f64 {
  return getF64(SLOT + Slot.Usage + ((limit - policyOf(record) - Policy.Limits) >> 2));
}

/** The largest share of any limit that is in use. */
export function usedShare(record: i32): f64 {
  if (resumeUs(record) > nowUs()) return Infinity;
  describe(record);
  const policy: i32 = policyOf(record);
  let share: f64 = 0;
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    share = larger(share, usedAmount(record, limit) / (getF64(limit + Limit.Capacity) + 1));
  }
  return share;
}

/** Fills in the slot's results. */
export function describe(record: i32): void {
  const policy: i32 = policyOf(record);
  const cells: i32 = cellsOf(record);
  const timeUs: f64 = getF64(record + Client.TimeUs);
  const atUs: f64 = larger(timeUs, nowUs());
  // A thread with an older reading, or a cancelled grant, could still need what has expired by then.
  const drops: bool = atUs === (SHARED ? seenUs(record) : nowUs());
  let latestUs: f64 = resumeUs(record);
  const blocked: bool = latestUs > nowUs();
  let least: f64 = Infinity;
  let tightest: i32 = 0;
  let blamed: i32 = getI32(SLOT + Slot.Blamed);
  let usage: i32 = SLOT + Slot.Usage;
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const cell: i32 = cellOf(cells, limit);
    const capacity: f64 = getF64(limit + Limit.Capacity);
    let used: f64 = 0;
    let wholeUs: f64 = 0;
    if (isBucket(limit)) {
      used = bucketUsed(limit, cell, atUs - timeUs);
      wholeUs = bucketReadyUs(limit, cell, timeUs, capacity);
    } else {
      used = windowUsed(limit, cell, timeUs, atUs, drops);
      wholeUs = windowEmptyUs(limit, cell, timeUs);
    }
    putF64(usage, used);
    putF64(usage + 8, larger(wholeUs, nowUs()));
    usage += 16;
    latestUs = larger(latestUs, wholeUs);
    if (capacity - used < least) {
      least = capacity - used;
      tightest = limit;
    }
    if (capacity < getF64(SLOT + Slot.Amount)) blamed = blamed ? blamed : limit;
  }
  putI32(SLOT + Slot.Blamed, blamed ? blamed : tightest);
  putI32(SLOT + Slot.Policy, policy);
  putF64(SLOT + Slot.PolicyId, getF64(policy + Policy.Id));
  putF64(SLOT + Slot.Remaining, blocked ? 0 : larger(least, 0));
  putF64(SLOT + Slot.WholeUs, latestUs);
}

/** No earlier than this can `Slot.Cost` be granted, after small costs that add up to `Slot.Argument`. */
export function forecastUs(record: i32): f64 {
  const policy: i32 = policyOf(record);
  const amount: f64 = toAmount(
    getF64(SLOT + Slot.Cost) + getF64(SLOT + Slot.Argument),
    getF64(policy + Policy.Scale),
  );
  const timeUs: f64 = getF64(record + Client.TimeUs);
  const fromUs: f64 = resumeUs(record);
  let latestUs: f64 = larger(fromUs, nowUs() + 1);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const capacity: f64 = getF64(limit + Limit.Capacity);
    const cell: i32 = cellOf(cellsOf(record), limit);
    const laterWindows: f64 = isBucket(limit) ? 0 : larger(Math.ceil(amount / capacity) - 1, 0);
    const firstAmount: f64 = smaller(amount - laterWindows * capacity, capacity);
    let atUs: f64 = larger(limitReadyUs(limit, cell, timeUs, firstAmount), fromUs);
    if (laterWindows > 0) {
      atUs =
        nextExpiryUs(limit, windowEmptyUs(limit, cell, timeUs), atUs) +
        (laterWindows - 1) * getF64(limit + Window.SpanUs);
    } else if (amount > capacity) {
      atUs += bucketUsFor(limit, amount - capacity);
    }
    latestUs = larger(latestUs, atUs);
  }
  return latestUs;
}
