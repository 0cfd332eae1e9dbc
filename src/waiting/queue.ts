// Waiters, in a line for each key. A waiter on several keys stands in each of their lines, and is tried
// when it leads them all. All lines follow one order, priority then arrival, so they cannot deadlock.
import { GUESSED_RETRY_MS } from "../decision.js";
import { RateLimitError } from "../errors.js";
import type { Clock, Decision, Reason } from "../types.js";
import { toUs } from "../validate.js";
import { watchSignal } from "./aborts.js";
import { Agenda } from "./agenda.js";
import { type Alarm, Alarms } from "./alarms.js";
import { Line, type Part } from "./line.js";
import { FORECAST_SLACK_US, isFinal, Waiter } from "./waiter.js";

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

/** Lines re-planned in one turn of the event loop. */
const REPLAN_LINES = 1024;

// All limiters take turns, since any released waiter may stall the others. Manual time cannot stall.
const realTime = new Agenda(true);
const manualTime = new Agenda(false);

export class Queue<Host> {
  readonly lines = new Map<string, Line<Host>>();
  readonly alarms: Alarms;
  readonly agenda: Agenda;
  depth = 0;
  closed = false;
  private stale: Iterator<Line<Host>, undefined> | undefined = undefined;
  private readonly replanAlarm: Alarm = { rank: 0, order: 0, index: -1, ring: () => this.replanSome() };

  constructor(
    readonly host: Host & QueueHost<Host>,
    private readonly maxDepth: number,
    private readonly maxLineDepth: number,
  ) {
    this.alarms = new Alarms(host.clock, () => host.nowUs());
    this.agenda = host.clock.manual ? manualTime : realTime;
  }

  /** The key's line, once those in it who could go at once have gone, so that they hold up no other call. */
  settledLine(key: string): Line<Host> | undefined {
    const line = this.lines.get(key);
    for (let size = 0; line?.untried && line.size !== size; line.run()) size = line.size;
    return line?.size ? line : undefined;
  }

