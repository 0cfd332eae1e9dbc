import { Outcome } from "../../assembly/layout.js";
import type { Machine } from "../engine/machine.js";
import type { ParsedPolicy } from "../policy/parse.js";
import type { Presence } from "../threads/presence.js";
import { abandon, transact } from "../threads/transaction.js";
import type { Clock, PolicyFor } from "../types.js";
import { type Allowing, type Bookmark, type Chosen, Ledger, type Target } from "./ledger.js";

/** A ledger whose every call is a transaction, on memory that other threads use too. */
export class SharedLedger extends Ledger {
  private readonly alone: readonly Ledger[] = [this];

  constructor(
    machine: Machine,
    clock: Clock,
    policyFor: PolicyFor | undefined,
    policy: ParsedPolicy,
    private readonly presence: Presence,
  ) {
    super(machine, clock, policyFor, policy);
  }

  // The plain `allow` tries once. After a retreat it asks to be made again the long way.

  override allowKey(key: string, cost: number, operation: Allowing): Outcome {
    this.presence.restock();
    try {
      return super.allowKey(key, cost, operation);
    } catch (error) {
      abandon(this.alone, error);
      return Outcome.Undecided;
    }
  }

  override allowRecord(bookmark: Bookmark, cost: number, operation: Allowing): Outcome {
    this.presence.restock();
    try {
      return super.allowRecord(bookmark, cost, operation);
    } catch (error) {
      abandon(this.alone, error);
      return Outcome.Undecided;
    }
  }

  override tick(calls: number): void {
    this.presence.restock();
    try {
      super.tick(calls);
    } catch (error) {
      // The time is in by then; only some upkeep is left for later.
      abandon(this.alone, error);
    }
  }

  override transact<Result>(work: () => Result): Result | Outcome.Unavailable {
    return transact(this.alone, () => {
      this.presence.restock();
      return work();
    });
  }

  protected override step(
    target: Target,
    request: number,
    cost: number,
    argument: number,
    chosen: Chosen,
  ): Outcome {
    return this.transact(() => this.operate(target, request, cost, argument, chosen));
  }
}
