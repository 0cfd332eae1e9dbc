// Waiters, in a line for each key. A waiter on several keys stands in each of their lines, and is tried
// when it leads them all. All lines follow one order, priority then arrival, so they cannot deadlock.
import { RateLimitError } from "../errors.js";
import type { Clock, Decision, Reason } from "../types.js";
import { toUs } from "../validate.js";
import { unwatchSignal, watchSignal } from "./aborts.js";
import { type Alarm, Alarms } from "./alarms.js";
import { Heap, type Ranked } from "./heap.js";

/** One key's share of a charge. */
export interface Part<Host> {
  readonly queue: Queue<Host>;
  readonly key: string;
  cost: number;
}

/** What a queue needs of its limiter. */
export interface QueueHost<Host> {
  readonly clock: Clock;
  /** The longest sleep, where others can change the state unseen. */
  readonly recheckUs: number;
  nowUs(): number;
  /** Charges all the parts now, or none. Counts only an admission. */
  attempt(parts: readonly Part<Host>[]): Decision | Promise<Decision>;
  /** Why and for how long `part` must wait behind `aheadCost`, if that can be told at once. */
  outlook?(part: Part<Host>, aheadCost: number): Decision;
  refused(part: Part<Host>, reason: Reason, retryAfterMs: number): void;
  depthChanged(depth: number): void;
}

interface Place<Host> extends Ranked {
  readonly waiter: Waiter<Host>;
  readonly line: Line<Host>;
  readonly cost: number;
}

/** Lines re-planned in one turn of the event loop. */
const REPLAN_LINES = 1024;
/** A forecast may be this much too long, so only a larger overrun is refused ahead of time. */
const FORECAST_SLACK_US = 1000;

let arrivals = 0;
/** Lines to look at. Working through a list keeps a long run of releases off the call stack. */
const agenda: Line<unknown>[] = [];
let serving = false;

/** Whether a waiter has been released and has yet to run. No one is charged meanwhile, in case it stalls. */
let yielding = false;

function serve<Host>(line?: Line<Host>): void {
  if (line) agenda.push(line as Line<unknown>);
  if (serving) return;
  serving = true;
  try {
    while (agenda.length > 0 && !yielding) {
      const next = agenda.pop() as Line<unknown>;
      next.items[0]?.waiter.tryRelease(next);
    }
  } finally {
    serving = false;
  }
}

function resume(): void {
  yielding = false;
  serve();
}

class Line<Host> extends Heap<Place<Host>> implements Alarm {
  rank = 0;
  order = 0;
  index = -1;
  totalCost = 0;
  /** No one in the line has a higher rank than this. */
  lastRank = -Infinity;
  /** While a remote decision is under way. */
  busy = false;

  constructor(
    readonly queue: Queue<Host>,
    readonly key: string,
  ) {
    super();
  }

  ring(): void {
    serve(this);
  }
}

/** As an alarm, its deadline, which rings after a release that is due at the same time. */
class Waiter<Host> implements Alarm {
  rank = Infinity;
  order = 1;
  index = -1;
  places: Place<Host>[] = [];
  refusal: Decision | undefined;

  constructor(
    readonly owner: Queue<Host>,
    readonly parts: readonly Part<Host>[],
    readonly signal: AbortSignal | undefined,
    readonly resolve: (decision: Decision) => void,
    readonly reject: (error: unknown) => void,
  ) {}

  tryRelease(line: Line<Host>): void {
    // Waiters on one signal are failed one by one, and none may slip through meanwhile.
    if (this.signal?.aborted) {
      this.fail(this.signal.reason);
      return;
    }
    const { places } = this;
    for (const place of places) if (place.index > 0 || place.line.busy || place.line.queue.closed) return;
    try {
      const result = this.owner.host.attempt(this.parts);
      if (result instanceof Promise) {
        for (const place of places) place.line.busy = true;
        // The answer may be a charge already made, so the deadline waits for it.
        this.owner.alarms.clear(this);
        const settled = (act: () => void): void => {
          for (const place of places) place.line.busy = false;
          if (this.places.length > 0) act();
          // Another waiter may have come to the front meanwhile, and found the line busy.
          for (const place of places) if (place.index !== 0) serve(place.line);
        };
        result.then(
          (decision) => settled(() => this.decided(line, decision)),
          (error) => settled(() => this.fail(error)),
        );
      } else {
        this.decided(line, result);
      }
    } catch (error) {
      this.fail(error);
    }
  }

