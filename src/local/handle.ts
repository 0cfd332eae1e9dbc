import { Operation, Outcome } from "../../assembly/layout.js";
import type {
  Decision,
  Key,
  PauseOptions,
  RefundOptions,
  ReportedUsage,
  Reservation,
  ReserveOptions,
  Usage,
  WaitOptions,
} from "../types.js";
import { checkCost } from "../validate.js";
import type { RateLimiter } from "./limiter.js";

/** One client's calls, with no lookup. It stays valid when the client is evicted or reset. */
export class ClientHandle {
  /** @internal */
  record = 0;
  /** @internal */
  epoch = 0;

  /** @internal */
  constructor(
    /** @internal */
    readonly owner: RateLimiter,
    readonly key: string,
  ) {}

  /** The limiter's calls take a handle in place of its key. */
  private get self(): Key {
    return this as unknown as Key;
  }

  allow(cost = 1): boolean {
    const { owner } = this;
    const waits = owner.watched && owner.queueDepth(this.key) > 0;
    const outcome = waits
      ? Outcome.Undecided
      : owner.ledger.allowRecord(this, checkCost(cost), Operation.Allow);
    return outcome === Outcome.Allowed || owner.finishAllow(this, cost, outcome);
  }

  retryAfter(cost?: number): number {
    return this.owner.retryAfter(this.self, cost);
  }

  consume(cost?: number): Decision {
    return this.owner.consume(this.self, cost);
  }

  peek(cost?: number): Decision {
    return this.owner.peek(this.self, cost);
  }

  usage(): Usage[] {
    return this.owner.usage(this.self);
  }

  reserve(cost?: number, options?: ReserveOptions): Reservation {
    return this.owner.reserve(this.self, cost, options);
  }

  wait(cost?: number, options?: WaitOptions): Promise<Decision> {
    return this.owner.wait(this.key, cost, options);
  }

  take(count: number, cost?: number): number {
    return this.owner.take(this.self, count, cost);
  }

  charge(cost?: number): void {
    this.owner.charge(this.self, cost);
  }

  refund(cost?: number, options?: RefundOptions): void {
    this.owner.refund(this.self, cost, options);
  }

  pause(options: PauseOptions): void {
    this.owner.pause(this.self, options);
  }

  adoptUsage(report: ReportedUsage): void {
    this.owner.adoptUsage(this.self, report);
  }

  reset(): void {
    this.owner.reset(this.self);
  }
}
