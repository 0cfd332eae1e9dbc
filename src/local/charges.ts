// One all-or-nothing charge across several keys and limiters.
import { Operation, Outcome } from "../../assembly/layout.js";
import { tightest } from "../decision.js";
import { transact } from "../threads/transaction.js";
import type { Decision } from "../types.js";
import type { Chosen, Ledger } from "./ledger.js";

export interface Entry {
  readonly ledger: Ledger;
  readonly key: string;
  readonly cost: number;
  chosen?: Chosen;
}

/** Returns the tightest decision, or the entry whose policy must be asked for first. */
function tryAll(entries: readonly Entry[], operation: Operation): Decision | Entry {
  let result: Decision | undefined;
  for (const entry of entries) {
    const { ledger, key, cost, chosen } = entry;
    // After a refusal the rest are only asked, for the longest wait.
    const outcome = ledger.operate(
      key,
      result?.allowed === false ? Operation.Peek : operation,
      cost,
      0,
      chosen,
    );
    if (outcome === Outcome.NeedsPolicy) return entry;
    ledger.describe();
    result = tightest(result, ledger.decision(outcome));
  }
  return result as Decision;
}

export function chargeAll(entries: readonly Entry[]): Decision {
  const ledgers = [...new Set(entries.map(({ ledger }) => ledger))];
  for (const ledger of ledgers) ledger.tick();
  const machines = ledgers.map(({ machine }) => machine);
  for (;;) {
    const result = transact(machines, () => {
      const held = tryAll(entries, Operation.Hold);
      return "allowed" in held && held.allowed ? tryAll(entries, Operation.Charge) : held;
    });
    if (result === Outcome.Unavailable) return ledgers[0].decision(result);
    if ("allowed" in result) return result;
    result.chosen = result.ledger.choose(result.key);
  }
}
