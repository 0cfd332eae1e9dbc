// One all-or-nothing charge across several keys and limiters.
import { Charging, Operation, Outcome } from "../../assembly/layout.js";
import { tightest } from "../decision.js";
import { transact } from "../threads/transaction.js";
import type { Decision } from "../types.js";
import type { Chosen, Ledger } from "./ledger.js";

export interface Entry {
  readonly ledger: Ledger;
  readonly key: string;
  cost: number;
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
      Charging.Held,
      chosen,
    );
    if (outcome === Outcome.NeedsPolicy) return entry;
    ledger.describe();
    result = tightest(result, ledger.decision(outcome));
  }
  return result as Decision;
}

export function chargeAll(parts: readonly Entry[]): Decision {
  const entries: Entry[] = [];
  for (const part of parts) {
    const { machine } = part.ledger;
    // Two attachments to one memory name the same client.
    const same = entries.find(({ ledger, key }) => ledger.machine === machine && key === part.key);
    if (same) same.cost += part.cost;
    else entries.push(part);
  }
  // An unshared charge cannot be undone, so it comes after every part that may retreat.
  entries.sort((a, b) => +b.ledger.machine.shared - +a.ledger.machine.shared);
  const ledgers = [...new Set(entries.map(({ ledger }) => ledger))];
  for (const ledger of ledgers) ledger.tick();
  for (;;) {
    const result = transact(ledgers, () => {
      const held = tryAll(entries, Operation.Hold);
      return "allowed" in held && held.allowed ? tryAll(entries, Operation.Charge) : held;
    });
    if (result === Outcome.Unavailable) return ledgers[0].decision(result);
    if ("allowed" in result) return result;
    result.chosen = result.ledger.choose(result.key);
  }
}
