import { Size } from "../../assembly/layout.js";
import type {
  AttachOptions,
  Charge,
  Decision,
  Key,
  LimiterEvents,
  Reason,
  ThrottleOptions,
  WaitOptions,
} from "../types.js";
import {
  checkChoice,
  checkCost,
  checkFunction,
  checkKey,
  checkMaxDelayUs,
  checkNumber,
  checkObject,
  checkOptions,
  checkWhole,
  misuse,
} from "../validate.js";
import { Part } from "./line.js";
import { Queue, type QueueHost } from "./queue.js";

export const COMMON_OPTIONS: readonly string[] = [
  "clock",
  "policyFor",
  "maxQueue",
  "maxQueuePerClient",
  "highWaterMark",
];
const WAIT_OPTIONS = ["signal", "maxDelayMs", "priority"];

/** Checks every option, and returns the longest delay that the waiter accepts. */
function checkWaitUs(options: WaitOptions): number {
  const { signal, maxDelayMs, priority = 0 } = checkOptions("wait options", options, WAIT_OPTIONS);
  if (signal !== undefined) checkFunction("signal.addEventListener", signal?.addEventListener);
  checkNumber("priority", priority, -Infinity, Infinity);
  return checkMaxDelayUs(maxDelayMs);
}

type Listeners = { [Event in keyof LimiterEvents]: Set<(detail: LimiterEvents[Event]) => void> };

/** The half of `QueueHost` that depends on where the state is kept. */
export interface Store<Self> extends Omit<QueueHost<Self>, "refused" | "depthChanged"> {
  countRefusal(reason: Reason): void;
}

/** Waiting and backpressure, the same for a local limiter and for one on Redis. */
export abstract class WaitingLimiter<Self> {
  /** @internal Whether anyone waits, or listens for refusals. Otherwise `allow` need not look at either. */
  watched = false;
  private readonly listeners: Listeners = { refused: new Set(), saturated: new Set(), drained: new Set() };
  private readonly bounds: { maxQueue: number; maxQueuePerClient: number; highWaterMark: number };
  private saturated = false;
  /** @internal Made on first use. */
  protected waiters: Queue<{ limiter: Self }> | undefined = undefined;

  constructor(options: AttachOptions) {
    const { clock, policyFor, maxQueue = 1_000_000 } = checkObject("options", options);
    const { maxQueuePerClient = maxQueue, highWaterMark = Math.min(1000, maxQueue || 1) } = options;
    if (clock !== undefined) checkFunction("clock.now", clock?.now);
    if (clock?.schedule !== undefined) checkFunction("clock.schedule", clock.schedule);
    if (policyFor !== undefined) checkFunction("policyFor", policyFor);
    this.bounds = {
      maxQueue: checkWhole("maxQueue", maxQueue, 0),
      maxQueuePerClient: checkWhole("maxQueuePerClient", maxQueuePerClient, 0),
      highWaterMark: checkWhole("highWaterMark", highWaterMark, 1, maxQueue || 1),
    };
  }

  /** @internal */
  protected abstract store(): Store<{ limiter: Self }>;

  /** @internal */
  protected queue(): Queue<{ limiter: Self }> {
    if (!this.waiters) {
      const store = this.store();
      const host: { limiter: Self } & QueueHost<{ limiter: Self }> = {
        ...store,
        limiter: this as unknown as Self,
        refused: ({ key, cost }, reason, retryAfterMs) => {
          store.countRefusal(reason);
          this.emit("refused", { key, cost, reason, retryAfterMs });
        },
        depthChanged: (queueDepth) => {
          this.watch();
          if (this.saturated ? queueDepth === 0 : queueDepth >= this.bounds.highWaterMark) {
            this.saturated = !this.saturated;
            this.emit(this.saturated ? "saturated" : "drained", { queueDepth });
          }
        },
      };
      this.waiters = new Queue(host, this.bounds.maxQueue, this.bounds.maxQueuePerClient);
    }
    return this.waiters;
  }

  private watch(): void {
    this.watched = this.listeners.refused.size > 0 || this.queueDepth() > 0;
  }

