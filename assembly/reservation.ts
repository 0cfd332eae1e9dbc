// A reservation is a charge at a future grant time, and a receipt that the wrapper keeps for `cancel`.
import { nowUs } from "./arithmetic";
import { refundBucket } from "./bucket";
import { cellOf, chargeAt, isBucket } from "./decide";
import { setF64, setI32 } from "./journal";
import {
  BucketCell,
  Cancellation,
  Client,
  Extra,
  Kind,
  Limit,
  LONGEST_WALK,
  MAX_EXACT,
  Policy,
  Receipt,
  Returned,
  Slot,
} from "./layout";
import { getF64, getI32, putF64, SLOT, toI32 } from "./machine";
import { cellsOf, ensureExtra, extraOf, limitsEnd, policyOf } from "./record";
import { heldAmount } from "./ring";
import { refundWindow, ringIn, spill, windowEmptyUs, windowUsed } from "./window";

/** Copies the buckets' cells to the receipt, or back, and returns how many there are. */
function exchangeBuckets(record: i32, restores: bool, onlyLower: bool): i32 {
  const policy: i32 = policyOf(record);
  const first: i32 = SLOT + Slot.Receipt + Receipt.Saved;
  let saved: i32 = first;
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    if (!isBucket(limit)) continue;
    let cell: i32 = cellOf(cellsOf(record), limit);
    const end: i32 = cell + (getI32(limit + Limit.Kind) === Kind.WideBucket ? BucketCell.WideBytes : 8);
    const keeps: bool = onlyLower && getF64(saved) > getF64(cell);
    for (; cell < end; cell += 8, saved += 8) {
      if (!restores) putF64(saved, getF64(cell));
      else if (!keeps) setF64(cell, getF64(saved));
    }
  }
  return (saved - first) >> 3;
}

function backlogFits(record: i32, amount: f64): bool {
  const policy: i32 = policyOf(record);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const cell: i32 = cellOf(cellsOf(record), limit);
    if (isBucket(limit) || !ringIn(cell) || heldAmount(ringIn(cell)) + amount <= MAX_EXACT) continue;
    if (windowUsed(limit, cell, 0, nowUs(), false) + amount > MAX_EXACT) return false;
  }
  return true;
}

/** Charges what `decide` found. False if memory, or the range of a running total, does not allow. */
export function reserve(record: i32): bool {
  const grantUs: f64 = getF64(SLOT + Slot.GrantUs);
  const amount: f64 = getF64(SLOT + Slot.Amount);
  if (grantUs > nowUs() && !backlogFits(record, amount)) return false;
  if (!ensureExtra(record, Client.CellBytes)) return false;
  const receipt: i32 = SLOT + Slot.Receipt;
  const extra: i32 = extraOf(record);
  putF64(receipt + Receipt.GrantUs, grantUs);
  putF64(receipt + Receipt.Amount, amount);
  putF64(receipt + Receipt.Returned, 0);
  putF64(receipt + Receipt.PreviousUs, getF64(record + Client.TimeUs));
  putF64(receipt + Receipt.SavedCount, exchangeBuckets(record, false, false));
  chargeAt(record, grantUs, amount, 0);
  putF64(receipt + Receipt.Generation, getF64(extra + Extra.Generation));
  putF64(receipt + Receipt.Serial, getI32(extra + Extra.Serial));
  return true;
}

/**
 * Windows take a charge back exactly, wherever it lies. A bucket can only while no later grant has been
 * planned on top; and the client's time goes back only when the receipt is the latest change.
 */
export function cancel(record: i32): i32 {
  const receipt: i32 = SLOT + Slot.Receipt;
  const extra: i32 = extraOf(record);
  const grantUs: f64 = getF64(receipt + Receipt.GrantUs);
  if (
    !extra ||
    getF64(extra + Extra.Generation) !== getF64(receipt + Receipt.Generation) ||
    nowUs() > grantUs
  ) {
    return Cancellation.Expired;
  }
  setF64(extra + Extra.SeenUs, nowUs());
  const amount: f64 = getF64(receipt + Receipt.Amount);
  const timeUs: f64 = getF64(record + Client.TimeUs);
  const laterChanges: i32 = (getI32(extra + Extra.Serial) - toI32(getF64(receipt + Receipt.Serial))) | 0;
  const returned: i32 = toI32(getF64(receipt + Receipt.Returned));
  let returning: i32 = timeUs === grantUs ? Returned.Windows | Returned.Buckets : 0;
  if (laterChanges < LONGEST_WALK) returning |= Returned.Windows;
  returning &= ~returned;
  setF64(receipt + Receipt.Returned, returned | returning);

  const policy: i32 = policyOf(record);
  let canRewind: bool = laterChanges === 0;
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const cell: i32 = cellOf(cellsOf(record), limit);
    if (isBucket(limit)) {
      if (returning & Returned.Buckets) refundBucket(limit, cell, amount);
    } else if (spill(record, limit, cell)) {
      if (returning & Returned.Windows) refundWindow(record, limit, cell, amount, grantUs, true);
    } else if (windowEmptyUs(limit, cell, timeUs) > nowUs()) {
      // Out of memory: an inline amount would move back in time with the client.
      canRewind = false;
    }
  }
  if (!canRewind) return Cancellation.Buried;
  // A saved debt may include an earlier grant of the same instant that has been given back since.
  exchangeBuckets(record, true, getF64(receipt + Receipt.PreviousUs) === grantUs);
  setF64(record + Client.TimeUs, getF64(receipt + Receipt.PreviousUs));
  setI32(extra + Extra.Serial, (getI32(extra + Extra.Serial) - 1) | 0);
  return Cancellation.Undone;
}
