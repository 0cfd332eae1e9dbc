import { Outcome } from "../../assembly/layout.js";
import { Retreat } from "../engine/machine.js";
import type { Ledger } from "../local/ledger.js";
import { awaitLock, LOCK_WAIT_MS } from "./contention.js";

/** Undoes what was under way when `error` was thrown, and throws it on unless it is a retreat. */
export function abandon(ledgers: readonly Ledger[], error: unknown): Retreat {
  for (const { machine } of ledgers) machine.core.rollBack(machine.slot, machine.thread);
  if (error instanceof Retreat) return error;
  throw error;
}

/** Runs `work` until it gets through without a retreat, then commits on every ledger. */
export function transact<Result>(
  ledgers: readonly Ledger[],
  work: () => Result,
): Result | Outcome.Unavailable {
  for (let deadlineMs: number | undefined; ; ) {
    try {
      const result = work();
      for (const { machine } of ledgers) machine.core.commit(0);
      return result;
    } catch (error) {
      const { machine, lockWord } = abandon(ledgers, error);
      deadlineMs ??= performance.now() + LOCK_WAIT_MS;
      if (performance.now() >= deadlineMs) return Outcome.Unavailable;
      awaitLock(machine, lockWord, deadlineMs);
      // A charge dated before the wait would expire too early for the message that it pays for.
      for (const ledger of ledgers) ledger.tick(0);
    }
  }
}
