// `allow` for the usual policy (one bucket, one window, or both) on a client with nothing pending.
// It is the same decision as decide.ts, with no loop and no call, which makes it several times faster.
// Whatever needs a search or an allocation it leaves untouched for decide.ts.
import { larger, nowUs, smaller, toAmount } from "./arithmetic";
import { canDefer, defer } from "./deferred";
import { journalEnd, rememberF64, rememberI32, setJournalEnd } from "./journal";
import { Bucket, Client, Limit, Meta, Outcome, Policy, Shortcut, Slot } from "./layout";
import { getF64, getI32, putF64, putI32, SHARED, SLOT, toI32 } from "./machine";
import { policyOf } from "./record";
import { Entry, entryAt, heldAmount, push, Ring } from "./ring";
import { expiryUs, Mark, ringIn } from "./window";

/** @inline */
export function shortcut(record: i32): i32 {
  const policy: i32 = policyOf(record);
  const parts: i32 = getI32(policy + Policy.Shortcut);
  if (!parts || getI32(record + Client.Meta) & (Meta.Extended | Meta.Merged)) return Outcome.Undecided;
  const cost: f64 = getF64(SLOT + Slot.Cost);
  const scale: f64 = getF64(policy + Policy.Scale);
  let amount: f64 = scale;
  let wholeUnits: i32 = 1;
  if (cost !== 1) {
    if (cost === 0) return Outcome.Undecided;
    amount = toAmount(cost, scale);
    wholeUnits = toI32(smaller(cost, Mark.Credit)) + 1;
  }
  if (amount > getF64(policy + Policy.MaxAmount)) return Outcome.Undecided;
  const timeUs: f64 = getF64(record + Client.TimeUs);
  let atUs: f64 = nowUs();
  if (timeUs > atUs) {
    // Another thread has a later reading.
    atUs = timeUs;
    putF64(SLOT + Slot.NowUs, atUs);
  }

  const bucket: i32 = policy + Policy.Limits;
  let debt: f64 = 0;
  let excessTicks: f64 = 0;
  if (parts & Shortcut.Bucket) {
    const ticks: f64 = getF64(bucket + Bucket.TicksPerAmount);
    debt = getF64(record + Client.Cells) - (atUs - timeUs) * getF64(bucket + Bucket.Refill);
    excessTicks = debt - (getF64(bucket + Limit.Capacity) - amount) * ticks;
    debt = larger(debt, getF64(bucket + Bucket.MarginTicks)) + amount * ticks;
  }

  const window: i32 = bucket + (parts & Shortcut.Bucket);
  const cell: i32 = record + Client.Cells + ((parts & Shortcut.Bucket) >> 3);
  let ring: i32 = 0;
  let held: f64 = 0;
  let untilUs: f64 = 0;
  let creditUsed: i32 = 0;
  let dropsFirst: bool = false;
  if (parts & Shortcut.Window) {
    const room: f64 = getF64(window + Limit.Capacity) - amount;
    let readyUs: f64 = atUs;
    untilUs = expiryUs(window, atUs);
    ring = ringIn(cell);
    if (ring && (getI32(cell + 4) & Mark.Credit) >= wholeUnits) {
      if (!canDefer()) return Outcome.Undecided;
      creditUsed = wholeUnits;
    } else if (ring) {
      if (getI32(cell + 4) & Mark.Deferred) return Outcome.Undecided;
      const excess: f64 = heldAmount(ring) - room;
      const mask: i32 = getI32(ring + Ring.Mask);
      const isFull: bool = getI32(ring + Ring.Count) > mask && untilUs > getF64(ring + Ring.NewestUs);
      if (excess > 0 || isFull) {
        // Only the first entry is looked at. A long ring that is full is better tidied in one go.
        const first: i32 = entryAt(ring, 0);
        if (getF64(first + Entry.Total) - getF64(ring + Ring.Base) < excess) return Outcome.Undecided;
        readyUs = getF64(first + Entry.ExpiryUs);
        if (excess <= 0 && (readyUs > atUs || mask >= Ring.ShortEntries)) return Outcome.Undecided;
        dropsFirst = true;
      }
      if (readyUs <= atUs && getF64(ring + Ring.TidyUs) <= atUs) return Outcome.Undecided;
    } else {
      const heldUntilUs: f64 = expiryUs(window, timeUs);
      if (heldUntilUs > atUs) held = getF64(cell);
      if (held > room) readyUs = heldUntilUs;
      else if (held > 0 && heldUntilUs !== untilUs && excessTicks <= 0) return Outcome.Undecided;
    }
    if (readyUs > atUs) {
      // The bucket is to blame if it is still short a microsecond before the window has room.
      const bucketLater: bool =
        excessTicks > 0 && excessTicks > (readyUs - atUs - 1) * getF64(bucket + Bucket.Refill);
      return bucketLater ? Outcome.Rate : Outcome.Window;
    }
  }
  if (excessTicks > 0) return Outcome.Rate;

  if (SHARED) {
    let journal: i32 = journalEnd();
    journal = rememberF64(journal, record + Client.TimeUs);
    journal = rememberF64(journal, record + Client.Cells);
    journal = rememberF64(journal, ring ? ring + Ring.Total : record + Client.Cells + 8);
    if (ring) {
      const count: i32 = getI32(ring + Ring.Count);
      const merges: bool = untilUs === getF64(ring + Ring.NewestUs);
      journal = rememberF64(journal, ring + Ring.NewestUs);
      journal = rememberI32(journal, ring + Ring.Count);
      // An entry past the last one needs no undoing.
      if (merges || dropsFirst)
        journal = rememberF64(journal, entryAt(ring, count - (merges ? 1 : 0)) + Entry.Total);
      if (dropsFirst) {
        journal = rememberF64(journal, entryAt(ring, 0) + Entry.ExpiryUs);
        journal = rememberF64(journal, ring + Ring.Base);
        journal = rememberI32(journal, ring + Ring.Head);
      }
    }
    setJournalEnd(journal);
  }
  putF64(record + Client.TimeUs, atUs);
  if (parts & Shortcut.Bucket) putF64(record + Client.Cells, debt);
  if (creditUsed) {
    putI32(cell + 4, (getI32(cell + 4) | Mark.Deferred) - creditUsed);
    defer(record, cell, untilUs, amount);
  } else if (ring) {
    let count: i32 = getI32(ring + Ring.Count);
    if (dropsFirst) {
      putF64(ring + Ring.Base, getF64(entryAt(ring, 0) + Entry.Total));
      putI32(ring + Ring.Head, (getI32(ring + Ring.Head) + 1) & getI32(ring + Ring.Mask));
      count--;
    }
    push(ring, count, untilUs, amount);
    if (!SHARED) {
      const credit: f64 = (getF64(window + Limit.Capacity) - heldAmount(ring)) / scale;
      putI32(cell + 4, Mark.Ring | toI32(smaller(credit, Mark.Credit)));
    }
  } else if (parts & Shortcut.Window) {
    putF64(cell, held + amount);
  }
  return Outcome.Allowed;
}