  /** The longest outlook among the parts, for a waiter of `rank` that joins now. */
  outlook(parts: readonly Part<Host>[], rank: number): Decision | undefined {
    let worst: Decision | undefined;
    for (const part of parts) {
      const line = part.cost > 0 ? part.queue.lines.get(part.key) : undefined;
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
    const reason = code === "closed" ? "unavailable" : (code !== "overflow" && decision?.reason) || "queued";
    const retryAfterMs = code === "closed" ? Infinity : (decision?.retryAfterMs ?? this.nextTryMs(part));
    this.refused(parts, reason, retryAfterMs);
    return new RateLimitError(code, reason, retryAfterMs, decision);
  }

  /** Until the key's leader is tried again. Never 0, on which a caller that retries would spin. */
  private nextTryMs({ queue, key }: Part<Host>): number {
    const line = queue.lines.get(key);
    const delayUs = line && line.index >= 0 ? line.rank - queue.host.nowUs() : 0;
    return delayUs > 0 ? delayUs / 1000 : GUESSED_RETRY_MS;
  }

  wait(
    parts: readonly Part<Host>[],
    priority: number,
    maxDelayUs: number,
    signal?: AbortSignal,
  ): Promise<Decision> {
    if (signal?.aborted) return Promise.reject(signal.reason);
    // Not `-priority`: a -0 would turn the field of every waiter into a boxed double.
    const rank = 0 - priority;
    let { closed } = this;
    let isFree = true;
    let isAlone = true;
    let isFirst = true;
    let isFull = false;
    let mayNotFit = false;
    for (const { queue, key, cost } of parts) {
      closed ||= queue.closed;
      if (cost === 0) continue;
      const line =
        queue.isFull(queue.lines.get(key)) || maxDelayUs === 0
          ? queue.settledLine(key)
          : queue.lines.get(key);
      isFree = false;
      isAlone &&= !line;
      isFirst &&= !line || (!line.untried && rank < (line.leader() as Part<Host>).rank);
      isFull ||= queue.isFull(line);
      if (line && cost > line.fittingCost) mayNotFit = true;
    }
    if (closed) return Promise.reject(this.refusal("closed", parts));

    // In real time even a call that could go at once is charged only after its caller's code has run.
    let known: Decision | undefined;
    const triesNow = isFull ? isFirst : isAlone && (maxDelayUs === 0 || !this.agenda.rests);
    if (isFree || (triesNow && this.host.outlook)) {
      const result = this.host.attempt(parts);
      if (result instanceof Promise || result.allowed) return Promise.resolve(result);
      known = result;
    } else if (!isAlone && (isFull || mayNotFit || maxDelayUs < Infinity)) {
      known = this.outlook(parts, rank);
    }
    if (known && isFinal(known)) return Promise.reject(this.refusal("refused", parts, known));
    if (known && toUs(known.retryAfterMs) > maxDelayUs + (isAlone ? 0 : FORECAST_SLACK_US)) {
      return Promise.reject(this.refusal("timeout", parts, known));
    }
    if (isFull) return Promise.reject(this.refusal("overflow", parts, known));
    return new Promise((resolve, reject) => {
      const waiter = new Waiter(this, parts, signal, resolve, reject);
      let led: Line<Host> | undefined;
      for (const part of parts) {
        part.waiter = waiter;
        const line = part.cost > 0 ? part.queue.add(part, rank, mayNotFit) : undefined;
        if (line?.leader() === part) led = line;
      }
      if (signal) watchSignal(signal, waiter);
      if (maxDelayUs < Infinity) this.alarms.set(waiter, this.host.nowUs() + maxDelayUs);
      if (led && this.host.outlook) {
        if (maxDelayUs === 0) led.run();
        this.agenda.rest();
      }
      led?.ring();
      if (maxDelayUs === 0 && this.host.outlook) waiter.run();
    });
  }

  private isFull(line: Line<Host> | undefined): boolean {
    return this.depth >= this.maxDepth || (line?.size ?? 0) >= this.maxLineDepth;
  }

  private add(part: Part<Host>, rank: number, fits: boolean): Line<Host> {
    let line = this.lines.get(part.key);
    if (!line) {
      line = new Line(this, part.key, this.agenda.rests && this.host.outlook !== undefined);
      this.lines.set(part.key, line);
    }
    part.rank = rank;
    line.add(part);
    if (fits) line.fittingCost = Math.max(line.fittingCost, part.cost);
    this.host.depthChanged(++this.depth);
    return line;
  }

  remove(part: Part<Host>, line: Line<Host>): void {
    const led = line.leader() === part;
    line.remove(part);
    if (--this.depth === 0) this.alarms.clear(this.replanAlarm);
    this.host.depthChanged(this.depth);
    if (line.size === 0) {
      this.lines.delete(line.key);
      this.alarms.clear(line);
    } else if (led) {
      this.agenda.addFirst(line);
    }
  }

  /** Tries a key's waiters again, or everyone's, after a change that may have brought their time forward. */
  replan(key?: string): void {
    if (key === undefined) {
      this.stale = this.lines.values();
      this.replanSome();
    } else {
      this.replanLine(this.lines.get(key));
    }
  }

  private replanLine(line: Line<Host> | undefined): void {
    if (!line) return;
    line.fittingCost = 0;
    this.agenda.rest();
    line.ring();
  }

  private replanSome(): void {
    for (let count = 0; count < REPLAN_LINES; count++) {
      const line = this.stale?.next().value;
      if (!line) return;
      this.replanLine(line);
    }
    if (this.depth > 0) this.alarms.set(this.replanAlarm, this.host.nowUs() + 1);
  }

  close(): void {
    for (const key of this.lines.keys()) this.settledLine(key);
    this.closed = true;
    for (const line of this.lines.values()) {
      for (let part = line.leader(); part?.waiter; part = line.leader()) {
        part.waiter.fail(this.refusal("closed", part.waiter.parts));
      }
    }
  }
}
