// Every call but the plain `allow`, on a record that is locked and current.
import { larger, nowUs, smaller } from "./arithmetic";
import { refundBucket } from "./bucket";
import { chosenPolicy, createRecord, isBlank, makeRoom, occupy } from "./clients";
import { cellOf, chargeAt, decide, isBucket, startUs } from "./decide";
import { remove } from "./eviction";
import { setF64 } from "./journal";
import { shardOf } from "./key";
import {
  Client,
  Extra,
  ExtraFlag,
  Header,
  Limit,
  MAX_EXACT,
  Operation,
  Outcome,
  Policy,
  Slot,
} from "./layout";
import { lock } from "./lock";
import { getF64, getI32, putF64, putI32, SLOT, toI32 } from "./machine";
import { rebuild } from "./migrate";
import {
  cellsOf,
  ensureExtra,
  extraOf,
  hasExtraFlag,
  limitsEnd,
  noteChange,
  policyOf,
  setExtraFlag,
} from "./record";
import { cancel, reserve } from "./reservation";
import { checkpoint } from "./transaction";
import { describe, forecastUs, usedAmount } from "./usage";
import { readyWindow, refundWindow } from "./window";

/** Comes before dropping expired entries: a thread with an older reading would still have counted them. */
function markSeen(record: i32): void {
  if (extraOf(record)) setF64(extraOf(record) + Extra.SeenUs, nowUs());
  else chargeAt(record, nowUs(), 0, 0);
}

function refund(record: i32, amount: f64, chargedUs: f64): void {
  markSeen(record);
  const policy: i32 = policyOf(record);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    const cell: i32 = cellOf(cellsOf(record), limit);
    if (!isBucket(limit)) refundWindow(record, limit, cell, amount, chargedUs, false);
    // With grants pending the debt is a future one, which the refunded charge may no longer be part of.
    else if (startUs(record) === nowUs()) refundBucket(limit, cell, amount);
  }
  if (extraOf(record)) noteChange(extraOf(record));
}

function hold(record: i32): void {
  lock(record + Client.Meta);
  markSeen(record);
  const policy: i32 = policyOf(record);
  for (let limit: i32 = policy + Policy.Limits; limit < limitsEnd(policy); limit += Limit.Bytes) {
    if (!isBucket(limit)) readyWindow(record, limit, cellOf(cellsOf(record), limit));
  }
  checkpoint();
}

function pause(record: i32, untilUs: f64): bool {
  if (!ensureExtra(record, Client.CellBytes)) return false;
  const pausedUntil: i32 = extraOf(record) + Extra.PausedUntilUs;
  setF64(pausedUntil, larger(getF64(pausedUntil), untilUs));
  return true;
}

/** Gives the client the chosen policy, for good if `pins`. */
export function assign(record: i32, choice: i32, pins: bool): bool {
  if (isBlank(record)) {
    if (!pins) return true;
    record = createRecord(false);
    if (!record) return false;
    if (!ensureExtra(record, Client.CellBytes)) {
      remove(shardOf(record), record, false);
      return false;
    }
    setExtraFlag(record, ExtraFlag.Pinned | ExtraFlag.Vacant, true);
    return true;
  }
  const shard: i32 = shardOf(record);
  if (!ensureExtra(record, Client.CellBytes) || !rebuild(record, chosenPolicy(shard, choice), true))
    return false;
  setExtraFlag(record, ExtraFlag.Pinned, pins);
  if (!pins && hasExtraFlag(record, ExtraFlag.Vacant)) remove(shard, record, false);
  return true;
}

/** Whether the operation, with the outcome that `decide` gave, has something to record. */
function writes(record: i32, operation: i32, outcome: i32): bool {
  const argument: f64 = getF64(SLOT + Slot.Argument);
  if (operation === Operation.Pause) return argument > nowUs();
  if (getF64(SLOT + Slot.Amount) === 0) return false;
  if (operation === Operation.Reserve) {
    const grantUs: f64 = getF64(SLOT + Slot.GrantUs);
    return grantUs - nowUs() <= argument && grantUs <= MAX_EXACT;
  }
  if (operation === Operation.Refund) return !hasExtraFlag(record, ExtraFlag.Vacant);
  return operation >= Operation.Charge || (operation !== Operation.Peek && outcome === Outcome.Allowed);
}

function write(record: i32, operation: i32): bool {
  const argument: f64 = getF64(SLOT + Slot.Argument);
  let amount: f64 = getF64(SLOT + Slot.Amount);
  let only: i32 = 0;
  switch (operation) {
    case Operation.Reserve:
      return reserve(record);
    case Operation.Pause:
      return pause(record, argument);
    case Operation.Hold:
      hold(record);
      return true;
    case Operation.Refund:
      refund(record, amount, argument);
      return true;
    case Operation.Take: {
      describe(record);
      const count: f64 = smaller(argument, Math.floor(getF64(SLOT + Slot.Remaining) / amount));
      putF64(SLOT + Slot.Argument, count);
      amount *= count;
      break;
    }
    case Operation.Adopt:
      only = policyOf(record) + toI32(argument);
      describe(record);
      amount -= usedAmount(record, only);
      break;
  }
  if (amount > 0) chargeAt(record, startUs(record), smaller(amount, MAX_EXACT), only);
  return true;
}

/** Returns an `Outcome`, or for `Cancel` a `Cancellation`. Leaves the record, now perhaps new, in the slot. */
export function operate(record: i32, operation: i32): i32 {
  putI32(SLOT + Slot.Record, record);
  if (operation === Operation.Cancel) return cancel(record);
  if (operation === Operation.Reset) {
    if (!isBlank(record)) remove(shardOf(record), record, !hasExtraFlag(record, ExtraFlag.Vacant));
    return Outcome.Allowed;
  }
  const outcome: i32 = decide(record);
  if (operation === Operation.Forecast) {
    if (outcome !== Outcome.Cost)
      putF64(SLOT + Slot.GrantUs, larger(forecastUs(record), getF64(SLOT + Slot.GrantUs)));
    return outcome;
  }
  const vacant: bool = hasExtraFlag(record, ExtraFlag.Vacant);
  if (writes(record, operation, outcome)) {
    if (!vacant) return write(record, operation) ? Outcome.Allowed : Outcome.Capacity;
    const client: i32 = occupy(record);
    if (client) return operate(client, operation);
  } else if (!vacant || outcome !== Outcome.Allowed || operation !== Operation.Peek) {
    return outcome;
  } else if (getF64(SLOT + Slot.Amount) === 0 || getI32(Header.EvictsLeastUsed) || makeRoom(record, false)) {
    // Making room has used the slot.
    return decide(record);
  }
  decide(record);
  return Outcome.Capacity;
}