  /** @internal Listeners run in a microtask, so one that throws or calls back in disturbs no decision. */
  protected emit<Event extends keyof LimiterEvents>(event: Event, detail: LimiterEvents[Event]): void {
    for (const listener of this.listeners[event]) queueMicrotask(() => listener(detail));
  }

  /** @internal Validates the parts of a charge, and joins those on one key. */
  protected parts(charges: readonly Charge<Self>[]): Part<{ limiter: Self }>[] {
    if (!Array.isArray(charges)) misuse("charges", "an array", charges);
    checkNumber("the number of charges", charges.length, 1, Size.Charges);
    const parts: Part<{ limiter: Self }>[] = [];
    for (const charge of charges) {
      const { key, cost = 1, limiter = this } = checkOptions("charge", charge, ["key", "cost", "limiter"]);
      if (
        !(limiter instanceof this.constructor || this instanceof Object(limiter).constructor) ||
        !limiter?.queue
      ) {
        misuse("limiter", "of the same kind as the one called", limiter);
      }
      const part = new Part<{ limiter: Self }>(limiter.queue(), checkKey(key), checkCost(cost));
      const same = parts.find((other) => other.queue === part.queue && other.key === part.key);
      if (same) same.cost += part.cost;
      else parts.push(part);
    }
    return parts;
  }

  private join(parts: Part<{ limiter: Self }>[], options: WaitOptions | undefined): Promise<Decision> {
    if (options === undefined) return this.queue().wait(parts, 0, Infinity);
    const maxDelayUs = checkWaitUs(options);
    return this.queue().wait(parts, options.priority ?? 0, maxDelayUs, options.signal);
  }

  /** Resolves when the cost has been charged. Order is priority, then arrival. */
  wait(key: Key, cost = 1, options?: WaitOptions): Promise<Decision> {
    return this.join([new Part(this.queue(), checkKey(key), checkCost(cost))], options);
  }

  /** Resolves when every charge has been made, all at one moment. */
  waitAll(charges: readonly Charge<Self>[], options?: WaitOptions): Promise<Decision> {
    return this.join(this.parts(charges), options);
  }

  /** `action`, made to wait its turn on each call. */
  throttle<This, Args extends unknown[], Result>(
    action: (this: This, ...args: Args) => Result,
    options: ThrottleOptions<Args> = {},
  ): (this: This, ...args: Args) => Promise<Awaited<Result>> {
    checkFunction("action", action);
    const {
      key = "",
      cost = 1,
      ...waitOptions
    } = checkOptions("throttle options", options, ["key", "cost", ...WAIT_OPTIONS]);
    if (typeof key !== "function") checkKey(key);
    if (typeof cost !== "function") checkCost(cost);
    checkWaitUs(waitOptions);
    const ownOptions = Object.keys(waitOptions).length > 0 ? waitOptions : undefined;
    const limiter = this;
    // Not an async function, which would hold its whole frame for each call that waits.
    return function (this: This, ...args: Args): Promise<Awaited<Result>> {
      try {
        const ownKey = typeof key === "function" ? key(...args) : key;
        const ownCost = typeof cost === "function" ? checkCost(cost(...args)) : cost;
        return limiter
          .wait(ownKey, ownCost, ownOptions)
          .then(() => action.apply(this, args) as Awaited<Result>);
      } catch (error) {
        return Promise.reject(error);
      }
    };
  }

  /** Waiters on one key, or on all. */
  queueDepth(key?: Key): number {
    return (key === undefined ? this.waiters?.depth : this.waiters?.lines.get(checkKey(key))?.size) ?? 0;
  }

  /** Returns a function that ends the subscription. */
  on<Event extends keyof LimiterEvents>(
    event: Event,
    listener: (detail: LimiterEvents[Event]) => void,
  ): () => void {
    const listeners = this.listeners[checkChoice("event", event, Object.keys(this.listeners))];
    listeners.add(checkFunction("listener", listener));
    this.watch();
    return () => {
      listeners.delete(listener);
      this.watch();
    };
  }

  /** Rejects every waiter, now and from now on. Calls that do not wait go on working. */
  close(): void {
    this.queue().close();
  }
}
