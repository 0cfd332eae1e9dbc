import { Header, Operation, Outcome, Request, Slot } from "../../assembly/layout.js";
import { BuriedReceipts, type ReceiptFields } from "../buried.js";
import { GUESSED_RETRY_MS, REASONS, retryAfterMs, tightest } from "../decision.js";
import { isWasm } from "../engine/memory.js";
import { RateLimitError } from "../errors.js";
import { parseRepeated } from "../policy/clients.js";
import { parsePolicy } from "../policy/parse.js";
import { type SharedLimiter, toShared } from "../threads/sharing.js";
import type {
  AttachOptions,
  Charge,
  Decision,
  Key,
  PauseOptions,
  Policy,
  RateLimiterOptions,
  Reason,
  RefundOptions,
  ReportedUsage,
  Reservation,
  ReserveOptions,
  Stats,
  Usage,
} from "../types.js";
import {
  checkBatch,
  checkChargedUs,
  checkCost,
  checkKey,
  checkPauseEndMs,
  checkReserveUs,
  checkWhole,
  misuse,
  toUs,
} from "../validate.js";
import { type Store, WaitingLimiter } from "../waiting/limiter.js";
import type { Part } from "../waiting/line.js";
import { allowKeys, allowRecords, type Costs } from "./batch.js";
import { chargeAll } from "./charges.js";
import { FewKeys } from "./few-keys.js";
import { ClientHandle } from "./handle.js";
import { type Chosen, keyOf, type Ledger, type Target } from "./ledger.js";
import { attachLedger, openLedger } from "./open.js";
import { cancelReceipt, copyReceipt } from "./reservations.js";
import { readStats } from "./stats.js";

type Parts = readonly Part<{ limiter: RateLimiter }>[];

/** How soon a waiter notices another thread's refund, reset or change of policy. */
const SHARED_RECHECK_US = 250_000;

/** For calls that have no refusal to return. */
function insist(outcome: Outcome): void {
  if (outcome === Outcome.Capacity || outcome === Outcome.Unavailable) {
    throw new RateLimitError("refused", REASONS[outcome] as Reason, GUESSED_RETRY_MS);
  }
}

export class RateLimiter extends WaitingLimiter<RateLimiter> {
  /** @internal */
  readonly ledger: Ledger;
  /** @internal */
  fewKeys: FewKeys | undefined = new FewKeys(this);
  private buried: BuriedReceipts | undefined = undefined;

  constructor(options: RateLimiterOptions);
  /** @internal */
  constructor(options: AttachOptions, attach: () => Ledger);
  constructor(options: RateLimiterOptions, attach?: () => Ledger) {
    super(options);
    this.ledger = attach ? attach() : openLedger(options);
  }

  /** The limiter that another thread has shared. */
  static attach(shared: SharedLimiter, options: AttachOptions = {}): RateLimiter {
    return new RateLimiter(options, () => attachLedger(shared, options));
  }

  /** A value to post to a worker, for `RateLimiter.attach`. */
  share(): SharedLimiter {
    const { machine, policy, clock } = this.ledger;
    if (!machine.shared) misuse("shared", "true for share()", false);
    return toShared(machine.memory, policy.json, clock, machine.allWords[Header.SharesTime >> 2] === 1);
  }

  get engine(): "wasm" | "ts" {
    return isWasm(this.ledger.machine.memory) ? "wasm" : "ts";
  }

  /** Clients held. */
  get size(): number {
    return this.ledger.machine.core.clientCount();
  }

  /** The limiter's time in milliseconds: the largest reading of its clock so far. */
  now(): number {
    return this.ledger.nowUs() / 1000;
  }

  /** Charges the cost and returns true, or charges nothing and returns false. */
  allow(key: Key, cost = 1): boolean {
    const handle = this.fewKeys?.handleFor(key);
    if (handle) return handle.allow(cost);
    const name = checkKey(key);
    const waits = this.watched && this.queueDepth(name) > 0;
    const outcome = waits ? Outcome.Undecided : this.ledger.allowKey(name, checkCost(cost), Operation.Allow);
    return outcome === Outcome.Allowed || this.finishAllow(name, cost, outcome);
  }

