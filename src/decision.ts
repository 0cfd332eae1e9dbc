// Results, as every kind of limiter gives them.
import { Finding, Outcome } from "../assembly/layout.js";
import type { ParsedPolicy } from "./policy/parse.js";
import type { Decision, Reason, Stats, Usage } from "./types.js";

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

/** The numbers come in an array, since each would be allocated to pass it to a call that is not inlined. */
export function toDecision(
  outcome: Outcome,
  findings: ArrayLike<number>,
  { scale, limits }: ParsedPolicy,
  limitIndex: number,
): Decision {
  const nowUs = findings[Finding.NowUs];
  return {
    allowed: outcome === Outcome.Allowed,
    remaining: outcome >= Outcome.Capacity ? 0 : findings[Finding.Remaining] / scale,
    retryAfterMs: retryAfterMs(outcome, findings[Finding.GrantUs] - nowUs),
    resetMs: (findings[Finding.WholeUs] - nowUs) / 1000,
    reason: REASONS[outcome],
    atMs: nowUs / 1000,
    limit: limits[limitIndex],
    limits,
  };
}

/** A decision made without the client's state. */
export function blindDecision(
  outcome: Outcome,
  nowUs: number,
  policy: ParsedPolicy,
  limitIndex = 0,
): Decision {
  const grantUs = outcome === Outcome.Cost ? Infinity : nowUs;
  return toDecision(outcome, [outcome, nowUs, grantUs, nowUs, 0], policy, limitIndex);
}

/** `read` gives two numbers a limit: the amount used, and when it is whole again. */
export function toUsage(
  { scale, limits, rules }: ParsedPolicy,
  nowUs: number,
  read: (field: number) => number,
): Usage[] {
  return limits.map((limit, index) => {
    const used = read(index * 2);
    return {
      limit,
      used: used / scale,
      remaining: Math.max(0, rules[index].numbers[0] - used) / scale,
      resetMs: (read(index * 2 + 1) - nowUs) / 1000,
    };
  });
}

/** Of the decisions on the parts of one charge: the longest refusal or, if none, the least left. */
export function tightest(a: Decision | undefined, b: Decision): Decision {
  if (!a) return b;
  if (a.allowed !== b.allowed) return a.allowed ? b : a;
  return (a.allowed ? b.remaining < a.remaining : b.retryAfterMs > a.retryAfterMs) ? b : a;
}

/** The counts of `stats()`, from a tally of each `Outcome`. */
export function toCounts(tally: (outcome: Outcome) => number): Pick<Stats, "admitted" | "refused"> {
  return {
    admitted: tally(Outcome.Allowed),
    refused: Object.fromEntries(REASONS.map((reason, outcome) => [reason, tally(outcome)]).slice(1)),
  };
}
