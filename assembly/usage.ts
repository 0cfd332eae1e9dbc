// Questions about a client that change nothing.
import { larger, nowUs, smaller, toAmount } from "./arithmetic";
import { bucketUsed, bucketUsFor, isCold } from "./bucket";
import { cellOf, isBucket, limitReadyUs, startUs } from "./decide";
import { Bucket, Client, Extra, Limit, Policy, Slot, Window } from "./layout";
import { getF64, getI32, putF64, putI32, SLOT } from "./machine";
import { cellsOf, extraOf, limitsEnd, policyOf } from "./record";
import { nextExpiryUs, windowEmptyUs, windowUsed } from "./window";

function readyUs(record: i32, limit: i32, amount: f64): f64 {
  return limitReadyUs(limit, cellOf(cellsOf(record), limit), getF64(record + Client.TimeUs), amount);
}

function wholeUs(record: i32, limit: i32): f64 {
  if (isBucket(limit)) return readyUs(record, limit, getF64(limit + Limit.Capacity));
  return windowEmptyUs(limit, cellOf(cellsOf(record), limit), getF64(record + Client.TimeUs));
}

export function usedAmount(record: i32, limit: i32): f64 {
  const cell: i32 = cellOf(cellsOf(record), limit);
  const timeUs: f64 = getF64(record + Client.TimeUs);
  const atUs: f64 = startUs(record);
  return isBucket(limit) ? bucketUsed(limit, cell, atUs - timeUs) : windowUsed(limit, cell, timeUs, atUs);
}

/** The end of any pause or pending reservation; now if there is neither. */
export function resumeUs(record: i32): f64 {
  const extra: i32 = extraOf(record);
  return extra ? larger(startUs(record), getF64(extra + Extra.PausedUntilUs)) : nowUs();
}

/** Whether the client equals a new one. */
export function isIdle(record: i32): bool {
  if (resumeUs(record) > nowUs()) return false;
  const policy: i32 = policyOf(record);
  const elapsedUs: f64 = nowUs() - getF64(record + Client.TimeUs);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    if (wholeUs(record, limit) > nowUs()) return false;
    const warms: bool = isBucket(limit) && getF64(limit + Bucket.WarmUpUs) > 0;
    if (warms && !isCold(limit, cellOf(cellsOf(record), limit), elapsedUs)) return false;
  }
  return true;
}

/** Fills in the slot's results, and returns the largest share of any limit that is in use. */
export function describe(record: i32): f64 {
  const policy: i32 = policyOf(record);
  let latestUs: f64 = resumeUs(record);
  const blocked: bool = latestUs > nowUs();
  let least: f64 = Infinity;
  let tightest: i32 = 0;
  let largestShare: f64 = 0;
  let usage: i32 = SLOT + Slot.Usage;
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const capacity: f64 = getF64(limit + Limit.Capacity);
    const used: f64 = usedAmount(record, limit);
    const limitWholeUs: f64 = larger(wholeUs(record, limit), nowUs());
    putF64(usage, used);
    putF64(usage + 8, limitWholeUs);
    usage += 16;
    latestUs = larger(latestUs, limitWholeUs);
    largestShare = larger(largestShare, used / larger(capacity, 1));
    if (capacity - used < least) {
      least = capacity - used;
      tightest = limit;
    }
    if (capacity < getF64(SLOT + Slot.Amount) && !getI32(SLOT + Slot.Blamed))
      putI32(SLOT + Slot.Blamed, limit);
  }
  if (!getI32(SLOT + Slot.Blamed)) putI32(SLOT + Slot.Blamed, tightest);
  putI32(SLOT + Slot.Policy, policy);
  putF64(SLOT + Slot.Remaining, blocked ? 0 : larger(least, 0));
  putF64(SLOT + Slot.WholeUs, latestUs);
  return blocked ? Infinity : largestShare;
}

/** No earlier than this can `Slot.Cost` be granted, after small costs that add up to `Slot.Argument`. */
export function forecastUs(record: i32): f64 {
  const policy: i32 = policyOf(record);
  const amount: f64 = toAmount(
    getF64(SLOT + Slot.Cost) + getF64(SLOT + Slot.Argument),
    getF64(policy + Policy.Scale),
  );
  const fromUs: f64 = resumeUs(record);
  let latestUs: f64 = larger(fromUs, nowUs() + 1);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const capacity: f64 = getF64(limit + Limit.Capacity);
    const laterWindows: f64 = isBucket(limit) ? 0 : larger(Math.ceil(amount / capacity) - 1, 0);
    const firstAmount: f64 = smaller(amount - laterWindows * capacity, capacity);
    let atUs: f64 = larger(readyUs(record, limit, firstAmount), fromUs);
    if (laterWindows > 0) {
      atUs =
        nextExpiryUs(limit, wholeUs(record, limit), atUs) +
        (laterWindows - 1) * getF64(limit + Window.SpanUs);
    } else if (amount > capacity) {
      atUs += bucketUsFor(limit, amount - capacity);
    }
    latestUs = larger(latestUs, atUs);
  }
  return latestUs;
}
