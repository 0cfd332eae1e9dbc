// The one decision routine. Allowing, reserving and waiting differ only in the delay they accept.
import { larger, nowUs, toAmount } from "./arithmetic";
import { bucketReadyUs, chargeBucket } from "./bucket";
import { setF64 } from "./journal";
import { Client, Extra, Header, Kind, Limit, Meta, Outcome, Policy, Slot } from "./layout";
import { getF64, getI32, putF64, putI32, SLOT } from "./machine";
import { cellsOf, extraOf, limitsEnd, noteChange, policyOf } from "./record";
import { chargeWindow, windowReadyUs } from "./window";

/** @inline */
export function isBucket(limit: i32): bool {
  return getI32(limit + Limit.Kind) < Kind.Window;
}

/** @inline */
export function cellOf(cells: i32, limit: i32): i32 {
  return cells + getI32(limit + Limit.Cell);
}

/** @inline */
export function limitReadyUs(limit: i32, cell: i32, timeUs: f64, amount: f64): f64 {
  return isBucket(limit)
    ? bucketReadyUs(limit, cell, timeUs, amount)
    : windowReadyUs(limit, cell, timeUs, amount);
}

/**
 * Finds the earliest time at which `Slot.Cost` passes every limit, and changes no state. Leaves
 * `Slot.Amount`, `Slot.GrantUs` and `Slot.Blamed`, and returns what stands in the way of now.
 */
export function decide(record: i32): i32 {
  const policy: i32 = policyOf(record);
  const cost: f64 = getF64(SLOT + Slot.Cost);
  const scale: f64 = getF64(policy + Policy.Scale);
  const amount: f64 = cost === 1 ? scale : toAmount(cost, scale);
  let grantUs: f64 = nowUs();
  let outcome: i32 = Outcome.Allowed;
  putI32(SLOT + Slot.Blamed, 0);
  if (amount > getF64(policy + Policy.MaxAmount)) {
    grantUs = Infinity;
    outcome = Outcome.Cost;
  } else if (amount > 0) {
    const timeUs: f64 = getF64(record + Client.TimeUs);
    const extra: i32 = extraOf(record);
    if (extra) {
      const pausedUntilUs: f64 = getF64(extra + Extra.PausedUntilUs);
      const resumeUs: f64 = larger(timeUs, pausedUntilUs);
      if (resumeUs > grantUs) {
        grantUs = resumeUs;
        outcome = pausedUntilUs > nowUs() ? Outcome.Paused : Outcome.Queued;
      }
    }
    const cells: i32 = cellsOf(record);
    const end: i32 = limitsEnd(policy);
    for (let limit: i32 = policy + Policy.Limits; limit < end; limit += Limit.Bytes) {
      const readyUs: f64 = limitReadyUs(limit, cellOf(cells, limit), timeUs, amount);
      if (readyUs > grantUs) {
        grantUs = readyUs;
        outcome = isBucket(limit) ? Outcome.Rate : Outcome.Window;
        putI32(SLOT + Slot.Blamed, limit);
      }
    }
    if (getI32(record + Client.Meta) & Meta.Merged && outcome === Outcome.Window) {
      if (nowUs() < getF64(Header.MergedUntilUs)) outcome = Outcome.Capacity;
    }
  }
  putF64(SLOT + Slot.Amount, amount);
  putF64(SLOT + Slot.GrantUs, grantUs);
  return outcome;
}

/** Moves the client to `grantUs`, and charges `amount` to every limit, or only to `only`. */
export function chargeAt(record: i32, grantUs: f64, amount: f64, only: i32): void {
  const policy: i32 = policyOf(record);
  const cells: i32 = cellsOf(record);
  const end: i32 = limitsEnd(policy);
  for (let limit: i32 = policy + Policy.Limits; limit < end; limit += Limit.Bytes) {
    const share: f64 = !only || only === limit ? amount : 0;
    const cell: i32 = cellOf(cells, limit);
    if (isBucket(limit)) chargeBucket(limit, cell, grantUs - getF64(record + Client.TimeUs), share);
    else chargeWindow(record, limit, cell, grantUs, share);
  }
  setF64(record + Client.TimeUs, grantUs);
  if (extraOf(record)) noteChange(extraOf(record));
}

/** Now, or the client's latest grant if that is still to come. @inline */
export function startUs(record: i32): f64 {
  return larger(nowUs(), getF64(record + Client.TimeUs));
}
