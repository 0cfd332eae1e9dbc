// One all-or-nothing charge across several keys and limiters.
import { Charging, Operation, Outcome, Request } from "../../assembly/layout.js";
import { tightest } from "../decision.js";
import { transact } from "../threads/transaction.js";
import type { Decision } from "../types.js";
import type { Chosen, Ledger } from "./ledger.js";

interface Entry {
  readonly ledger: Ledger;
  readonly key: string;
  cost: number;
  chosen?: Chosen;
}

/** Returns the tightest decision (none if all are held), or the entry whose policy must be asked for first. */
function tryAll(entries: readonly Entry[], operation: Operation): Decision | Entry | undefined {
  let result: Decision | undefined;
  for (const entry of entries) {
    const { ledger, key, cost, chosen } = entry;
    // After a refusal the rest are only asked, for the longest wait.
    const asked = result?.allowed === false ? Operation.Peek : operation;
    const outcome = ledger.operate(key, asked | Request.Describes, cost, Charging.Held, chosen);
    if (outcome === Outcome.NeedsPolicy) return entry;
    // A part that is held is described once it has been charged.
    if (operation === Operation.Hold && outcome === Outcome.Allowed) continue;
    result = tightest(result, ledger.decision(outcome));
  }
  return result;
}

export function chargeAll(parts: readonly Entry[]): Decision {
  const entries: Entry[] = [];
  const ledgers: Ledger[] = [];
  for (const part of parts) {
    const { machine } = part.ledger;
    // Two attachments to one memory name the same client.
    const same = entries.find(({ ledger, key }) => ledger.machine === machine && key === part.key);
    if (same) same.cost += part.cost;
    else entries.push(part);
    if (!ledgers.includes(part.ledger)) ledgers.push(part.ledger);
  }
  // An unshared charge cannot be undone, so it comes after every part that may retreat.
  if (ledgers.length > 1) entries.sort((a, b) => +b.ledger.machine.shared - +a.ledger.machine.shared);
  for (const ledger of ledgers) ledger.tick(1);
  for (;;) {
    const result = transact(
      ledgers,
      () => tryAll(entries, Operation.Hold) ?? (tryAll(entries, Operation.Charge) as Decision),
    );
    if (result === Outcome.Unavailable) return ledgers[0].decision(result);
    if ("allowed" in result) return result;
    result.chosen = result.ledger.choose(result.key);
  }
}
