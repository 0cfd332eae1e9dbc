// `allow` for the usual policy (one bucket, one window, or both) on a client with nothing pending.
// It is the same decision as decide.ts, with no loop and hardly a call, which makes it several times faster.
// Whatever needs a search or an allocation it leaves untouched for decide.ts.
// Conditions are nested rather than joined, since V8 compiles `&&` and `||` in wasm to extra jumps.
import { larger, nowUs, smaller, toAmount } from "./arithmetic";
import { canDefer, defer } from "./deferred";
import { journalEnd, rememberF64, rememberI32, setJournalEnd } from "./journal";
import { Bucket, Client, Extra, ExtraFlag, Limit, Meta, Outcome, Policy, Shortcut, Slot } from "./layout";
import { getF64, getI32, putF64, putI32, SHARED, SLOT, toI32 } from "./machine";
import { noteChange, policyOf, seenUs } from "./record";
import { Entry, entryAt, heldAmount, push, Ring } from "./ring";
import { expiryUs, Mark } from "./window";

/** Saves all that `shortcut` may write to a ring. An entry past the last one needs no saving. @inline */
function journalRing(ring: i32, merges: bool, dropsFirst: bool): void {
  let end: i32 = rememberF64(journalEnd(), ring + Ring.Total);
  if (merges) end = rememberF64(end, entryAt(ring, getI32(ring + Ring.Count) - 1) + Entry.Total);
  else end = rememberF64(end, ring + Ring.NewestUs);
  end = rememberI32(end, ring + Ring.Count);
  if (dropsFirst) {
    end = rememberF64(end, entryAt(ring, 0) + Entry.ExpiryUs);
    end = rememberF64(end, entryAt(ring, 0) + Entry.Total);
    end = rememberF64(end, ring + Ring.Base);
    end = rememberI32(end, ring + Ring.Head);
  }
  setJournalEnd(end);
}

/** The bucket is to blame if it is still short a microsecond before the window has room. @inline */
function blame(bucket: i32, excessTicks: f64, windowWaitUs: f64): i32 {
  return excessTicks > (windowWaitUs - 1) * getF64(bucket + Bucket.Refill) ? Outcome.Rate : Outcome.Window;
}

/** Spares the next refusals the ring's two cache misses. True of the committed state, so not journaled. @inline */
function markFull(cell: i32, forUs: f64): void {
  if (forUs <= Mark.Credit) putI32(cell + 4, Mark.Ring | Mark.Full | toI32(forUs));
}

/** @inline */
export function shortcut(record: i32): i32 {
  const timeUs: f64 = getF64(record + Client.TimeUs);
  // Another thread may have had a later reading.
  if (SHARED) putF64(SLOT + Slot.NowUs, larger(nowUs(), seenUs(record)));
  const atUs: f64 = nowUs();
  let cells: i32 = record + Client.Cells;
  let extra: i32 = 0;
  if (getI32(record + Client.Meta) & (Meta.Extended | Meta.Merged)) {
    if (getI32(record + Client.Meta) & Meta.Merged) return Outcome.Undecided;
    extra = getI32(cells);
    if (getI32(extra + Extra.Flags) & ExtraFlag.Vacant) return Outcome.Undecided;
    if (larger(timeUs, getF64(extra + Extra.PausedUntilUs)) > atUs) return Outcome.Undecided;
    cells = extra + Extra.Cells;
  }
  const policy: i32 = policyOf(record);
  const parts: i32 = getI32(policy + Policy.Shortcut);
  if (!parts) return Outcome.Undecided;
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

  const bucket: i32 = policy + Policy.Limits;
  let debt: f64 = 0;
  let excessTicks: f64 = 0;
  if (parts & Shortcut.Bucket) {
    const ticks: f64 = getF64(bucket + Bucket.TicksPerAmount);
    debt = getF64(cells) - (atUs - timeUs) * getF64(bucket + Bucket.Refill);
    excessTicks = debt - (getF64(bucket + Limit.Capacity) - amount) * ticks;
    debt = larger(debt, getF64(bucket + Bucket.MarginTicks)) + amount * ticks;
  }

  if (parts & Shortcut.Window) {
    const window: i32 = bucket + (parts & Shortcut.Bucket);
    const cell: i32 = cells + Shortcut.WindowCell;
    const untilUs: f64 = expiryUs(window, atUs);
    const mark: i32 = getI32(cell + 4);
    if (mark >= 0) {
      const heldUntilUs: f64 = expiryUs(window, timeUs);
      const held: f64 = heldUntilUs > atUs ? getF64(cell) : 0;
      if (held + amount > getF64(window + Limit.Capacity))
        return blame(bucket, excessTicks, heldUntilUs - atUs);
      if (excessTicks > 0) return Outcome.Rate;
      if (held * (untilUs - heldUntilUs) > 0) return Outcome.Undecided;
      if (SHARED) setJournalEnd(rememberF64(journalEnd(), cell));
      putF64(cell, held + amount);
    } else if ((mark & Mark.Full ? 0 : mark & Mark.Credit) >= wholeUnits) {
      if (excessTicks > 0) return Outcome.Rate;
      if (!canDefer()) return Outcome.Undecided;
      putI32(cell + 4, (mark | Mark.Deferred) - wholeUnits);
      defer(record, cell, untilUs, amount);
    } else {
      if (mark & Mark.Deferred) return Outcome.Undecided;
      if (mark & Mark.Full) {
        const fullForUs: f64 = timeUs + (mark & Mark.Credit) - atUs;
        if (fullForUs > 0) {
          if (cost === 1) return blame(bucket, excessTicks, fullForUs);
        }
        putI32(cell + 4, Mark.Ring);
      }
      const ring: i32 = getI32(cell);
      const excess: f64 = heldAmount(ring) - (getF64(window + Limit.Capacity) - amount);
      const merges: bool = untilUs === getF64(ring + Ring.NewestUs);
      let count: i32 = getI32(ring + Ring.Count);
      // Room, in units or in entries, is sought only in the first entry.
      const dropsFirst: bool = excess > 0 || (count > getI32(ring + Ring.Mask) && !merges);
      if (dropsFirst) {
        const first: i32 = entryAt(ring, 0);
        if (getF64(first + Entry.Total) - getF64(ring + Ring.Base) < excess) return Outcome.Undecided;
        const waitUs: f64 = getF64(first + Entry.ExpiryUs) - atUs;
        if (waitUs > 0) {
          if (excess <= 0) return Outcome.Undecided;
          if (cost === 1) markFull(cell, atUs - timeUs + waitUs);
          return blame(bucket, excessTicks, waitUs);
        }
      }
      if (excessTicks > 0) return Outcome.Rate;
      if (getF64(ring + Ring.TidyUs) <= atUs) return Outcome.Undecided;
      if (SHARED) journalRing(ring, merges, dropsFirst);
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
    }
  } else if (excessTicks > 0) {
    return Outcome.Rate;
  }

  if (SHARED) setJournalEnd(rememberF64(rememberF64(journalEnd(), record + Client.TimeUs), cells));
  putF64(record + Client.TimeUs, atUs);
  putF64(cells, debt);
  if (extra) noteChange(extra);
  return Outcome.Allowed;
}