  private decided(line: Line<Host>, decision: Decision): void {
    if (decision.allowed) {
      this.resolve(decision);
      if (!line.queue.host.clock.schedule) {
        yielding = true;
        Promise.resolve().then(resume);
      }
      this.leave();
      return;
    }
    this.refusal = decision;
    const { host, alarms } = line.queue;
    const delayUs = toUs(decision.retryAfterMs);
    if (isFinal(decision)) this.refuse("refused", decision);
    else if (this.owner.host.nowUs() + delayUs > this.rank + FORECAST_SLACK_US)
      this.refuse("timeout", decision);
    else {
      alarms.set(line, host.nowUs() + Math.min(delayUs, this.owner.host.recheckUs, host.recheckUs));
      if (this.rank < Infinity) this.owner.alarms.set(this, this.rank);
    }
  }

  ring(): void {
    this.refuse("timeout", this.owner.outlook(this.parts, Infinity) ?? this.refusal);
  }

  private refuse(code: "refused" | "timeout", decision: Decision | undefined): void {
    this.fail(this.owner.refusal(code, this.parts, decision));
  }

  fail(error: unknown): void {
    this.reject(error);
    this.leave();
  }

  private leave(): void {
    const { places, owner } = this;
    this.places = [];
    owner.alarms.clear(this);
    if (this.signal) unwatchSignal(this.signal, this);
    const led = places.filter((place) => place.index === 0);
    for (const place of places) place.line.queue.remove(place);
    for (const { line } of led) if (line.items.length > 0) serve(line);
  }
}

/** Whether waiting is of no use. */
function isFinal({ retryAfterMs, reason }: Decision): boolean {
  return retryAfterMs === Infinity || reason === "capacity" || reason === "unavailable";
}

export class Queue<Host> {
  readonly lines = new Map<string, Line<Host>>();
  readonly alarms: Alarms;
  depth = 0;
  /** How many calls of `wait` have been charged before they returned. */
  admittedAtOnce = 0;
  closed = false;
  private stale: Iterator<Line<Host>, undefined> | undefined;
  private readonly replanAlarm: Alarm = { rank: 0, order: 0, index: -1, ring: () => this.replanSome() };

  constructor(
    readonly host: Host & QueueHost<Host>,
    private readonly maxDepth: number,
    private readonly maxLineDepth: number,
  ) {
    this.alarms = new Alarms(host.clock, () => host.nowUs());
  }

  /** The longest outlook among the parts, for a waiter of `rank` that joins now. */
  outlook(parts: readonly Part<Host>[], rank: number): Decision | undefined {
    let worst: Decision | undefined;
    for (const part of parts) {
      const line = part.queue.lines.get(part.key);
      const decision = part.queue.host.outlook?.(part, line && rank >= line.lastRank ? line.totalCost : 0);
      if (decision && !decision.allowed && decision.retryAfterMs > (worst?.retryAfterMs ?? -1))
        worst = decision;
    }
    return worst;
  }

  /** Counts and reports a refused charge in each of its parts' limiters. */
  refused(parts: readonly Part<Host>[], reason: Reason, retryAfterMs: number): void {
    for (const part of parts) part.queue.host.refused(part, reason, retryAfterMs);
  }

  refusal(code: RateLimitError["code"], parts: readonly Part<Host>[], decision?: Decision): RateLimitError {
    const [part] = parts;
    const line = part.queue.lines.get(part.key);
    const reason = code === "closed" ? "unavailable" : (code !== "overflow" && decision?.reason) || "queued";
    const retryAfterMs =
      code === "closed"
        ? Infinity
        : (decision?.retryAfterMs ?? Math.max(0, (line?.rank ?? 0) - this.host.nowUs()) / 1000);
    this.refused(parts, reason, retryAfterMs);
    return new RateLimitError(code, reason, retryAfterMs, decision);
  }

