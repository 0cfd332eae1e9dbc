// A key is four words. Up to 15 ASCII characters lie in them, with their count. Any other key is a
// `LongKey`, whose text the wrapper stages at `Slot.Key` in whole words. Its shape is twice its length
// in bytes, plus 1 if it has two bytes a character.
import { Header, LongKey, Shard } from "./layout";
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

/** The table goes by the low bits, which multiplying mixes least. @inline */
function finish(sum: i32): i32 {
  return sum ^ (sum >>> 16);
}

export function hashText(address: i32, shape: i32): i32 {
  let secret: i32 = getI32(Header.Secrets);
  // Even, so that every secret is odd.
  const step: i32 = getI32(Header.Secrets + 4) << 1;
  let sum: i32 = shape;
  for (const end: i32 = address + textBytes(shape); address < end; address += 4) {
    sum = (sum + scramble(getI32(address), secret)) | 0;
    secret = (secret + step) | 0;
  }
  return finish(sum);
}

/** The first word of a long key is its hash. @inline */
export function hashWords(a: i32, b: i32, c: i32, d: i32): i32 {
  if (d < 0) return a;
  return finish(
    (scramble(a, getI32(Header.Secrets)) +
      scramble(b, getI32(Header.Secrets + 4)) +
      scramble(c, getI32(Header.Secrets + 8)) +
      scramble(d, getI32(Header.Secrets + 12))) |
      0,
  );
}

export function hashOf(record: i32): i32 {
  return hashWords(getI32(record), getI32(record + 4), getI32(record + 8), getI32(record + 12));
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
