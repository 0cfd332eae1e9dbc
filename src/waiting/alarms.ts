import type { Clock } from "../types.js";
import { toUs } from "../validate.js";
import { Heap, type Ranked } from "./heap.js";

/** Its `rank` is when it is due, in µs. */
export interface Alarm extends Ranked {
  ring(): void;
}

const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

// A timer keeps the AsyncLocalStorage context it was set in, and this one outlives the request that set it.
const outsideRequests: <Result>(work: () => Result) => Result =
  globalThis.process?.getBuiltinModule?.("node:async_hooks")?.AsyncLocalStorage.snapshot() ??
  ((work) => work());

/** Any number of alarms on one timer, which exists only while an alarm does. */
export class Alarms {
  private readonly heap = new Heap<Alarm>();
  private timerUs = Infinity;
  private stopTimer: (() => void) | undefined = undefined;
  private ringing = false;

  constructor(
    private readonly clock: Clock,
    private readonly nowUs: () => number,
  ) {}

  set(alarm: Alarm, dueUs: number): void {
    this.heap.remove(alarm);
    alarm.rank = dueUs;
    this.heap.add(alarm);
    this.arm();
  }

  clear(alarm: Alarm): void {
    if (alarm.index < 0) return;
    this.heap.remove(alarm);
    this.arm();
  }

  private arm(): void {
    const dueUs = this.heap.items[0]?.rank ?? Infinity;
    // A timer that is too early does no harm, unless there is nothing left for it to keep the process alive for.
    if (this.ringing || (dueUs >= this.timerUs && dueUs < Infinity)) return;
    this.stopTimer?.();
    this.stopTimer = undefined;
    this.timerUs = dueUs;
    if (dueUs === Infinity) return;
    const delayMs = Math.max(0, dueUs - toUs(this.clock.now())) / 1000;
    if (this.clock.schedule) {
      this.stopTimer = this.clock.schedule(this.wake, delayMs);
    } else {
      const timer = outsideRequests(() =>
        setTimeout(this.wake, Math.min(Math.ceil(delayMs), LONGEST_TIMEOUT_MS)),
      );
      this.stopTimer = () => clearTimeout(timer);
    }
  }

  private readonly wake = (): void => {
    this.timerUs = Infinity;
    this.stopTimer = undefined;
    this.ringing = true;
    try {
      // Timers fire early and late, so only the clock says what is due.
      const nowUs = this.nowUs();
      for (let alarm = this.heap.items[0]; alarm?.rank <= nowUs; alarm = this.heap.items[0]) {
        this.heap.remove(alarm);
        alarm.ring();
      }
    } finally {
      this.ringing = false;
      this.arm();
    }
  };
}
