/** Compared exactly; `42` is the same client as `"42"`. */
export type Key = string | number;

export type Reason = "rate" | "window" | "cost" | "queued" | "paused" | "capacity" | "unavailable";

/** A token bucket (`rate`, `burst`), a window (`limit`, `windowMs`), or both. */
export interface LimitOptions {
  /** Labels the limit in headers and `usage`: up to 64 letters, digits, `_`, `.` or `-`. */
  name?: string;
  /** Units refilled a second, from 0 to 10⁹. */
  rate?: number;
  /** The bucket's size. */
  burst?: number;
  /** How long a cold client takes to reach the full `rate`. */
  warmUpMs?: number;
  /** The share of `rate` that a cold client starts at. Default 1/3. */
  warmUpFraction?: number;
  /** Units a window. In a hybrid it defaults to the larger of `burst` and `rate` × window. */
  limit?: number;
  windowMs?: number;
  windowSeconds?: number;
  /** Rounds expiries up to this step, which bounds memory by window / resolution. */
  resolutionMs?: number;
  /** Makes the window fixed: aligned to the clock, or opened by the first message. */
  align?: "clock" | "first";
  /** With `align: "clock"`: the server's time minus this limiter's. */
  offsetMs?: number;
}

export interface Policy extends LimitOptions {
  /** Up to 8 limits that must all pass, in place of the options above. A hybrid counts as two. */
  limits?: readonly LimitOptions[];
  /** How much network delay may vary without the receiver seeing too many. */
  marginMs?: number;
}

/** One limit of a policy, as validated. A hybrid is two: its bucket, then its window. */
export interface Limit {
  /** As given; else `"rate"` or `"window"`, numbered from 2 when repeated. Unique in its policy. */
  readonly name: string;
  readonly kind: "bucket" | "window";
  /** `burst` or `limit`. */
  readonly capacity: number;
  /** The window's length, or the time an empty bucket takes to fill (`Infinity` at rate 0). */
  readonly windowMs: number;
}

export interface Decision {
  allowed: boolean;
  /** Units that could be spent now, after this call. */
  remaining: number;
  /** Until the same call would pass: 0 if allowed, `Infinity` if never. */
  retryAfterMs: number;
  /** Until every limit is whole again. */
  resetMs: number;
  reason: Reason | undefined;
  /** The limiter's time at the decision; pass it to `refund` as `chargedAtMs`. */
  atMs: number;
  /** The limit that refused, or else the one with the least left. */
  limit: Limit;
  /** The client's limits. The array is reused while the policy lasts, so it can key a cache. */
  limits: readonly Limit[];
}

/** One limit's state for one client. */
export interface Usage {
  limit: Limit;
  used: number;
  remaining: number;
  resetMs: number;
}

export interface Reservation {
  readonly ok: boolean;
  /** Until the grant time. When refused, the delay that would have been needed. */
  readonly delayMs: number;
  readonly reason: Reason | undefined;
  /** Gives back what is safe to give, until the grant time has passed. */
  cancel(): void;
}

export interface ReserveOptions {
  maxDelayMs?: number;
}

export interface WaitOptions extends ReserveOptions {
  signal?: AbortSignal;
  /** Higher goes first. Default 0. */
  priority?: number;
}

export interface ThrottleOptions<Args extends unknown[]> extends WaitOptions {
  /** Default `""`: one budget for every call. */
  key?: Key | ((...args: Args) => Key);
  cost?: number | ((...args: Args) => number);
}

export interface RefundOptions {
  /** The `atMs` of the charge. Without it, windows give back their oldest units. */
  chargedAtMs?: number;
}

/** A duration, or an instant on the limiter's clock. */
export type PauseOptions = { forMs: number } | { untilMs: number };

/** A server's count for the limit called `name`, which may be left out if the policy has only one. */
export type ReportedUsage = ({ used: number } | { remaining: number }) & { name?: string };

/** One part of an all-or-nothing charge. */
export interface Charge<Limiter> {
  key: Key;
  cost?: number;
  /** Default: the limiter that was called. */
  limiter?: Limiter;
}

export interface Refusal {
  key: string;
  cost: number;
  reason: Reason;
  retryAfterMs: number;
}

export interface LimiterEvents {
  refused: Refusal;
  /** The queue has reached `highWaterMark`. */
  saturated: { queueDepth: number };
  /** A saturated queue has emptied. */
  drained: { queueDepth: number };
}

export interface Stats {
  admitted: number;
  refused: Record<Reason, number>;
  clients: number;
  evictions: number;
  memoryBytes: number;
  queueDepth: number;
}

export interface Clock {
  /** Milliseconds. */
  now(): number;
  /** Calls back after `delayMs` and returns a way to cancel. Default: `setTimeout`. */
  schedule?(callback: () => void, delayMs: number): () => void;
  /** True if time moves only when told to. Nothing can stall then, so waiters are charged without delay. */
  readonly manual?: boolean;
}

export interface QueueOptions {
  /** Waiters in all. Default 1,000,000. */
  maxQueue?: number;
  /** Waiters on one key. Default `maxQueue`. */
  maxQueuePerClient?: number;
  /** The depth at which `"saturated"` fires. Default: the smaller of 1,000 and `maxQueue`. */
  highWaterMark?: number;
}

export type PolicyFor = (key: string) => Policy | undefined;

export interface AttachOptions extends QueueOptions {
  /** Default: monotonic milliseconds since the Unix epoch. */
  clock?: Clock;
  /** Asked when a client is created; `undefined` means the limiter's own policy. */
  policyFor?: PolicyFor;
}

export interface RateLimiterOptions extends Policy, AttachOptions {
  /** Default: wasm where it can be had. */
  engine?: "wasm" | "ts";
  clients?: Readonly<Record<string, Policy>>;
  /** Default 4,000,000. */
  maxClients?: number;
  /** Default 1 GiB, or 256 MiB when shared. At most 1.75 GiB. */
  maxMemoryBytes?: number;
  /** What a new client meets when nothing idle is found at a cap. Default `"refuse"`. */
  whenFull?: "refuse" | "evict";
  /** Lets other threads `attach`. */
  shared?: boolean;
}