  /** @internal The rest of an `allow` that the core did not admit. */
  finishAllow(target: Target, cost: number, outcome: Outcome): boolean {
    if (outcome > Outcome.Unavailable) return this.consume(target as Key, cost).allowed;
    if (this.watched) {
      this.ledger.perform(target, Operation.Peek, cost);
      this.report(target, cost, outcome);
    }
    return false;
  }

  /** Like `allow`, with the details. */
  consume(key: Key, cost = 1): Decision {
    const target = this.start(key, cost);
    return this.ledger.decision(this.record(target, Operation.Consume | Request.Describes, cost, 0));
  }

  /** What `consume` would decide, with nothing charged. */
  peek(key: Key, cost = 1): Decision {
    return this.outlook(key, cost);
  }

  /** Seconds until `allow` would pass: 0 if now, `Infinity` if never. */
  retryAfter(key: Key, cost = 1): number {
    const outcome = this.decide(this.start(key, cost), Operation.Peek, cost, 0);
    return toUs(retryAfterMs(outcome, this.ledger.delayUs())) / 1e6;
  }

  /** The state of each of the client's limits. */
  usage(key: Key): Usage[] {
    insist(this.ledger.perform(this.start(key, 0), Operation.Peek | Request.Describes, 0));
    return this.ledger.usage();
  }

  client(key: Key): ClientHandle {
    return new ClientHandle(this, checkKey(key));
  }

  /** 1 for each call admitted and 0 for each refused, decided in order at one clock reading. */
  allowMany(keys: ArrayLike<Key | ClientHandle>, costs: number | ArrayLike<number> = 1): Uint8Array {
    const [items, checkedCosts] = checkBatch(keys, costs);
    const { ledger } = this;
    if (this.waiters?.depth) for (const item of items) this.waiters.settledLine(keyOf(this.target(item)));
    ledger.tick(items.length);
    const results = new Uint8Array(items.length);
    const batches = !this.watched && !ledger.machine.shared;
    const decided = batches ? allowRecords(ledger.machine, this, items, checkedCosts, results) : 0;
    if (decided < items.length)
      this.allowEach(items, checkedCosts, decided, results, batches && !ledger.policyFor);
    return results;
  }

  private allowEach(
    keys: readonly (Key | ClientHandle)[],
    costs: Costs,
    from: number,
    results: Uint8Array,
    batches: boolean,
  ): void {
    const { ledger } = this;
    // Every key is checked, and `policyFor` asked about each that is not held, before anything is charged.
    const targets = new Array<Target>(keys.length);
    for (let index = 0; index < keys.length; index++) targets[index] = this.target(keys[index]);
    const chosen = ledger.policyFor && targets.map((target) => ledger.chooseIfNew(target));
    for (let index = from; index < targets.length; ) {
      const batched = batches ? allowKeys(ledger.machine, targets, index, costs, results) : 0;
      if (batched === 0) {
        const cost = typeof costs === "number" ? costs : costs[index];
        results[index] = +this.allowAgain(targets[index], cost, chosen?.[index]);
      }
      index += batched || 1;
    }
  }

  /** `allow`, at the reading that the last call left. */
  private allowAgain(target: Target, cost: number, chosen: Chosen): boolean {
    let outcome = Outcome.Undecided;
    if (!this.watched) {
      outcome =
        typeof target === "string"
          ? this.ledger.allowKey(target, cost, Operation.AllowAgain)
          : this.ledger.allowRecord(target, cost, Operation.AllowAgain);
    }
    if (outcome > Outcome.Unavailable) outcome = this.record(target, Operation.Consume, cost, 0, chosen);
    return outcome === Outcome.Allowed;
  }

  /** Charges every part, or none. */
  allowAll(charges: readonly Charge<RateLimiter>[]): boolean {
    return this.consumeAll(charges).allowed;
  }

