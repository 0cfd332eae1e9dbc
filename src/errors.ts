import type { Decision, Reason } from "./types.js";

const MESSAGES = {
  refused: "refused",
  overflow: "the queue is full",
  timeout: "not admitted within maxDelayMs",
  closed: "the limiter is closed",
} as const;

/** A refusal, from a call that has no other way to report one. */
export class RateLimitError extends Error {
  override name = "RateLimitError";

  constructor(
    readonly code: keyof typeof MESSAGES,
    readonly reason: Reason,
    readonly retryAfterMs: number,
    readonly decision?: Decision,
  ) {
    super(`${MESSAGES[code]} (${reason}; retry after ${retryAfterMs} ms)`);
  }
}
