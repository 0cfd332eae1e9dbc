import type { Decision, Key, PauseOptions, RefundOptions, WaitOptions } from "../types.js";
import type { MaybePromise } from "./maybe-promise.js";

/** What the HTTP layer calls. Local, shared and Redis limiters all fit. */
export interface HttpLimiter {
  consume(key: Key, cost?: number): MaybePromise<Decision>;
  peek(key: Key, cost?: number): MaybePromise<Decision>;
  wait(key: Key, cost?: number, options?: WaitOptions): PromiseLike<Decision>;
  refund(key: Key, cost: number, options?: RefundOptions): unknown;
  pause(key: Key, options: PauseOptions): unknown;
}
