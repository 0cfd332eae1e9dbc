import type { Clock } from "./types.js";
import { checkTimeMs, toUs } from "./validate.js";

/** A class, since compiled code reads a field more cheaply than a variable of the module. */
class SystemClock implements Clock {
  private readonly timer = performance;
  private readonly originMs = performance.timeOrigin;

  now(): number {
    return this.originMs + this.timer.now();
  }
}

/** Milliseconds since the Unix epoch. Monotonic: setting the system date does not move it. */
export const systemClock: Clock = new SystemClock();

/** A clock for tests and simulations. It drives waiting too. */
export class ManualClock implements Clock {
  readonly manual = true;
  private startMs: number;
  /** Kept apart, since adding small steps to an epoch-sized number would round each one. */
  private elapsedMs = 0;
  private readonly dueUs = new Map<() => void, number>();

  constructor(startMs = 0) {
    this.startMs = checkTimeMs("startMs", startMs);
  }

  now(): number {
    return this.startMs + this.elapsedMs;
  }

  /** Jumps, as after a stall: whatever is due runs at the new time. */
  set(ms: number): void {
    this.move(ms, 0);
  }

  advance(ms: number): void {
    this.move(this.startMs, this.elapsedMs + checkTimeMs("ms", ms));
  }

  private move(startMs: number, elapsedMs: number): void {
    checkTimeMs("ms", checkTimeMs("ms", startMs) + elapsedMs);
    this.startMs = startMs;
    this.elapsedMs = elapsedMs;
    if (this.dueUs.size === 0) return;
    for (const [callback, dueUs] of this.dueUs) {
      if (dueUs <= toUs(this.now()) && this.dueUs.delete(callback)) callback();
    }
  }

  schedule(callback: () => void, delayMs: number): () => void {
    const entry = (): void => callback();
    this.dueUs.set(entry, toUs(this.now()) + toUs(delayMs));
    return () => void this.dueUs.delete(entry);
  }
}
