import type { Allowance } from "./allowances.js";

/** An allowance, pinned to one upstream's count of requests and to the limiter's clock. */
export interface Ceiling {
  /** The number of the last request that may be sent before `untilMs`. */
  readonly lastRequest: number;
  readonly untilMs: number;
  /** The period as the server gave it, before any cap. */
  readonly askedMs: number;
  /** The limiter's pause for this ceiling, once it has been reached. */
  pause?: Promise<void>;
}

/** What has been sent to one server, and what it last said it would take. */
export class Upstream {
  /** Calls that are waiting or in flight. */
  calls = 0;
  sent = 0;
  #newestAnswered = 0;
  #ceilings: Ceiling[] = [];

  /** Takes in the answer to request number `request`. Requests sent after it count against it. */
  learn(request: number, allowances: readonly Allowance[], nowMs: number, maxPauseMs: number): Ceiling[] {
    // A late answer can only tighten what a newer one said, and may already count later requests.
    const isNewest = request > this.#newestAnswered;
    const ceilings = allowances.map(({ requests, forMs }) => ({
      lastRequest: (isNewest ? request : this.sent) + requests,
      untilMs: nowMs + Math.min(forMs, maxPauseMs),
      askedMs: forMs,
    }));
    if (isNewest) {
      this.#newestAnswered = request;
      this.#ceilings = [];
    }
    this.#ceilings.push(...ceilings);
    return ceilings;
  }

  /** A ceiling that forbids one more request now. */
  reached(nowMs: number): Ceiling | undefined {
    return this.#ceilings.find(({ lastRequest, untilMs }) => this.sent >= lastRequest && nowMs < untilMs);
  }

  forget(ceiling: Ceiling): void {
    this.#ceilings = this.#ceilings.filter((other) => other !== ceiling);
  }

  isIdle(nowMs: number): boolean {
    return this.calls === 0 && this.#ceilings.every(({ untilMs }) => untilMs <= nowMs);
  }
}

const SMALLEST_SWEEP = 64;

/** Upstreams by key. Idle ones go whenever the table has doubled, so a crawler's memory stays flat. */
export class Upstreams {
  readonly #byKey = new Map<string, Upstream>();
  #sweepAtSize = SMALLEST_SWEEP;

  /** Holds the upstream until the call leaves. */
  enter(key: string): Upstream {
    const upstream = this.#byKey.get(key) ?? new Upstream();
    this.#byKey.set(key, upstream);
    upstream.calls++;
    return upstream;
  }

  leave(key: string, upstream: Upstream): void {
    upstream.calls--;
    // One that has said nothing need not wait for a sweep.
    if (upstream.isIdle(-Infinity)) this.#byKey.delete(key);
  }

  sweep(nowMs: number): void {
    if (this.#byKey.size < this.#sweepAtSize) return;
    for (const [key, upstream] of this.#byKey) if (upstream.isIdle(nowMs)) this.#byKey.delete(key);
    this.#sweepAtSize = Math.max(SMALLEST_SWEEP, 2 * this.#byKey.size);
  }
}
