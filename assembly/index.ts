// The module's exports. Numbers that are not small integers come and go through this thread's slot.
import { keepLoads, nowUs } from "./arithmetic";
import { blank, find, isBlank } from "./clients";
import { appendDeferred } from "./deferred";
import { clientCount, Sweep, sweep } from "./eviction";
import { hashOf, shardsEnd } from "./key";
import {
  Charging,
  Choice,
  Client,
  Header,
  LONG_AGO,
  Meta,
  Operation,
  Outcome,
  Request,
  Shard,
  Slot,
} from "./layout";
import { lock, lockIfShared, tryLock } from "./lock";
import { getF64, getI32, putByte, putF64, putI32, SHARED, SLOT } from "./machine";
import { refresh } from "./migrate";
import { assign, operate } from "./operations";
import { replaceDefault } from "./policies";
import { shortcut } from "./shortcut";
import { headFor, prefetchChains, startTable, touch } from "./table";
import { commit, rollBack } from "./transaction";
import { describe } from "./usage";

export { clientCount, commit, rollBack };

const enum Upkeep {
  Records = 16,
  /** Calls until the next step, after one that found idle clients and after one that did not. */
  SoonCalls = 4,
  LaterCalls = 512,
}

let callsUntilUpkeep: i32 = 0;
let upkeepShard: i32 = 0;

function upkeep(): void {
  upkeepShard =
    upkeepShard && upkeepShard + Shard.Bytes < shardsEnd() ? upkeepShard + Shard.Bytes : Header.Shards;
  callsUntilUpkeep = Upkeep.LaterCalls;
  if (SHARED && !tryLock(upkeepShard + Shard.Lock)) return;
  if (sweep(upkeepShard, Upkeep.Records, Sweep.Gentle)) callsUntilUpkeep = Upkeep.SoonCalls;
  if (SHARED) commit(0);
}

/** Gives eviction its share of `calls`. No lock may be held. @inline */
function keepUp(calls: i32): void {
  callsUntilUpkeep -= calls;
  if (callsUntilUpkeep < 0) upkeep();
}

/** @inline */
function takeReading(): void {
  const readingUs: f64 = Math.floor(getF64(SLOT + Slot.ReadingMs) * 1000 + 0.5);
  if (readingUs > nowUs()) putF64(SLOT + Slot.NowUs, readingUs);
  if (SHARED && getI32(Header.SharesTime)) {
    // A lost race only forgets a reading; no client's time can go back for it.
    const latestUs: f64 = getF64(Header.LatestUs);
    if (nowUs() > latestUs) putF64(Header.LatestUs, nowUs());
    else putF64(SLOT + Slot.NowUs, latestUs);
  }
}

export function tick(calls: i32): void {
  takeReading();
  keepUp(calls);
}

/** @inline */
function count(outcome: i32): void {
  const tally: i32 = SLOT + Slot.Tallies + (outcome << 3);
  putF64(tally, getF64(tally) + 1);
}

/** `allow` on a locked record, where the shortcut left it undecided. */
function admitSlowly(record: i32): i32 {
  // Often only a full batch of notes was in the way.
  if (appendDeferred()) return allowRecord(record);
  const outcome: i32 = run(record, Operation.Consume);
  if (SHARED) commit(0);
  count(outcome);
  return outcome;
}

function run(record: i32, request: i32): i32 {
  const operation: i32 = request & Request.Operation;
  putI32(SLOT + Slot.Record, record);
  const held: bool = operation === Operation.Charge && getF64(SLOT + Slot.Argument) === Charging.Held;
  let outcome: i32 = Outcome.Capacity;
  if (held || isBlank(record) || refresh(record)) {
    outcome = operate(record, operation);
  } else {
    // Left by an earlier call, under another policy.
    putI32(SLOT + Slot.Blamed, 0);
    putF64(SLOT + Slot.Amount, 0);
  }
  if (request & Request.Describes) describe(getI32(SLOT + Slot.Record));
  return outcome;
}

/** For a key that was not found. 0 if `policyFor` must be asked first. */
function standIn(choice: i32): i32 {
  return choice === Choice.NotAsked && getI32(Header.AsksForPolicy) ? 0 : blank(choice);
}

/** Locks a handle's record, and tells whether it is still the handle's. @inline */
function revisit(record: i32, epoch: i32): bool {
  if (SHARED && !tryLock(record + Client.Meta)) lock(record + Client.Meta);
  return epoch === getI32(Header.HandleEpoch);
}

/** @inline */
function isAllow(request: i32): bool {
  return (request | 1) === Operation.AllowAgain;
}

/** Any request on a key that has no record, and all but `allow` on one that has. */
function onFound(record: i32, request: i32): i32 {
  const choice: i32 = request & Request.Choice;
  const operation: i32 = request & Request.Operation;
  if (isAllow(request)) tick(0);
  if (!record) record = standIn(choice);
  if (isAllow(request)) {
    if (record) return admitSlowly(record);
    if (SHARED) commit(0);
  }
  if (!record) return Outcome.NeedsPolicy;
  if (operation < Operation.Pin) return run(record, request);
  const assigned: bool =
    (isBlank(record) || refresh(record)) && assign(record, choice, operation === Operation.Pin);
  return assigned ? Outcome.Allowed : Outcome.Capacity;
}

