import { Outcome } from "../../assembly/layout.js";
import { type Machine, Retreat } from "../engine/machine.js";
import { awaitLock, LOCK_WAIT_MS } from "./contention.js";

/** A limiter's part in a transaction. */
interface Participant {
  readonly machine: Machine;
  /** Brings its time up to the clock. */
  tick(calls: number): void;
}

/** Undoes what was under way when `error` was thrown, and throws it on unless it is a retreat. */
export function abandon(participants: readonly Participant[], error: unknown): Retreat {
  for (const { machine } of participants) machine.rollBack();
  if (error instanceof Retreat) return error;
  throw error;
}

/** Runs `work` until it gets through without a retreat, then commits on every participant. */
export function transact<Result>(
  participants: readonly Participant[],
  work: () => Result,
): Result | Outcome.Unavailable {
  for (let deadlineMs: number | undefined; ; ) {
    try {
      const result = work();
      for (const { machine } of participants) machine.core.commit(0);
      return result;
    } catch (error) {
      const { machine, lockWord } = abandon(participants, error);
      deadlineMs ??= performance.now() + LOCK_WAIT_MS;
      if (performance.now() >= deadlineMs) return Outcome.Unavailable;
      awaitLock(machine, lockWord, deadlineMs);
      // A charge dated before the wait would expire too early for the message that it pays for.
      for (const participant of participants) participant.tick(0);
    }
  }
}
