// Calls into the core for one limiter. It knows nothing of waiters or listeners.
import {
  Choice,
  Header,
  Limit,
  Operation,
  Outcome,
  Policy,
  Request,
  Shard,
  Slot,
} from "../../assembly/layout.js";
import { blindDecision, toDecision, toUsage } from "../decision.js";
import type { Machine } from "../engine/machine.js";
import { askPolicy, checkReport } from "../policy/clients.js";
import type { ParsedPolicy } from "../policy/parse.js";
import type { Clock, Decision, PolicyFor, ReportedUsage, Usage } from "../types.js";
import { checkTimeMs, TimeMs } from "../validate.js";
import { callWithKey } from "./keys.js";
import { readPolicy, stagePolicy } from "./staging.js";

/** A key, and where its record was while the handle epoch had this value. */
export interface Bookmark {
  readonly key: string;
  record: number;
  epoch: number;
}

export type Target = string | Bookmark;

/** The policy for a key that turns out to be new: `null` is the default, `undefined` not yet asked. */
export type Chosen = ParsedPolicy | null | undefined;

export type Allowing = Operation.Allow | Operation.AllowAgain;

export const keyOf = (target: Target): string => (typeof target === "string" ? target : target.key);

const SWEEP_RECORDS = 256;
const KNOWN_POLICIES = 1024;
/** Not 0, which is the id of any staged policy. */
const NO_POLICY = -1;

export class Ledger {
  private readonly policiesById = new Map<number, ParsedPolicy>();
  private describedId = NO_POLICY;
  private staged: Chosen = undefined;

  constructor(
    readonly machine: Machine,
    readonly clock: Clock,
    readonly policyFor: PolicyFor | undefined,
    /** That of the client last described. */
    public policy: ParsedPolicy,
  ) {}

  readClock(): void {
    const readingMs = this.clock.now();
    if (!(typeof readingMs === "number" && readingMs >= TimeMs.Min && readingMs <= TimeMs.Max)) {
      checkTimeMs("clock.now()", readingMs);
    }
    this.machine.slotFloats[Slot.ReadingMs >> 3] = readingMs;
  }

  /** Decides and counts, or returns an outcome above `Unavailable` having done neither. */
  allowKey(key: string, cost: number, operation: Allowing): Outcome {
    return callWithKey(this, key, cost, operation);
  }

  allowRecord({ record, epoch }: Bookmark, cost: number, operation: Allowing): Outcome {
    if (record === 0) return Outcome.Undecided;
    if (operation === Operation.Allow) this.readClock();
    return this.machine.core.onRecord(record, epoch, cost, operation);
  }

  /** Brings the limiter's time up to the clock. `calls` is how many calls' upkeep to do. */
  tick(calls: number): void {
    this.readClock();
    this.machine.core.tick(calls);
  }

  /** Reads the clock. */
  nowUs(): number {
    this.tick(0);
    return this.float(Slot.NowUs);
  }

  /** Runs `work` with whatever locks it takes. Where threads share the memory, it may run again, or never. */
  transact<Result>(work: () => Result): Result | Outcome.Unavailable {
    return work();
  }

  /** One operation at the limiter's present time. `request` may add `Request.Describes` to it. Locks stay held. */
  operate(target: Target, request: number, cost: number, argument: number, chosen: Chosen): Outcome {
    this.machine.slotFloats[Slot.Argument >> 3] = argument;
    // The usual call has no choice to stage, and is quicker for not asking.
    const outcome =
      typeof target === "string"
        ? callWithKey(this, target, cost, chosen === undefined ? request : request | this.stageChoice(chosen))
        : this.operateOnBookmark(target, request, cost, chosen);
    const describes = request >= Request.Describes && outcome !== Outcome.NeedsPolicy;
    if (describes && this.float(Slot.PolicyId) !== this.describedId) this.learnPolicy();
    return outcome;
  }

  private operateOnBookmark(bookmark: Bookmark, request: number, cost: number, chosen: Chosen): Outcome {
    const { machine } = this;
    if (bookmark.record) {
      const outcome = machine.core.onRecord(bookmark.record, bookmark.epoch, cost, request);
      if (outcome !== Outcome.Undecided) return outcome;
      bookmark.record = 0;
    }
    const outcome = callWithKey(this, bookmark.key, cost, request | this.stageChoice(chosen));
    if (outcome !== Outcome.NeedsPolicy && (request & Request.Operation) < Operation.Reset) {
      bookmark.epoch = machine.allWords[Header.HandleEpoch >> 2];
      bookmark.record = machine.core.lendRecord();
    }
    return outcome;
  }

