// The wrapper stages a key at `Slot.Key` in whole words. Its shape is 0 for an inline key;
// otherwise twice its length in bytes, plus 1 if it has two bytes a character.
import { Client, Header, LongKey, Shard } from "./layout";
import { getI32, multiply, SHARED } from "./machine";

/** @inline */
export function textBytes(shape: i32): i32 {
  return ((shape >> 1) + 3) & ~3;
}

/** @inline */
export function isLongKey(record: i32): bool {
  return getI32(record + LongKey.Tag) < 0;
}

/** Each position has its own secret multiplier, so a difference in one word cannot cancel another's. @inline */
function scramble(word: i32, secret: i32): i32 {
  const spread: i32 = multiply(word ^ secret, 0x2c1b3c6d);
  return multiply(spread ^ (spread >>> 15), secret);
}

/** Keeps an odd number odd. @inline */
function nextSecret(secret: i32): i32 {
  return multiply(secret, 0x2f0b4c47) ^ 0x5bd1e994;
}

/** @inline */
function finish(sum: i32): i32 {
  const spread: i32 = multiply(sum ^ (sum >>> 16), 0x297a2d39);
  return spread ^ (spread >>> 15);
}

export function hashText(address: i32, shape: i32): i32 {
  let secret: i32 = getI32(Header.Secrets);
  let sum: i32 = shape;
  for (const end: i32 = address + textBytes(shape); address < end; address += 4) {
    sum = (sum + scramble(getI32(address), secret)) | 0;
    secret = nextSecret(secret);
  }
  return finish(sum);
}

/** @inline */
export function hashInline(address: i32): i32 {
  return finish(
    (scramble(getI32(address), getI32(Header.Secrets)) +
      scramble(getI32(address + 4), getI32(Header.Secrets + 4)) +
      scramble(getI32(address + 8), getI32(Header.Secrets + 8)) +
      scramble(getI32(address + 12), getI32(Header.Secrets + 12))) |
      0,
  );
}

export function hashOf(record: i32): i32 {
  return isLongKey(record) ? getI32(record + LongKey.Hash) : hashInline(record + Client.Key);
}

/** @inline */
export function shardFor(hash: i32): i32 {
  return SHARED ? Header.Shards + ((hash >>> 28) << 10) : Header.Shards;
}

export function shardOf(record: i32): i32 {
  return SHARED ? shardFor(hashOf(record)) : Header.Shards;
}

/** @inline */
export function shardsEnd(): i32 {
  return Header.Shards + (SHARED ? Shard.CountWhenShared * Shard.Bytes : Shard.Bytes);
}

export function sameWords(a: i32, b: i32, bytes: i32): bool {
  let difference: i32 = 0;
  for (let offset: i32 = 0; offset < bytes; offset += 4) {
    difference |= getI32(a + offset) ^ getI32(b + offset);
  }
  return difference === 0;
}
