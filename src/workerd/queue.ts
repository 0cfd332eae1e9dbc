// The workerd build takes its queue from here.
import type { Decision } from "../types.js";
import { Alarms } from "../waiting/alarms.js";
import type { Part } from "../waiting/line.js";
import { Queue as TimerQueue } from "../waiting/queue.js";
import { attend, runDue, schedule } from "./timers.js";

/** Waiters whose requests have all ended have no timer left, so the calls that they hold up move them on. */
class Lines<Line> extends Map<string, Line> {
  override get(key: string): Line | undefined {
    queueMicrotask(() => runDue());
    return super.get(key);
  }
}

export class Queue<Host> extends TimerQueue<Host> {
  override readonly lines: TimerQueue<Host>["lines"] = new Lines();
  override readonly alarms = new Alarms(
    this.host.clock.schedule ? this.host.clock : { now: () => this.host.clock.now(), schedule },
    () => this.host.nowUs(),
  );

  override wait(
    parts: readonly Part<Host>[],
    priority: number,
    maxDelayUs: number,
    signal?: AbortSignal,
  ): Promise<Decision> {
    const pending = super.wait(parts, priority, maxDelayUs, signal);
    const mayBeQueued = parts.some(({ queue }) => queue.depth > 0);
    if (mayBeQueued && !this.host.clock.schedule) attend(pending);
    return pending;
  }
}
