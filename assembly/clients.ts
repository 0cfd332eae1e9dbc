// From a key to a locked record, and the creation of one.
import { larger, nowUs } from "./arithmetic";
import { clientCount, evictOne, keyOrder, noteArrival, stockRecords } from "./eviction";
import { allocate, release } from "./heap";
import { addI32, setF64, setI32 } from "./journal";
import { hashText, hashWords, isLongKey, shardFor, shardOf, textBytes } from "./key";
import {
  Choice,
  Client,
  Extra,
  ExtraFlag,
  Header,
  LONG_AGO,
  LongKey,
  Meta,
  Policy,
  Shard,
  Slot,
} from "./layout";
import { lock, lockIfShared, tryLock } from "./lock";
import { addAtomic, copyBytes, getF64, getI32, putF64, putI32, retreat, SHARED, SLOT } from "./machine";
import { releasePolicy, retainPolicy } from "./policies";
import { allocateExtra, attachExtra, policyOf, releaseExtra, setExtraFlag, setPolicyOf } from "./record";
import { growTable, hasText, headFor, pushOnChain, seemsToMatch } from "./table";

/** A chain that changes under a reader without the lock can lead it in circles. */
const LONGEST_UNLOCKED_WALK: i32 = 32;

/** That of the key last missed, whose words are in the blank. */
let keyHash: i32 = 0;

/** With the shard locked, the answer is final. */
function findSurely(a: i32, b: i32, c: i32, d: i32): i32 {
  const shard: i32 = shardFor(keyHash);
  lockIfShared(shard + Shard.Lock);
  let record: i32 = getI32(headFor(shard, keyHash));
  while (record && !(seemsToMatch(record, a, b, c, d) && hasText(record))) {
    record = getI32(record + Client.Next);
  }
  if (record) lockIfShared(record + Client.Meta);
  return record;
}

/** Whether a record that seemed to match is still the key's, once locked. @inline */
function confirm(record: i32, a: i32, b: i32, c: i32, d: i32): bool {
  if (SHARED) {
    if (!tryLock(record + Client.Meta)) lock(record + Client.Meta);
    // It may have been evicted, or given to another key, before the lock was won.
    if (!policyOf(record)) return false;
    if (!seemsToMatch(record, a, b, c, d)) return false;
  }
  return d < 0 ? hasText(record) : true;
}

/** The key's record, locked; or 0, with its shard locked. @inline */
export function find(a: i32, b: i32, c: i32, d: i32): i32 {
  if (d < 0) a = hashText(SLOT + Slot.Key, b);
  const hash: i32 = hashWords(a, b, c, d);
  let record: i32 = getI32(headFor(shardFor(hash), hash));
  for (let steps: i32 = 0; record; steps++) {
    if (seemsToMatch(record, a, b, c, d)) {
      if (confirm(record, a, b, c, d)) return record;
      break;
    }
    if (SHARED && steps > LONGEST_UNLOCKED_WALK) break;
    record = getI32(record + Client.Next);
  }
  putI32(SLOT + Slot.Blank, a);
  putI32(SLOT + Slot.Blank + 4, b);
  putI32(SLOT + Slot.Blank + 8, c);
  putI32(SLOT + Slot.Blank + 12, d);
  keyHash = hash;
  return SHARED || record ? findSurely(a, b, c, d) : 0;
}

export function chosenPolicy(shard: i32, choice: i32): i32 {
  lockIfShared(shard + Shard.Lock);
  return choice === Choice.Staged ? SLOT + Slot.StagedPolicy : getI32(shard + Shard.Policy);
}

/** A stand-in for the key that `find` just missed, so that asking about a client does not create it. */
export function blank(choice: i32): i32 {
  const shard: i32 = shardFor(keyHash);
  const record: i32 = SLOT + Slot.Blank;
  const extra: i32 = SLOT + Slot.BlankExtra;
  putF64(SLOT + Slot.NowUs, larger(nowUs(), getF64(shard + Shard.FloorUs)));
  putI32(record + Client.Meta, (chosenPolicy(shard, choice) << 1) | Meta.Extended);
  putF64(record + Client.TimeUs, nowUs());
  putI32(record + Client.Cells, extra);
  putF64(extra + Extra.PausedUntilUs, LONG_AGO);
  putI32(extra + Extra.Flags, ExtraFlag.Vacant);
  return record;
}

