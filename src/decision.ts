// Results, as every kind of limiter gives them.
import { Outcome } from "../assembly/layout.js";
import type { Decision, Limit, Reason } from "./types.js";

/** By `Outcome`. */
export const REASONS: readonly (Reason | undefined)[] = [
  undefined,
  "rate",
  "window",
  "cost",
  "queued",
  "paused",
  "capacity",
  "unavailable",
];

/** The retry time of "capacity" and "unavailable", which no one can know. */
export const GUESSED_RETRY_MS = 1000;

export function retryAfterMs(outcome: Outcome, delayUs: number): number {
  if (outcome === Outcome.Allowed) return 0;
  return outcome >= Outcome.Capacity ? GUESSED_RETRY_MS : delayUs / 1000;
}

export function toDecision(
  outcome: Outcome,
  nowUs: number,
  grantUs: number,
  wholeUs: number,
  remaining: number,
  limits: readonly Limit[],
  limitIndex: number,
): Decision {
  return {
    allowed: outcome === Outcome.Allowed,
    remaining: outcome >= Outcome.Capacity ? 0 : remaining,
    retryAfterMs: retryAfterMs(outcome, grantUs - nowUs),
    resetMs: (wholeUs - nowUs) / 1000,
    reason: REASONS[outcome],
    atMs: nowUs / 1000,
    limit: limits[limitIndex],
    limits,
  };
}

/** Of the decisions on the parts of one charge: the longest refusal or, if none, the least left. */
export function tightest(a: Decision | undefined, b: Decision): Decision {
  if (!a) return b;
  if (a.allowed !== b.allowed) return a.allowed ? b : a;
  return (a.allowed ? b.remaining < a.remaining : b.retryAfterMs > a.retryAfterMs) ? b : a;
}
