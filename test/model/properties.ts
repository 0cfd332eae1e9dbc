// The promises that hold whatever the details. Each takes a subject: `{ create, dispose?, runs }`.
import assert from "node:assert/strict";
import fc from "fast-check";
import { back, cost, OPERATIONS, policy, scenario, sequence, startUs, step, stepUs } from "./generators.js";
import { freshLimits, splitLimits } from "./limits.js";
import { costAmount, microseconds } from "./numbers.js";
import { assertWithinLimits } from "./receiver.js";
import { check, withTrial } from "./runner.js";

/** Delays as a share of the margin. The extremes are what bunch messages. */
const jitter = fc.constantFrom(0n, 0n, 4n, 4n, 1n, 3n);
const sending = step([], {
  advance: [4, { us: stepUs }],
  stepBack: [1, { us: stepUs }],
  sendSoonest: [6, { cost, jitter }],
  send: [6, { cost, jitter }],
  take: [1, { cost, jitter }],
  reserve: [6, { cost, jitter }],
  cancel: [4, { back }],
});

/** Admitted ≤ rate × T + burst and ≤ limit in every interval, with cancels, as seen through jitter. */
export function checkNeverOverAdmits({ runs, ...subject }) {
  const run = async (trial, given) => {
    const [limiter] = trial.limiters;
    const { scale } = freshLimits(given.policy);
    const marginUs = microseconds(given.policy.marginMs ?? 0);
    // A cancelled opener leaves its window in place, which the receiver cannot know (docs/rules.md).
    const mayCancel = marginUs > 0n || !splitLimits(given.policy).some(({ align }) => align === "first");
    const sent = [];
    for (const { name, us, back, jitter, ...rest } of given.steps) {
      const units = rest.cost === undefined ? 0 : trial.cost({ on: 0, key: "a", ...rest });
      const { atMs, retryAfterMs } = await limiter.peek("a", units);
      let nowUs = microseconds(atMs);
      const send = (grantUs, count, cancel) => {
        const amount = costAmount(units, scale) * BigInt(count);
        if (amount > 0n) sent.push({ grantUs, atUs: grantUs + (marginUs * jitter) / 4n, amount, cancel });
      };
      if (name === "advance" || name === "stepBack") {
        await trial.perform({ name, us });
      } else if (name === "take") {
        send(nowUs, await limiter.take("a", 5, units));
      } else if (name === "reserve") {
        const reservation = await limiter.reserve("a", units, { maxDelayMs: 4e12 - atMs });
        send(nowUs + microseconds(reservation.delayMs), reservation.ok, () => reservation.cancel());
      } else if (name === "cancel") {
        const message = sent.at(-1 - back);
        if (!mayCancel || !message?.cancel) continue;
        await message.cancel();
        if (message.grantUs >= nowUs) message.cancelled = true;
      } else {
        if (name === "sendSoonest" && atMs + retryAfterMs < 4e12) {
          nowUs += microseconds(retryAfterMs);
          trial.setClock(Number(nowUs));
        }
        send(nowUs, await limiter.allow("a", units));
      }
    }
    assertWithinLimits(
      given.policy,
      scale,
      sent.filter(({ cancelled }) => !cancelled),
    );
  };
  return check(
    fc.record({ policy, startUs, steps: sequence(sending) }),
    (given) => withTrial(subject, { ...given, setUps: [given] }, (trial) => run(trial, given)),
    runs,
  );
}

/** After any history, a refused call passes at its retry time and fails a microsecond earlier. */
export function checkRetryIsExact({ runs, operations = OPERATIONS, perClient, ...subject }) {
  const run = async (trial, steps, asked) => {
    const [limiter] = trial.limiters;
    for (const each of steps) await trial.perform(each);
    const units = trial.cost({ on: 0, key: "a", cost: asked });
    for (let round = 0; round < 10; round++) {
      const { allowed, atMs, retryAfterMs } = await limiter.consume("a", units);
      if (allowed) continue;
      const dueUs = Number(microseconds(atMs) + microseconds(retryAfterMs));
      trial.setClock(dueUs - 1);
      assert.equal(await limiter.allow("a", units), false, `a microsecond before ${dueUs}`);
      if (trial.clockUs < dueUs - 1) return;
      trial.setClock(dueUs);
      assert.equal(await limiter.allow("a", units), true, `at ${dueUs}`);
    }
  };
  return check(
    fc.tuple(scenario(operations, { perClient }), cost),
    ([given, asked]) => withTrial(subject, given, (trial) => run(trial, given.steps, asked)),
    runs,
  );
}

/** A limiter swept after every step answers as a model that never forgets. */
export function checkEvictionChangesNothing({ runs, ...subject }) {
  const run = async (trial, steps) => {
    for (const [index, each] of steps.entries()) {
      await trial.run(each, `step ${index}`);
      for (const model of trial.models) model.nowUs();
      for (const limiter of trial.limiters) await limiter.sweep();
    }
    await trial.audit("at the end");
  };
  return check(
    // Cancelling what has been refunded gives it back twice, unless the client was evicted between.
    fc.oneof(
      ...["refund", "cancel"].map((unused) =>
        scenario(OPERATIONS.filter((name) => name !== "sweep" && name !== unused)),
      ),
    ),
    (given) => withTrial(subject, given, (trial) => run(trial, given.steps)),
    runs,
  );
}
