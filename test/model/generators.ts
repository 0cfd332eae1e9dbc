// fast-check generators for policies and for sequences of operations on them.
import fc from "fast-check";
import { splitLimits } from "./limits.js";

const weighted = (...pairs) => fc.oneof(...pairs.map(([weight, arbitrary]) => ({ weight, arbitrary })));
const whole = (min, max) => fc.integer({ min, max });
const oneOf = fc.constantFrom;
const ratio = (tops, bottoms) => fc.tuple(tops, bottoms).map(([top, bottom]) => top / bottom);
const sometimes = (arbitrary, oneIn) => weighted([oneIn - 1, fc.constant(undefined)], [1, arbitrary]);
const merged = (...arbitraries) => fc.tuple(...arbitraries).map((parts) => Object.assign({}, ...parts));
const DAY_MS = 86_400_000;

export const KEYS = ["a", 42, "42", "a key too long to be stored inline", "ключ"];

const rate = weighted(
  [8, whole(1, 20)],
  [4, ratio(whole(1, 2000), oneOf(3, 7, 60, 100, 3600))],
  [1, ratio(whole(1, 999), whole(1, 999_983))],
  [1, oneOf(0, 1e-9, 1 / 86_400, 1 / 31_622_400, 1e6, 999_999_937, 1e9)],
);
const capacity = weighted(
  [12, whole(1, 8)],
  [3, ratio(whole(1, 4000), oneOf(3, 10, 100))],
  [1, oneOf(0, 1e-7, 1e-6, 0.29)],
  [2, oneOf(1e6, 1e9, 1e9 + 1, 123_456_789_012, 1e15 - 1, 1e15)],
);
const spanMs = weighted(
  [6, oneOf(100, 1000, 3000, 60_000)],
  [3, ratio(whole(1, 5_000_000), oneOf(1000))],
  [1, oneOf(0.001, 0.002, DAY_MS, 366 * DAY_MS, 3660 * DAY_MS)],
);

const warmUp = fc.record({ warmUpMs: spanMs, warmUpFraction: oneOf(undefined, 0, 0.1, 0.5, 1) });
const plainBucket = fc.record({ rate, burst: capacity });
const bucket = merged(plainBucket, sometimes(warmUp, 4));
const window = fc
  .tuple(capacity, spanMs, whole(0, 7), whole(1, 20), whole(-5_000_000, 5_000_000))
  .map(([limit, windowMs, kind, steps, offsetUs]) => ({
    limit,
    windowMs,
    ...[
      { resolutionMs: Math.max(1, Math.floor((windowMs * 1000) / steps)) / 1000 },
      { align: "clock" },
      { align: "clock", offsetMs: offsetUs / 1000 },
      { align: "first" },
    ][kind - 4],
  }));
const limit = weighted(
  [3, bucket],
  [4, window],
  [3, merged(bucket, window)],
  [1, merged(bucket, fc.record({ windowSeconds: oneOf(0.5, 1, 60) }))],
);
const limits = fc
  .array(limit, { minLength: 1, maxLength: 8 })
  .map((list) => list.filter((_, index) => splitLimits({ limits: list.slice(0, index + 1) }).length <= 8));

export const policy = merged(
  weighted([3, limit], [1, fc.record({ limits })]),
  sometimes(fc.record({ marginMs: oneOf(0.001, 5, 50, 333.333) }), 4),
);

/** Units, or a share of the client's smallest capacity, so that huge limits are filled too. */
export const cost = weighted(
  [8, fc.constant(1)],
  [2, whole(2, 5)],
  [2, oneOf(0.1, 0.1 + 0.2, 1 / 3, 0.5, 2.5)],
  [4, fc.record({ share: oneOf(1, 0.5, 0.25, 0.3, 0.125, 1.5) })],
  [1, oneOf(0, 1e-300, 1e-7, 1e-6, 1e6)],
);
const askedCost = weighted([30, cost], [1, oneOf(1e15, 2 ** 53, 1e300)]);
export const stepUs = weighted(
  [6, whole(1, 30).map((tenths) => tenths * 100_000)],
  [4, whole(1, 500_000)],
  [2, whole(1, 3)],
  [1, oneOf(60e6, 3600e6, 86_400e6, 400 * 86_400e6)],
);

