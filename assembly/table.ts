// Chained linear hashing: the table grows one chain at a time, into segments that double in size
// and never move. There is no rehash pause and no stranded copy.
import { ceilLog2, keepLoads } from "./arithmetic";
import { allocate } from "./heap";
import { setI32 } from "./journal";
import { hashOf, isLongKey, sameWords, textBytes } from "./key";
import { Client, LongKey, Shard, Slot } from "./layout";
import { clearBytes, getAtomic, getI32, leadingZeros, putAtomic, putI32, SHARED, SLOT } from "./machine";
import { checkpoint } from "./transaction";

const enum Table {
  FirstChains = 16,
  /** Up to here a client gets four chains, for speed; beyond, two, for memory. */
  SmallRecords = 32768,
}

/** Holds the segment's address less the room that earlier chains would take. @inline */
function segmentEntry(shard: i32, chain: i32): i32 {
  return shard + Shard.Segments + (leadingZeros(chain | (Table.FirstChains - 1)) << 2);
}

/** @inline */
function chainHead(shard: i32, chain: i32): i32 {
  return getI32(segmentEntry(shard, chain)) + (chain << 2);
}

/** @inline */
export function headFor(shard: i32, hash: i32): i32 {
  const last: i32 = (SHARED ? getAtomic(shard + Shard.Chains) : getI32(shard + Shard.Chains)) - 1;
  const half: i32 = 0x40000000 >> (leadingZeros(last) - 1);
  const chain: i32 = hash & (half + half - 1);
  // A chain that is yet to be split off falls back to its parent, without a branch to mispredict.
  return chainHead(shard, chain - (half & ((last - chain) >> 31)));
}

/** Reads only the record, so it is safe without a lock. For a long key `hasText` must confirm. @inline */
export function seemsToMatch(record: i32, a: i32, b: i32, c: i32, d: i32): bool {
  // A long key's third word is the address of its text.
  const third: i32 = (getI32(record + 8) ^ c) & ~(d >> 31);
  return !((getI32(record) ^ a) | (getI32(record + 4) ^ b) | third | (getI32(record + 12) ^ d));
}

export function hasText(record: i32): bool {
  if (!isLongKey(record)) return true;
  const text: i32 = getI32(record + LongKey.Block) + LongKey.Text;
  return sameWords(text, SLOT + Slot.Key, textBytes(getI32(record + LongKey.Shape)));
}

export function startTable(shard: i32): void {
  const segment: i32 = allocate(shard, 6, false);
  clearBytes(segment, Table.FirstChains << 2);
  setI32(segmentEntry(shard, 0), segment);
  setI32(shard + Shard.Chains, Table.FirstChains);
  setI32(shard + Shard.ChainRoom, Table.FirstChains);
}

/** A record may lie across two cache lines. Reading at 0, for no record, does no harm. @inline */
export function touch(record: i32): i32 {
  return getI32(record) | getI32(record + Client.Cells);
}

/** Overlaps the cache misses of the first records of `count` chains, and then those of the second. */
export function prefetchChains(heads: i32, count: i32): void {
  const end: i32 = heads + (count << 2);
  let fetched: i32 = 0;
  for (let head: i32 = heads; head < end; head += 4) fetched |= touch(getI32(head));
  for (let head: i32 = heads; head < end; head += 4) {
    if (getI32(head)) fetched |= touch(getI32(getI32(head) + Client.Next));
  }
  keepLoads(fetched);
}

function splitChain(shard: i32): void {
  const added: i32 = getI32(shard + Shard.Chains);
  const half: i32 = 0x40000000 >> (leadingZeros(added) - 1);
  if (added === getI32(shard + Shard.ChainRoom)) {
    const segment: i32 = allocate(shard, ceilLog2(added) + 2, true);
    if (!segment) return;
    setI32(shard + Shard.ChainRoom, added << 1);
    setI32(segmentEntry(shard, added), segment - (added << 2));
    checkpoint();
  }
  const newHead: i32 = chainHead(shard, added);
  // Not journaled: a reader without the lock must never find what was here before.
  putI32(newHead, 0);
  let link: i32 = chainHead(shard, added - half);
  if (!(added & (Table.FirstChains - 1))) prefetchChains(link, Table.FirstChains);
  for (let record: i32 = getI32(link); record; record = getI32(link)) {
    if (hashOf(record) & half) {
      setI32(link, getI32(record + Client.Next));
      pushOnChain(newHead, record);
    } else {
      link = record + Client.Next;
    }
  }
  // Journaled, then stored atomically, which publishes the head before the count that leads readers to it.
  setI32(shard + Shard.Chains, added);
  putAtomic(shard + Shard.Chains, added + 1);
}

export function growTable(shard: i32): void {
  const records: i32 = getI32(shard + Shard.Records);
  const wanted: i32 = records << (records < Table.SmallRecords ? 2 : 1);
  for (let step: i32 = 0; step < 4 && getI32(shard + Shard.Chains) < wanted; step++) splitChain(shard);
}

export function pushOnChain(head: i32, record: i32): void {
  setI32(record + Client.Next, getI32(head));
  setI32(head, record);
}

export function takeOffChain(shard: i32, record: i32): void {
  let link: i32 = headFor(shard, hashOf(record));
  while (getI32(link) !== record) link = getI32(link) + Client.Next;
  setI32(link, getI32(record + Client.Next));
}
