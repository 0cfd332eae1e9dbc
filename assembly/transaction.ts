import { finishReleases } from "./heap";
import { undoWrites } from "./journal";
import { Slot } from "./layout";
import { unlock } from "./lock";
import { getI32, putI32, SLOT, THREAD } from "./machine";

/** Makes the writes so far final. Short of the commit, only for upkeep that changes no decision. @inline */
export function checkpoint(): void {
  if (getI32(SLOT + Slot.FreedBytes)) finishReleases();
  putI32(SLOT + Slot.JournalBytes, 0);
}

/** Checkpoints, and releases the locks taken since the list of them was `keptBytes` long. */
export function commit(keptBytes: i32): void {
  checkpoint();
  unlock(SLOT, THREAD, keptBytes);
}

/** For this thread after a retreat, or for a dead one. */
export function rollBack(slot: i32, thread: i32): void {
  undoWrites(slot);
  unlock(slot, thread, 0);
}