export const key = weighted([5, fc.constant(KEYS[0])], [2, oneOf(...KEYS)]);
/** Which of two limiters on one clock. */
export const on = weighted([7, fc.constant(0)], [1, fc.constant(1)]);
const client = { on, key, byHandle: fc.boolean() };
const asking = { ...client, cost: askedCost };
export const charges = fc.array(fc.record({ on: whole(0, 1), key: oneOf(...KEYS), cost }), {
  minLength: 1,
  maxLength: 4,
});
/** Counts back from the latest. */
export const back = weighted([2, fc.constant(0)], [3, whole(0, 5)]);

/** By name: how often, and with what arguments. */
const STEPS = {
  advance: [10, { us: stepUs }],
  stepBack: [1, { us: stepUs }],
  advanceToRetry: [4, { on, key, cost, offsetUs: oneOf(0, -1, 1) }],
  allow: [10, asking],
  consume: [10, asking],
  peek: [3, asking],
  retryAfter: [2, asking],
  usage: [3, client],
  allowMany: [
    2,
    {
      on,
      items: fc.array(fc.record({ key, cost }), { minLength: 1 }),
      byHandle: fc.boolean(),
      sameCost: fc.boolean(),
    },
  ],
  allowAll: [1, { charges }],
  consumeAll: [2, { charges }],
  reserve: [10, { ...asking, maxDelayUs: sometimes(weighted([1, fc.constant(0)], [3, stepUs]), 3) }],
  cancel: [7, { back }],
  take: [2, { ...client, cost, count: oneOf(0, 1, 3, 8, Number.MAX_SAFE_INTEGER) }],
  charge: [2, { ...client, cost }],
  refund: [4, { ...asking, back: sometimes(back, 2) }],
  pause: [1, { ...client, us: stepUs, form: oneOf("for", "until", "past") }],
  adoptUsage: [2, { ...client, cost, index: whole(0, 7), field: oneOf("used", "remaining") }],
  setPolicy: [2, { on, policy }],
  setLimit: [1, { on, capacity }],
  setClientPolicy: [2, { on, key, policy: fc.option(policy, { nil: undefined, freq: 3 }) }],
  reset: [1, client],
  sweep: [2, { on }],
};

export const OPERATIONS = Object.keys(STEPS);

export function step(operations, extraSteps = {}) {
  const chosen = [...operations.map((name) => [name, STEPS[name]]), ...Object.entries(extraSteps)];
  return weighted(
    ...chosen.map(([name, [weight, fields]]) => [weight, fc.record({ name: fc.constant(name), ...fields })]),
  );
}

export const startUs = oneOf(0, -1_500_000, -1e15 + 1e14, 1_798_761_600_123_457, 3.9e15);
export const sequence = (arbitrary) => fc.array(arbitrary, { minLength: 1, maxLength: 80, size: "max" });

/** Two limiters' options, a start time, and steps drawn from `operations`. */
export function scenario(operations = OPERATIONS, { perClient = true } = {}) {
  const byKey = perClient
    ? sometimes(fc.dictionary(oneOf(...KEYS.map(String)), policy, { maxKeys: 2 }), 5)
    : sometimes(fc.constant(undefined), 2);
  const setUp = fc.record({ policy, clients: byKey, policyFor: byKey });
  // Leaving out a random few lets the rest meet each other more often.
  const steps = fc
    .tuple(sequence(step(operations)), fc.subarray(operations, { maxLength: operations.length >> 1 }))
    .map(([list, omitted]) => list.filter(({ name }) => !omitted.includes(name)));
  return fc.record({ setUps: fc.tuple(setUp, setUp), startUs, steps });
}
