import type { Decision } from "../types.js";
import { toUs } from "../validate.js";
import { unwatchSignal } from "./aborts.js";
import type { Alarm } from "./alarms.js";
import type { Line, Part } from "./line.js";
import type { Queue } from "./queue.js";

/** A forecast may be this much too long, so only a larger overrun is refused ahead of time. */
export const FORECAST_SLACK_US = 1000;

/** Whether waiting is of no use. */
export function isFinal({ retryAfterMs, reason }: Decision): boolean {
  return retryAfterMs === Infinity || reason === "capacity" || reason === "unavailable";
}

/** One call of `wait`. As an alarm, its deadline, which rings after a release due at the same time. */
export class Waiter<Host> implements Alarm {
  rank = Infinity;
  order = 1;
  index = -1;
  /** Until it has been resolved or rejected. */
  waiting = true;
  private refusal: Decision | undefined = undefined;

  constructor(
    private readonly owner: Queue<Host>,
    readonly parts: readonly Part<Host>[],
    private readonly signal: AbortSignal | undefined,
    private readonly resolve: (decision: Decision) => void,
    private readonly reject: (error: unknown) => void,
  ) {}

  /** Does nothing unless it leads all of its lines. */
  tryRelease(line: Line<Host>): void {
    // Waiters on one signal are failed one by one, and none may slip through meanwhile.
    if (this.signal?.aborted) {
      this.fail(this.signal.reason);
      return;
    }
    for (const part of this.parts) {
      const own = part.lane?.line;
      if (own && (own.leader() !== part || own.busy || own.queue.closed)) {
        this.startWaiting();
        return;
      }
    }
    try {
      const result = this.owner.host.attempt(this.parts);
      if (result instanceof Promise) this.awaitAnswer(line, result);
      else this.decided(line, result);
    } catch (error) {
      this.fail(error);
    }
  }

  private awaitAnswer(line: Line<Host>, answer: Promise<Decision>): void {
    const lines = this.parts.flatMap(({ lane }) => (lane ? [lane.line] : []));
    for (const own of lines) own.busy = true;
    // The answer may be a charge already made, so the deadline waits for it.
    this.owner.alarms.clear(this);
    const settled = (act: () => void): void => {
      for (const own of lines) own.busy = false;
      if (this.waiting) act();
      // Another waiter may have come to the front meanwhile, and found the line busy.
      for (const own of lines) if (own.leader()?.waiter !== this) own.ring();
    };
    answer.then(
      (decision) => settled(() => this.decided(line, decision)),
      (error) => settled(() => this.fail(error)),
    );
  }

  private decided(line: Line<Host>, decision: Decision): void {
    const { owner } = this;
    if (decision.allowed) {
      this.resolve(decision);
      owner.agenda.rest();
      this.leave();
      return;
    }
    this.refusal = decision;
    const { host, alarms } = line.queue;
    const delayUs = toUs(decision.retryAfterMs);
    if (isFinal(decision)) {
      this.fail(owner.refusal("refused", this.parts, decision));
    } else if (this.rank < Infinity && owner.host.nowUs() + delayUs > this.rank + FORECAST_SLACK_US) {
      this.fail(owner.refusal("timeout", this.parts, decision));
    } else {
      alarms.set(line, host.nowUs() + Math.min(delayUs, owner.host.recheckUs, host.recheckUs));
      if (this.rank < Infinity) owner.alarms.set(this, this.rank);
      this.startWaiting();
    }
  }

  private startWaiting(): void {
    for (const { lane } of this.parts) lane?.line.startWaiting();
  }

  /** Through the agenda, so that a release which fell due first gets its turn. */
  ring(): void {
    this.owner.agenda.add(this);
  }

  run(): void {
    const { owner, parts } = this;
    const answerIsDue = parts.some((part) => part.lane?.line.busy && part.lane.line.leader() === part);
    if (this.waiting && !answerIsDue) {
      const known = owner.outlook(parts, Infinity) ?? this.refusal;
      this.fail(owner.refusal(known?.reason === "cost" ? "refused" : "timeout", parts, known));
    }
  }

  fail(error: unknown): void {
    this.reject(error);
    this.leave();
  }

  private leave(): void {
    this.waiting = false;
    this.owner.alarms.clear(this);
    if (this.signal) unwatchSignal(this.signal, this);
    for (const part of this.parts) if (part.lane) part.queue.remove(part, part.lane.line);
  }
}
