// A buddy allocator for each shard, fed from the shared top of the heap. A block of order n has 2ⁿ
// bytes. Freed neighbours merge, so memory freed at one size serves any other.
import { addI32, setI32 } from "./journal";
import { Header, Shard, Slot } from "./layout";
import { lockIfShared } from "./lock";
import { extend, getI32, putI32, SHARED, SLOT } from "./machine";

const enum Free {
  Next = 0,
  /** A NaN's upper half, which no block in use has in this place. */
  Mark = 4,
  /** The address of the pointer to this block. */
  Link = 8,
}

const enum Order {
  Smallest = 5,
  Largest = 29,
}

/** @inline */
function freeMark(shard: i32, order: i32): i32 {
  return -0x80000 | shard | order;
}

function unlink(block: i32): void {
  const next: i32 = getI32(block + Free.Next);
  const link: i32 = getI32(block + Free.Link);
  setI32(link, next);
  if (next) setI32(next + Free.Link, link);
  // Journals the three words, so the new owner may overwrite them without doing so.
  for (let offset: i32 = 0; offset <= Free.Link; offset += 4) setI32(block + offset, 0);
}

function addFree(shard: i32, block: i32, order: i32): void {
  for (; order < Order.Largest; order++) {
    const buddy: i32 = block ^ (1 << order);
    if (buddy < getI32(Header.HeapStart) || buddy >= getI32(Header.Top)) break;
    if (getI32(buddy + Free.Mark) !== freeMark(shard, order)) break;
    unlink(buddy);
    block &= buddy;
  }
  const list: i32 = shard + Shard.FreeBlocks + (order << 2);
  const next: i32 = getI32(list);
  setI32(block + Free.Next, next);
  setI32(block + Free.Mark, freeMark(shard, order));
  setI32(block + Free.Link, list);
  if (next) setI32(next + Free.Link, block + Free.Next);
  setI32(list, block);
}

/** Raises the top until a block of `order` has been cut from it. The padding before it is kept too. */
function raiseTop(shard: i32, order: i32, ceilingBytes: i32): bool {
  lockIfShared(Header.TopLock);
  let top: i32 = getI32(Header.Top);
  const bytes: i32 = 1 << order;
  const paddingBytes: i32 = -top & (bytes - 1);
  if (paddingBytes + bytes > ceilingBytes - top) return false;
  const end: i32 = top + paddingBytes + bytes;
  if (!extend(end)) return false;
  while (top < end) {
    let pieceOrder: i32 = Order.Smallest;
    while (pieceOrder < order && !(top & (1 << pieceOrder))) pieceOrder++;
    setI32(Header.Top, top + (1 << pieceOrder));
    addFree(shard, top, pieceOrder);
    top += 1 << pieceOrder;
  }
  return true;
}

/** Returns 0 at the memory cap. New clients stop an eighth short, which leaves known ones room to grow. */
export function allocate(shard: i32, order: i32, forNewClient: bool): i32 {
  lockIfShared(shard + Shard.Lock);
  let found: i32 = order;
  while (found <= Order.Largest && !getI32(shard + Shard.FreeBlocks + (found << 2))) found++;
  if (found > Order.Largest) {
    const maxBytes: i32 = getI32(Header.MaxBytes);
    const spareBytes: i32 = forNewClient ? (maxBytes - getI32(Header.HeapStart)) >> 3 : 0;
    const chunkOrder: i32 = SHARED ? 14 : 12;
    if (order > Order.Largest) return 0;
    if (!raiseTop(shard, order > chunkOrder ? order : chunkOrder, maxBytes - spareBytes)) return 0;
    return allocate(shard, order, forNewClient);
  }
  const block: i32 = getI32(shard + Shard.FreeBlocks + (found << 2));
  unlink(block);
  while (found > order) {
    found--;
    addFree(shard, block + (1 << found), found);
  }
  return block;
}

/** In shared memory the block stays intact until the checkpoint, as a rollback would need it. */
export function release(shard: i32, block: i32, order: i32): void {
  if (SHARED) {
    lockIfShared(shard + Shard.Lock);
    const entry: i32 = SLOT + Slot.Freed + getI32(SLOT + Slot.FreedBytes);
    putI32(entry, shard);
    putI32(entry + 4, block | order);
    addI32(SLOT + Slot.FreedBytes, 8);
  } else {
    addFree(shard, block, order);
  }
}

export function finishReleases(): void {
  const end: i32 = SLOT + Slot.Freed + getI32(SLOT + Slot.FreedBytes);
  for (let entry: i32 = SLOT + Slot.Freed; entry < end; entry += 8) {
    addFree(getI32(entry), getI32(entry + 4) & ~31, getI32(entry + 4) & 31);
  }
  setI32(SLOT + Slot.FreedBytes, 0);
}
