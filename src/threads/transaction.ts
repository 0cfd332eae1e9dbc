import { Outcome } from "../../assembly/layout.js";
import { type Machine, Retreat } from "../engine/machine.js";
import { awaitLock, LOCK_WAIT_MS } from "./contention.js";

/** Undoes what was under way when `error` was thrown, and throws it on unless it is a retreat. */
export function abandon(machines: readonly Machine[], error: unknown): Retreat {
  for (const { core, slot, thread } of machines) core.rollBack(slot, thread);
  if (error instanceof Retreat) return error;
  throw error;
}

/** Runs `work` until it gets through without a retreat, then commits on every machine. */
export function transact<Result>(
  machines: readonly Machine[],
  work: () => Result,
): Result | Outcome.Unavailable {
  for (let deadlineMs: number | undefined; ; ) {
    try {
      const result = work();
      for (const { core } of machines) core.commit(0);
      return result;
    } catch (error) {
      const { machine, lockWord } = abandon(machines, error);
      deadlineMs ??= performance.now() + LOCK_WAIT_MS;
      if (performance.now() >= deadlineMs) return Outcome.Unavailable;
      awaitLock(machine, lockWord, deadlineMs);
    }
  }
}