  private stageChoice(chosen: Chosen): Choice {
    if (chosen) this.stage(chosen);
    return chosen ? Choice.Staged : chosen === null ? Choice.Default : Choice.NotAsked;
  }

  private stage(policy: ParsedPolicy): void {
    // Two attachments in one thread use the same slot.
    if (policy !== this.staged || this.machine.shared) stagePolicy(this.machine, policy);
    this.staged = policy;
  }

  /** Calls the user's code, so no lock may be held. */
  choose(target: Target): ParsedPolicy | null {
    return askPolicy(this.policyFor, keyOf(target)) ?? null;
  }

  /** Like `choose`, but leaves `policyFor` alone for a known client. */
  chooseIfNew(target: Target): Chosen {
    const isNew =
      this.policyFor && this.step(target, Operation.Peek, 0, 0, undefined) === Outcome.NeedsPolicy;
    return isNew ? this.choose(target) : undefined;
  }

  /** Makes `policy` that of the client just described, whose lock must still be held. */
  private learnPolicy(): void {
    const { machine } = this;
    const address = machine.slotWords[Slot.Policy >> 2];
    if (address === machine.slot + Slot.StagedPolicy) {
      this.policy = this.staged as ParsedPolicy;
      this.describedId = NO_POLICY;
      return;
    }
    const id = this.float(Slot.PolicyId);
    if (this.policiesById.size > KNOWN_POLICIES) this.policiesById.clear();
    this.policy = this.policiesById.get(id) ?? readPolicy(machine, address);
    this.policiesById.set(id, this.policy);
    this.describedId = id;
  }

  /** One whole operation at the limiter's present time. */
  perform(target: Target, request: number, cost: number, argument = 0, chosen?: Chosen): Outcome {
    const outcome = this.step(target, request, cost, argument, chosen);
    if (outcome !== Outcome.NeedsPolicy) return outcome;
    return this.step(target, request, cost, argument, this.choose(target));
  }

  /** `operate`, as a transaction. */
  protected step(target: Target, request: number, cost: number, argument: number, chosen: Chosen): Outcome {
    return this.operate(target, request, cost, argument, chosen);
  }

  float(offset: number): number {
    return this.machine.slotFloats[offset >> 3];
  }

  delayUs(): number {
    return this.float(Slot.GrantUs) - this.float(Slot.NowUs);
  }

  decision(outcome: Outcome): Decision {
    const { slotWords, slotFloats } = this.machine;
    if (outcome === Outcome.Unavailable) return blindDecision(outcome, this.float(Slot.NowUs), this.policy);
    const limitOffset = slotWords[Slot.Blamed >> 2] - slotWords[Slot.Policy >> 2] - Policy.Limits;
    return toDecision(outcome, slotFloats, this.policy, limitOffset / Limit.Bytes);
  }

  usage(): Usage[] {
    return toUsage(this.policy, this.float(Slot.NowUs), (field) => this.float(Slot.Usage + field * 8));
  }

  count(outcome: Outcome): void {
    this.machine.slotFloats[(Slot.Tallies >> 3) + outcome]++;
  }

  /** One transaction, so that the policy cannot change between finding the limit and charging it. */
  adopt(target: Target, report: ReportedUsage): Outcome {
    const chosen = this.chooseIfNew(target) ?? null;
    return this.transact(() => {
      const outcome = this.operate(target, Operation.Peek | Request.Describes, 0, 0, chosen);
      if (outcome !== Outcome.Allowed) return Outcome.Capacity;
      const [index, used] = checkReport(report, this.policy.limits);
      return this.operate(target, Operation.Adopt, used, Policy.Limits + index * Limit.Bytes, chosen);
    });
  }

  setDefaultPolicy(policy: ParsedPolicy): Outcome {
    this.stage(policy);
    return this.transact(() => {
      if (this.machine.core.setDefaultPolicy()) return Outcome.Allowed;
      // Some shards may have taken it.
      this.machine.rollBack();
      return Outcome.Capacity;
    });
  }

  /** Evicts every idle client, a few at a time so that no lock is held long. */
  sweep(): number {
    const before = this.float(Slot.Evictions);
    const { machine } = this;
    for (let index = 0; index < (machine.shared ? Shard.CountWhenShared : 1); index++) {
      const shard = Header.Shards + index * Shard.Bytes;
      for (let left = machine.allWords[(shard + Shard.Places) >> 2]; left > 0; left -= SWEEP_RECORDS) {
        if (this.transact(() => machine.core.sweepShard(shard, SWEEP_RECORDS)) === Outcome.Unavailable) break;
      }
    }
    return this.float(Slot.Evictions) - before;
  }
}
