// The token bucket, kept as debt: what has been taken and not yet refilled. Zero is a full bucket.
//
// A rate of 100/60 a second is 5/3 of an amount (10⁻⁶ unit) a microsecond. Counting debt in ticks of
// 1/3 amount makes that 5 ticks a microsecond: whole numbers, no division, and nothing lost to
// rounding. Where ticks would pass 2⁵³, a wide bucket counts whole amounts and carries the remainder.
import { larger, mulDiv, smaller } from "./arithmetic";
import { setF64 } from "./journal";
import { Bucket, BucketCell, Kind, Limit, LONG_AGO, MAX_EXACT, Slot } from "./layout";
import { getF64, getI32, SLOT } from "./machine";

/** @inline */
function isWide(limit: i32): bool {
  return getI32(limit + Limit.Kind) === Kind.WideBucket;
}

/** Refill time that a linear ramp has yet to forgo, with `leftUs` of it to run. */
function forgoneUs(limit: i32, leftUs: f64): f64 {
  if (leftUs <= 0) return 0;
  const areaUs: f64 = mulDiv(leftUs, leftUs, 0, 2 * getF64(limit + Bucket.WarmUpUs));
  return mulDiv(areaUs, getF64(limit + Bucket.Slowdown), 0, 1e6);
}

/** The time at full rate that refills as much as `elapsedUs` does while warming up. */
function refillUs(limit: i32, cell: i32, elapsedUs: f64): f64 {
  const leftUs: f64 = getF64(limit + Bucket.WarmUpUs) - getF64(cell + BucketCell.WarmthUs);
  return elapsedUs - forgoneUs(limit, leftUs) + forgoneUs(limit, leftUs - elapsedUs);
}

/** Leaves the new carry in `Slot.Remainder`. */
function wideRefill(limit: i32, cell: i32, elapsedUs: f64): f64 {
  return mulDiv(
    refillUs(limit, cell, elapsedUs),
    getF64(limit + Bucket.Refill),
    getF64(cell + BucketCell.Carry),
    getF64(limit + Bucket.Divisor),
  );
}

function wideUsToRefill(limit: i32, cell: i32, ticks: f64): f64 {
  const refill: f64 = getF64(limit + Bucket.Refill);
  if (refill === 0) return Infinity;
  const divisor: f64 = getF64(limit + Bucket.Divisor);
  const warmUs: f64 = mulDiv(
    ticks - 1,
    divisor,
    divisor - getF64(cell + BucketCell.Carry) + refill - 1,
    refill,
  );
  let lowUs: f64 = warmUs;
  let highUs: f64 =
    warmUs + forgoneUs(limit, getF64(limit + Bucket.WarmUpUs) - getF64(cell + BucketCell.WarmthUs));
  while (lowUs < highUs && highUs < MAX_EXACT) {
    const middleUs: f64 = lowUs + Math.floor((highUs - lowUs) / 2);
    if (refillUs(limit, cell, middleUs) >= warmUs) highUs = middleUs;
    else lowUs = middleUs + 1;
  }
  return highUs;
}

/** @inline */
function debtAfter(limit: i32, cell: i32, elapsedUs: f64): f64 {
  // A product too large to be exact is also larger than any debt.
  const refilled: f64 = isWide(limit)
    ? wideRefill(limit, cell, elapsedUs)
    : elapsedUs * getF64(limit + Bucket.Refill);
  return larger(getF64(cell + BucketCell.Debt) - refilled, 0);
}

/** When `amount` fits, for a bucket last charged at `timeUs`. @inline */
export function bucketReadyUs(limit: i32, cell: i32, timeUs: f64, amount: f64): f64 {
  const roomTicks: f64 = (getF64(limit + Limit.Capacity) - amount) * getF64(limit + Bucket.TicksPerAmount);
  const excessTicks: f64 = getF64(cell + BucketCell.Debt) - roomTicks;
  if (excessTicks <= 0) return LONG_AGO;
  if (isWide(limit)) return timeUs + wideUsToRefill(limit, cell, excessTicks);
  return timeUs + Math.ceil(excessTicks / getF64(limit + Bucket.Refill));
}

/** A client is cold until its first charge, and again once its bucket has been full for the warm-up period. */
export function isCold(limit: i32, cell: i32, elapsedUs: f64): bool {
  if (getF64(cell + BucketCell.Debt) === 0 && getF64(cell + BucketCell.WarmthUs) === 0) return true;
  const earlierUs: f64 = elapsedUs - getF64(limit + Bucket.WarmUpUs);
  return earlierUs >= 0 && debtAfter(limit, cell, earlierUs) === 0;
}

function settleWide(limit: i32, cell: i32, elapsedUs: f64, keepsCarry: bool): void {
  const carry: f64 = keepsCarry ? getF64(SLOT + Slot.Remainder) : 0;
  const warmUpUs: f64 = getF64(limit + Bucket.WarmUpUs);
  if (warmUpUs > 0) {
    const warmthUs: f64 = smaller(getF64(cell + BucketCell.WarmthUs) + elapsedUs, warmUpUs);
    setF64(cell + BucketCell.WarmthUs, isCold(limit, cell, elapsedUs) ? 0 : warmthUs);
  }
  setF64(cell + BucketCell.Carry, carry);
}

/** @inline */
export function chargeBucket(limit: i32, cell: i32, elapsedUs: f64, amount: f64): void {
  // The margin: a message may arrive that much later, and the receiver's refill starts only then.
  const floorTicks: f64 = amount > 0 ? getF64(limit + Bucket.MarginTicks) : 0;
  const debt: f64 = debtAfter(limit, cell, elapsedUs);
  if (isWide(limit)) settleWide(limit, cell, elapsedUs, debt > floorTicks);
  const charged: f64 = larger(debt, floorTicks) + amount * getF64(limit + Bucket.TicksPerAmount);
  setF64(cell + BucketCell.Debt, smaller(charged, MAX_EXACT));
}

/** @inline */
export function bucketUsed(limit: i32, cell: i32, elapsedUs: f64): f64 {
  return Math.ceil(debtAfter(limit, cell, elapsedUs) / getF64(limit + Bucket.TicksPerAmount));
}

export function refundBucket(limit: i32, cell: i32, amount: f64): void {
  const debt: f64 = getF64(cell + BucketCell.Debt) - amount * getF64(limit + Bucket.TicksPerAmount);
  setF64(cell + BucketCell.Debt, larger(debt, 0));
  if (debt <= 0 && isWide(limit)) setF64(cell + BucketCell.Carry, 0);
}

/** At full rate, how long `amount` takes to refill. An estimate. */
export function bucketUsFor(limit: i32, amount: f64): f64 {
  const ticks: f64 = amount * getF64(limit + Bucket.TicksPerAmount);
  return Math.floor((ticks * getF64(limit + Bucket.Divisor)) / getF64(limit + Bucket.Refill));
}