  wait(
    parts: readonly Part<Host>[],
    priority: number,
    maxDelayUs: number,
    signal?: AbortSignal,
  ): Promise<Decision> {
    if (signal?.aborted) return Promise.reject(signal.reason);
    if (this.closed || parts.some(({ queue }) => queue.closed))
      return Promise.reject(this.refusal("closed", parts));
    const queued = parts.filter(({ cost }) => cost > 0);
    const alone = !queued.some(({ queue, key }) => queue.lines.has(key));
    let known: Decision | undefined;
    if (queued.length === 0 || (alone && this.host.outlook)) {
      const result = this.host.attempt(parts);
      if (result instanceof Promise) return result;
      if (result.allowed) {
        this.admittedAtOnce++;
        return Promise.resolve(result);
      }
      known = result;
    } else {
      known = this.outlook(queued, -priority);
    }
    if (known && isFinal(known)) return Promise.reject(this.refusal("refused", parts, known));
    if (known && toUs(known.retryAfterMs) > maxDelayUs + (alone ? 0 : FORECAST_SLACK_US)) {
      return Promise.reject(this.refusal("timeout", parts, known));
    }
    if (queued.some(({ queue, key }) => queue.isFull(key))) {
      return Promise.reject(this.refusal("overflow", parts, known));
    }
    return new Promise((resolve, reject) => {
      const waiter = new Waiter(this, parts, signal, resolve, reject);
      const order = arrivals++;
      waiter.places = queued.map((part) => part.queue.add(part, waiter, -priority, order));
      if (signal) watchSignal(signal, waiter);
      if (maxDelayUs < Infinity) this.alarms.set(waiter, this.host.nowUs() + maxDelayUs);
      const [first] = waiter.places;
      for (const { queue } of queued) queue.host.depthChanged(queue.depth);
      if (first.index === 0) serve(first.line);
      if (maxDelayUs === 0 && waiter.index >= 0 && this.host.outlook) waiter.ring();
    });
  }

  private isFull(key: string): boolean {
    return this.depth >= this.maxDepth || (this.lines.get(key)?.items.length ?? 0) >= this.maxLineDepth;
  }

  private add({ key, cost }: Part<Host>, waiter: Waiter<Host>, rank: number, order: number): Place<Host> {
    let line = this.lines.get(key);
    if (!line) {
      line = new Line(this, key);
      this.lines.set(key, line);
    }
    const place = { rank, order, index: -1, waiter, line, cost };
    line.add(place);
    line.totalCost += cost;
    line.lastRank = Math.max(line.lastRank, rank);
    this.depth++;
    return place;
  }

  remove(place: Place<Host>): void {
    const { line } = place;
    line.remove(place);
    // A large cost can swallow small ones in the sum, and 0 would mean that no one waits.
    line.totalCost = Math.max(line.totalCost - place.cost, line.items[0]?.cost ?? 0);
    if (line.items.length === 0) {
      this.lines.delete(line.key);
      this.alarms.clear(line);
    }
    if (--this.depth === 0) this.alarms.clear(this.replanAlarm);
    this.host.depthChanged(this.depth);
  }

  /** Tries a key's waiters again, or everyone's, after a change that may have brought their time forward. */
  replan(key?: string): void {
    if (key === undefined) {
      this.stale = this.lines.values();
      this.replanSome();
    } else {
      this.lines.get(key)?.ring();
    }
  }

  private replanSome(): void {
    for (let count = 0; count < REPLAN_LINES; count++) {
      const line = this.stale?.next().value;
      if (!line) return;
      line.ring();
    }
    if (this.depth > 0) this.alarms.set(this.replanAlarm, this.host.nowUs() + 1);
  }

  close(): void {
    this.closed = true;
    for (const line of this.lines.values()) {
      // From the back, so that no one comes to the front and is released meanwhile.
      for (let place = line.items.at(-1); place; place = line.items.at(-1)) {
        place.waiter.fail(this.refusal("closed", place.waiter.parts));
      }
    }
  }
}
