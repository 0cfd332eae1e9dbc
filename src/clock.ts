import type { Clock } from "./types.js";
import { checkTimeMs, toUs } from "./validate.js";

const timer = performance;
const originMs = timer.timeOrigin;

/** Milliseconds since the Unix epoch. Monotonic: setting the system date does not move it. */
export const systemClock: Clock = { now: () => originMs + timer.now() };

/** A clock for tests and simulations. It drives waiting too. */
export class ManualClock implements Clock {
  private nowMs: number;
  private readonly dueUs = new Map<() => void, number>();

  constructor(startMs = 0) {
    this.nowMs = checkTimeMs("startMs", startMs);
  }

  now(): number {
    return this.nowMs;
  }

  /** Jumps, as after a stall: whatever is due runs at the new time. */
  set(ms: number): void {
    this.nowMs = checkTimeMs("ms", ms);
    if (this.dueUs.size === 0) return;
    for (const [callback, dueUs] of this.dueUs) {
      if (dueUs <= toUs(this.nowMs) && this.dueUs.delete(callback)) callback();
    }
  }

  advance(ms: number): void {
    this.set(this.nowMs + checkTimeMs("ms", ms));
  }

  schedule(callback: () => void, delayMs: number): () => void {
    const entry = (): void => callback();
    this.dueUs.set(entry, toUs(this.nowMs) + toUs(delayMs));
    return () => void this.dueUs.delete(entry);
  }
}
