import type { RateLimitError } from "../../errors.js";
import type { Decision, Key } from "../../types.js";
import type { HttpLimiter } from "../limiter.js";
import { after, isPromise, type MaybePromise } from "../maybe-promise.js";

/** Limiters seen to answer with promises, for which a look before waiting would cost a round trip. */
const remoteLimiters = new WeakSet<HttpLimiter>();

// By name, since the limiter may come from the package's other module format.
const isRateLimitError = (error: unknown): error is RateLimitError =>
  error instanceof Error && error.name === "RateLimitError";

async function waitForTurn(
  limiter: HttpLimiter,
  key: Key,
  cost: number,
  maxDelayMs: number,
  signal: AbortSignal,
): Promise<Decision | undefined> {
  try {
    return await limiter.wait(key, cost, { maxDelayMs, signal });
  } catch (error) {
    if (signal.aborted) return undefined;
    if (!isRateLimitError(error)) throw error;
    const { reason, retryAfterMs } = error;
    return { ...(error.decision ?? (await limiter.peek(key, cost))), allowed: false, reason, retryAfterMs };
  }
}

/** Admits at once if it can, else queues. Gives `undefined` if the client leaves first. */
export function consumeOrWait(
  limiter: HttpLimiter,
  key: Key,
  cost: number,
  maxDelayMs: number,
  disconnection: () => AbortSignal,
): MaybePromise<Decision | undefined> {
  const wait = () => waitForTurn(limiter, key, cost, maxDelayMs, disconnection());
  if (remoteLimiters.has(limiter)) return wait();
  // Looks first, so that a request that is only delayed is not counted as refused.
  const preview = limiter.peek(key, cost);
  if (isPromise(preview)) remoteLimiters.add(limiter);
  return after(preview, ({ allowed }) =>
    allowed
      ? after(limiter.consume(key, cost), (decision) => (decision.allowed ? decision : wait()))
      : wait(),
  );
}