  /** Like `allowAll`, with the decision of the part that must wait longest, or has the least left. */
  consumeAll(charges: readonly Charge<RateLimiter>[]): Decision {
    const parts = this.parts(charges);
    const blocked = parts.some(({ queue, key, cost }) => cost > 0 && queue.settledLine(key));
    const decision = blocked
      ? parts.map(({ queue, key, cost }) => queue.host.limiter.peek(key, cost)).reduce(tightest)
      : this.attempt(parts);
    if (decision.reason) this.queue().refused(parts, decision.reason, decision.retryAfterMs);
    return decision;
  }

  /** Grants as many as fit now of `count` items of `cost` each, and returns how many. */
  take(key: Key, count: number, cost = 1): number {
    checkWhole("count", count, 0);
    const target = this.start(key, cost);
    if (count === 0 || cost === 0) return count;
    return this.record(target, Operation.Take, cost, count) === Outcome.Allowed
      ? this.ledger.float(Slot.Argument)
      : 0;
  }

  /** Charges the cost at the earliest time that it fits, and tells how far off that is. */
  reserve(key: Key, cost = 1, options?: ReserveOptions): Reservation {
    const maxDelayUs = checkReserveUs(options);
    const target = this.start(key, cost);
    const outcome = this.record(target, Operation.Reserve, cost, maxDelayUs);
    const ok = outcome === Outcome.Allowed;
    const delayUs = this.ledger.delayUs();
    let receipt = ok && cost > 0 ? copyReceipt(this.ledger) : undefined;
    return {
      ok,
      delayMs: ok ? delayUs / 1000 : retryAfterMs(outcome, delayUs),
      reason: REASONS[outcome],
      cancel: () => {
        const held = receipt;
        receipt = undefined;
        if (held) this.cancel(target, held);
      },
    };
  }

  /** Charges the cost whatever the limits say, as when an estimate proves too low. */
  charge(key: Key, cost = 1): void {
    insist(this.ledger.perform(this.start(key, cost), Operation.Charge, cost));
  }

  /** Gives back units that were charged. Use never falls below zero. */
  refund(key: Key, cost = 1, options: RefundOptions = {}): void {
    const chargedUs = checkChargedUs(options);
    this.relieve(this.start(key, cost), Operation.Refund, cost, chargedUs, null);
  }

  /** Refuses the client for a time, as after a 429 or a ban. It never shortens an earlier pause. */
  pause(key: Key, options: PauseOptions): void {
    const target = this.start(key, 0);
    const untilUs = toUs(checkPauseEndMs(options, this.ledger.float(Slot.NowUs) / 1000));
    insist(this.ledger.perform(target, Operation.Pause, 0, untilUs));
  }

  /** Raises one limit's use to what a server reports. It never lowers it, as requests may be in flight. */
  adoptUsage(key: Key, report: ReportedUsage): void {
    insist(this.ledger.adopt(this.start(key, 0), report));
  }

  /** Changes the policy of every client that has none of its own, keeping what they have used. */
  setPolicy(policy: Policy): void {
    const parsed = parsePolicy(policy);
    // Old policies are freed as upkeep moves idle clients off them, so a change pays for some.
    this.ledger.tick(1024);
    insist(this.ledger.setDefaultPolicy(parsed));
    this.waiters?.replan();
  }

  /** Gives a client a policy of its own, or with `undefined` takes it away. It keeps what it has used. */
  setClientPolicy(key: Key, policy: Policy | undefined): void {
    const name = checkKey(key);
    const chosen = policy === undefined ? this.ledger.choose(name) : parseRepeated(policy);
    this.ledger.tick(1);
    this.relieve(name, policy === undefined ? Operation.Unpin : Operation.Pin, 0, 0, chosen);
  }

  /** Forgets what a client has used, and any pause. Its own policy stays. */
  reset(key: Key): void {
    this.relieve(this.start(key, 0), Operation.Reset, 0, 0, null);
  }

  /** Evicts every idle client now, and returns how many. */
  sweep(): number {
    this.ledger.tick(0);
    return this.ledger.sweep();
  }

  stats(): Stats {
    return readStats(this.ledger.machine, this.queueDepth());
  }

  private target(key: unknown): Target {
    if (!(key instanceof ClientHandle)) return checkKey(key);
    return key.owner === this ? key : misuse("a handle", "from this limiter", key.key);
  }

