// A lock is the low bits of a word, holding its owner's mark. Nobody waits long while holding one:
// after a short spin the caller retreats and lets go of everything, so there is no deadlock.
import { Meta, Slot } from "./layout";
import { getAtomic, getI32, putAtomic, putI32, retreat, SHARED, SLOT, swapIf, THREAD } from "./machine";

const enum Spin {
  FirstPause = 256,
  LastPause = 16384,
}

/** Fails if anyone holds the lock, this thread included. @inline */
export function tryLock(word: i32): bool {
  const value: i32 = getI32(word);
  if (value & Meta.Lock) return false;
  // Listed before it is taken, so that a thread never dies holding a lock that nobody can find.
  const heldBytes: i32 = getI32(SLOT + Slot.HeldBytes);
  putI32(SLOT + Slot.Held + heldBytes, word);
  putI32(SLOT + Slot.HeldBytes, heldBytes + 4);
  if (swapIf(word, value, value | THREAD)) return true;
  putI32(SLOT + Slot.HeldBytes, heldBytes);
  return false;
}

export function lock(word: i32): void {
  for (let pause: i32 = Spin.FirstPause; !tryLock(word); pause <<= 1) {
    if ((getAtomic(word) & Meta.Lock) === THREAD) return;
    if (pause > Spin.LastPause) retreat(word);
    // Idles on a private line, which leaves the holder its own.
    for (let turn: i32 = 0; turn < pause; turn++) getAtomic(SLOT + Slot.HeldBytes);
  }
}

/** @inline */
export function lockIfShared(word: i32): void {
  if (SHARED) lock(word);
}

/** Releases what `thread` has taken since its list was `keptBytes` long. @inline */
export function unlock(slot: i32, thread: i32, keptBytes: i32): void {
  for (let heldBytes: i32 = getI32(slot + Slot.HeldBytes); heldBytes > keptBytes; heldBytes -= 4) {
    const word: i32 = getI32(slot + Slot.Held + heldBytes - 4);
    const value: i32 = getI32(word);
    if ((value & Meta.Lock) === thread) putAtomic(word, value - thread);
  }
  putI32(slot + Slot.HeldBytes, keptBytes);
}