/** @inline */
export function isBlank(record: i32): bool {
  return record === SLOT + Slot.Blank;
}

function homeOf(record: i32): i32 {
  return isBlank(record) ? shardFor(keyHash) : shardOf(record);
}

function insertBlank(shard: i32): i32 {
  noteArrival(shard, keyHash);
  growTable(shard);
  const keyShape: i32 = isLongKey(SLOT + Slot.Blank) ? getI32(SLOT + Slot.Blank + LongKey.Shape) : 0;
  const policy: i32 = retainPolicy(shard, policyOf(SLOT + Slot.Blank), true);
  if (!policy) return 0;
  const cellBytes: i32 = getI32(policy + Policy.CellBytes);
  const needsExtra: bool = cellBytes > Client.CellBytes;
  const extra: i32 = needsExtra ? allocateExtra(shard, cellBytes, true) : 0;
  const block: i32 = keyShape ? allocate(shard, keyOrder(keyShape), true) : 0;
  if ((needsExtra && !extra) || (keyShape && !block)) {
    if (extra) releaseExtra(shard, extra);
    if (block) release(shard, block, keyOrder(keyShape));
    releasePolicy(shard, policy);
    return 0;
  }
  const record: i32 = getI32(shard + Shard.FreeRecord);
  lockIfShared(record + Client.Meta);
  setI32(shard + Shard.FreeRecord, getI32(record + Client.Next));
  // A free record's key and cells mean nothing, so these writes need no undoing.
  for (let offset: i32 = 0; offset < 16; offset += 4) {
    putI32(record + offset, getI32(SLOT + Slot.Blank + offset));
  }
  if (block) {
    copyBytes(block + LongKey.Text, SLOT + Slot.Key, textBytes(keyShape));
    putI32(record + LongKey.Block, block);
  }
  putF64(record + Client.TimeUs, nowUs());
  putF64(record + Client.Cells, 0);
  putF64(record + Client.Cells + 8, 0);
  setPolicyOf(record, policy);
  if (extra) {
    attachExtra(record, extra);
    setF64(extra + Extra.SeenUs, nowUs());
  }
  pushOnChain(headFor(shard, keyHash), record);
  addI32(shard + Shard.Records, 1);
  return record;
}

/** Whether a vacant record could become a client, after evicting what it may. */
export function makeRoom(record: i32, mayLose: bool): bool {
  const shard: i32 = homeOf(record);
  if (clientCount() >= getI32(Header.MaxClients) && !evictOne(shard, true, mayLose)) return false;
  return !isBlank(record) || stockRecords(shard) || (evictOne(shard, false, mayLose) && stockRecords(shard));
}

/** A record for the key that the blank stands for, not yet counted as a client. 0 at the memory cap. */
export function createRecord(mayLose: bool): i32 {
  const shard: i32 = shardFor(keyHash);
  for (let tries: i32 = 0; tries < 8; tries++) {
    const record: i32 = stockRecords(shard) ? insertBlank(shard) : 0;
    if (record) return record;
    if (!evictOne(shard, false, mayLose)) break;
  }
  return 0;
}

/** Turns a vacant record into a client, and returns its address. 0 at either cap. */
export function occupy(vacant: i32): i32 {
  const mayLose: bool = getI32(Header.EvictsLeastUsed) !== 0;
  const shard: i32 = homeOf(vacant);
  lockIfShared(shard + Shard.Lock);
  if (!makeRoom(vacant, mayLose)) return 0;
  const record: i32 = isBlank(vacant) ? createRecord(mayLose) : vacant;
  if (!record) return 0;
  if (record === vacant) setExtraFlag(record, ExtraFlag.Vacant, false);
  addI32(shard + Shard.Clients, 1);
  if (SHARED) {
    // Counted before checking, with a fence between, so two shards cannot both take the last place.
    addAtomic(shard + Shard.Clients, 0);
    if (clientCount() > getI32(Header.MaxClients)) retreat(shard + Shard.Lock);
  }
  return record;
}