  /** Checks a call's key and cost, lets earlier calls of `wait` go first, and reads the clock. */
  private start(key: Key, cost: number, settles = true): Target {
    const target = (typeof key === "object" ? undefined : this.fewKeys?.handleFor(key)) ?? this.target(key);
    checkCost(cost);
    if (this.watched && settles) this.waiters?.settledLine(keyOf(target));
    this.ledger.tick(1);
    return target;
  }

  /** Refuses a call that would overtake `aheadCost`, leaving a forecast of its turn in the slot. */
  private decide(
    target: Target,
    request: number,
    cost: number,
    argument: number,
    chosen?: Chosen,
    aheadCost = this.watched && cost > 0 ? this.waiters?.lines.get(keyOf(target))?.totalCost : 0,
  ): Outcome {
    if (!aheadCost) return this.ledger.perform(target, request, cost, argument, chosen);
    const forecast = Operation.Forecast | (request & Request.Describes);
    const outcome = this.ledger.perform(target, forecast, cost, aheadCost, chosen);
    return outcome < Outcome.Cost ? Outcome.Queued : outcome;
  }

  /** Decides, counts, and reports a refusal. */
  private record(target: Target, request: number, cost: number, argument: number, chosen?: Chosen): Outcome {
    // `decide` would come to the same, but the usual call is quicker without it.
    const outcome = this.watched
      ? this.decide(target, request, cost, argument, chosen)
      : this.ledger.perform(target, request, cost, argument, chosen);
    this.ledger.count(outcome);
    if (outcome !== Outcome.Allowed && this.watched) this.report(target, cost, outcome);
    return outcome;
  }

  private report(target: Target, cost: number, outcome: Outcome): void {
    const reason = REASONS[outcome] as Reason;
    this.emit("refused", {
      key: keyOf(target),
      cost,
      reason,
      retryAfterMs: retryAfterMs(outcome, this.ledger.delayUs()),
    });
  }

  private outlook(key: Key, cost: number, aheadCost?: number): Decision {
    const target = this.start(key, cost, aheadCost === undefined);
    const request = Operation.Peek | Request.Describes;
    return this.ledger.decision(this.decide(target, request, cost, 0, undefined, aheadCost));
  }

  /** An operation after which the client's waiters may go sooner. */
  private relieve(
    target: Target,
    operation: Operation,
    cost: number,
    argument: number,
    chosen: Chosen,
  ): void {
    insist(this.ledger.perform(target, operation, cost, argument, chosen));
    this.waiters?.replan(keyOf(target));
  }

  private cancel(target: Target, receipt: ReceiptFields): void {
    this.buried ??= new BuriedReceipts();
    cancelReceipt(this.ledger, this.buried, target, receipt);
    this.waiters?.replan(keyOf(target));
  }

  /** Charges the parts whoever is waiting, and counts an admission in each of their limiters. */
  private attempt(parts: Parts): Decision {
    let decision: Decision;
    if (parts.length === 1) {
      const { queue, key, cost } = parts[0];
      const { limiter } = queue.host;
      const target = limiter.start(key, cost, false);
      decision = limiter.ledger.decision(
        limiter.ledger.perform(target, Operation.Consume | Request.Describes, cost, 0),
      );
    } else {
      decision = chargeAll(
        parts.map(({ queue, key, cost }) => ({ ledger: queue.host.limiter.ledger, key, cost })),
      );
    }
    if (decision.allowed) for (const { queue } of parts) queue.host.limiter.ledger.count(Outcome.Allowed);
    return decision;
  }

  /** @internal */
  protected store(): Store<{ limiter: RateLimiter }> {
    const { ledger } = this;
    return {
      clock: ledger.clock,
      recheckUs: ledger.machine.shared ? SHARED_RECHECK_US : Infinity,
      nowUs: () => ledger.nowUs(),
      attempt: (parts) => this.attempt(parts),
      outlook: ({ key, cost }, aheadCost) => this.outlook(key, cost, aheadCost),
      countRefusal: (reason) => ledger.count(REASONS.indexOf(reason)),
    };
  }
}