// Apart from `Allow`, operations leave their locks held, for the wrapper to read the results and then commit.

export function onKey(a: i32, b: i32, c: i32, d: i32, cost: f64, request: i32): i32 {
  putF64(SLOT + Slot.Cost, cost);
  const allows: bool = isAllow(request);
  if (request === Operation.Allow) keepUp(1);
  const record: i32 = find(a, b, c, d);
  if (record) {
    if (allows) return allowRecord(record);
  }
  return onFound(record, request);
}

/** For a handle's record, which is `Undecided` once the handle epoch has changed. */
export function onRecord(record: i32, epoch: i32, cost: f64, request: i32): i32 {
  putF64(SLOT + Slot.Cost, cost);
  const allows: bool = isAllow(request);
  if (request === Operation.Allow) keepUp(1);
  if (revisit(record, epoch)) return allows ? allowRecord(record) : run(record, request);
  if (SHARED && allows) commit(0);
  return Outcome.Undecided;
}

function allowRecord(record: i32): i32 {
  takeReading();
  const outcome: i32 = shortcut(record);
  if (outcome === Outcome.Undecided) return admitSlowly(record);
  if (SHARED) commit(0);
  count(outcome);
  return outcome;
}

/** Decides the inline keys staged from `Slot.Key` on, as `allowRecords` does. Not with a `policyFor`. */
export function allowKeys(length: i32, hasCosts: bool): void {
  const heads: i32 = SLOT + Slot.BatchRecords;
  const end: i32 = heads + (length << 2);
  for (let head: i32 = heads, key: i32 = SLOT + Slot.Key; head < end; head += 4, key += 16) {
    putI32(head, headFor(Header.Shards, hashOf(key)));
  }
  for (let head: i32 = heads; head < end; head += 4) putI32(head, getI32(getI32(head)));
  prefetchChains(heads, length);
  for (let index: i32 = 0; index < length; index++) {
    const key: i32 = SLOT + Slot.Key + (index << 4);
    const cost: f64 = getF64(SLOT + Slot.BatchCosts + (hasCosts ? index << 3 : 0));
    const outcome: i32 = onKey(
      getI32(key),
      getI32(key + 4),
      getI32(key + 8),
      getI32(key + 12),
      cost,
      Operation.AllowAgain,
    );
    putByte(SLOT + Slot.BatchResults + index, outcome === Outcome.Allowed ? 1 : 0);
  }
}

/**
 * Decides the staged records in order, each at its own cost or all at the first, and returns how many.
 * It stops once the handles' `epoch` has passed, since a later record may then be gone. Unshared only.
 */
export function allowRecords(length: i32, hasCosts: bool, epoch: i32): i32 {
  let fetched: i32 = 0;
  for (let index: i32 = 0; index < length; index++) {
    fetched |= touch(getI32(SLOT + Slot.BatchRecords + (index << 2)));
  }
  keepLoads(fetched);
  putF64(SLOT + Slot.Cost, getF64(SLOT + Slot.BatchCosts));
  for (let index: i32 = 0; index < length; index++) {
    if (hasCosts) putF64(SLOT + Slot.Cost, getF64(SLOT + Slot.BatchCosts + (index << 3)));
    const record: i32 = getI32(SLOT + Slot.BatchRecords + (index << 2));
    let outcome: i32 = shortcut(record);
    if (outcome === Outcome.Undecided) {
      outcome = admitSlowly(record);
      if (epoch !== getI32(Header.HandleEpoch)) length = index + 1;
    } else {
      count(outcome);
    }
    putByte(SLOT + Slot.BatchResults + index, outcome === Outcome.Allowed ? 1 : 0);
  }
  return length;
}

/** The record of the last operation, for a handle to keep until the epoch changes. 0 if there is none. */
export function lendRecord(): i32 {
  const record: i32 = getI32(SLOT + Slot.Record);
  if (isBlank(record)) return 0;
  // Not journaled, since the handle keeps the record even if the call is rolled back.
  putI32(record + Client.Meta, getI32(record + Client.Meta) | Meta.Handled);
  return record;
}

/** Makes the staged policy the default in every shard at once. False at the memory cap. */
export function setDefaultPolicy(): bool {
  // Later, appending could drop entries that a longer window should inherit.
  appendDeferred();
  for (let shard: i32 = Header.Shards; shard < shardsEnd(); shard += Shard.Bytes) {
    lockIfShared(shard + Shard.Lock);
    if (!getI32(shard + Shard.Policy)) {
      putF64(shard + Shard.FloorUs, LONG_AGO);
      putF64(shard + Shard.PatientUntilUs, LONG_AGO);
      startTable(shard);
    }
    if (!replaceDefault(shard)) return false;
  }
  return true;
}

/** Evicts the idle clients among the shard's next `steps` records. */
export function sweepShard(shard: i32, steps: i32): void {
  sweep(shard, steps, Sweep.Thorough);
}
