// Waiting, against the model: each waiter that settles must have been due to, and none due may be left.
import assert from "node:assert/strict";
import fc from "fast-check";
import { ManualClock } from "headgate";
import { back, charges, cost, key, on, scenario, sequence, step, stepUs } from "./generators.js";
import { NEVER } from "./numbers.js";
import { assertSame, check, withTrial } from "./runner.js";

const options = {
  priority: fc.constantFrom(0, 0, 0, 1, -1, 2),
  maxDelayUs: fc.option(fc.oneof(stepUs, fc.constant(0)), { nil: undefined, freq: 2 }),
};
const steps = sequence(
  step(
    ["advance", "stepBack", "refund", "charge", "pause", "setPolicy", "setClientPolicy", "reset", "sweep"],
    {
      wait: [24, { charges: fc.tuple(fc.record({ on, key, cost })), ...options }],
      waitAll: [5, { charges, ...options }],
      abort: [3, { back }],
      overtake: [3, { on, key, cost }],
      advanceToRelease: [8, { offsetUs: fc.constantFrom(0, -1) }],
    },
  ),
);

function clone(value) {
  if (typeof value !== "object") return value;
  if (Array.isArray(value)) return value.map(clone);
  const fields = Object.entries(value).map(([name, field]) => [name, clone(field)]);
  return Object.assign(Object.create(Object.getPrototypeOf(value)), Object.fromEntries(fields));
}

class Waiters {
  /** By priority, then arrival. */
  waiting = [];
  settled = [];

  constructor(trial) {
    this.trial = trial;
  }

  join({ name, charges, priority, maxDelayUs }) {
    const { trial } = this;
    const parts = trial.charges(charges, trial.limiters);
    const controller = new AbortController();
    const maxDelayMs = maxDelayUs === undefined ? undefined : maxDelayUs / 1000;
    const options = { priority, maxDelayMs, signal: controller.signal };
    const [{ limiter, key, cost }] = parts;
    const promise = name === "wait" ? limiter.wait(key, cost, options) : limiter.waitAll(parts, options);
    const deadlineUs = maxDelayUs === undefined ? NEVER : trial.models[0].nowUs() + BigInt(maxDelayUs);
    const waiter = { parts: trial.charges(charges, trial.models), priority, deadlineUs, controller };
    this.waiting = [...this.waiting, waiter].sort((a, b) => b.priority - a.priority);
    promise.then(
      (decision) => this.settled.push({ waiter, decision }),
      (error) => this.settled.push({ waiter, error }),
    );
  }

  costOn({ parts }, { limiter, key }) {
    const own = parts.filter((part) => part.limiter === limiter && `${part.key}` === `${key}`);
    return own.reduce((total, { cost }) => total + cost, 0);
  }

  line(part) {
    return this.waiting.filter((waiter) => this.costOn(waiter, part) > 0);
  }

  leads(waiter) {
    return waiter.parts.every((part) => part.cost === 0 || this.line(part)[0] === waiter);
  }

  /** The earliest that it could go, if everyone ahead of it goes too. */
  earliestUs(waiter) {
    const times = waiter.parts.map((part) => {
      const [client, nowUs] = [clone(part.limiter.find(part.key)), part.limiter.nowUs()];
      let grantUs = nowUs;
      for (const other of this.line(part).slice(0, this.line(part).indexOf(waiter) + 1)) {
        const amount = client.amount(this.costOn(other, part));
        grantUs = client.plan(nowUs, amount).grantUs;
        if (grantUs === NEVER) break;
        client.charge(nowUs, grantUs, amount);
      }
      return grantUs;
    });
    return times.sort((a, b) => Number(b - a))[0];
  }

  async verify(label) {
    await new Promise(setImmediate);
    const [nowUs] = this.trial.models.map((model) => model.nowUs());
    for (const limiter of this.trial.limiters) limiter.now();
    for (const { waiter, decision, error } of this.settled.splice(0)) {
      if (decision) {
        assert.ok(this.leads(waiter) && !waiter.controller.signal.aborted, `${label}: released out of turn`);
        assertSame(decision, waiter.parts[0].limiter.consumeAll(waiter.parts), label);
      } else if (error.code === "timeout") {
        const isLate = waiter.deadlineUs <= nowUs || waiter.deadlineUs < this.earliestUs(waiter);
        assert.ok(isLate, `${label}: timed out, but could have gone in time`);
      } else if (error.code === "refused") {
        assert.equal(this.earliestUs(waiter), NEVER, `${label}: refused, but could have gone`);
      } else {
        assert.equal(error, waiter.controller.signal.reason);
      }
      this.waiting.splice(this.waiting.indexOf(waiter), 1);
    }
    for (const waiter of this.waiting) {
      assert.ok(!waiter.controller.signal.aborted, `${label}: aborted, but still waiting`);
      assert.ok(waiter.deadlineUs > nowUs, `${label}: waiting past its deadline`);
      if (this.leads(waiter)) assert.ok(this.earliestUs(waiter) > nowUs, `${label}: due, but still waiting`);
    }
  }

  async perform(step) {
    const { trial } = this;
    const { name, on, key } = step;
    if (name === "wait" || name === "waitAll") return this.join(step);
    if (name === "abort") return this.waiting[step.back]?.controller.abort();
    if (name === "advanceToRelease") {
      const dueUs = this.waiting[0] ? Number(this.earliestUs(this.waiting[0])) : Infinity;
      return dueUs < trial.clockUs + 1e13 && trial.setClock(dueUs + step.offsetUs);
    }
    if (name !== "overtake") return trial.perform(step);
    const { length } = this.line({ limiter: trial.models[on], key });
    const cost = trial.cost(step);
    assert.equal(trial.limiters[on].queueDepth(key), length);
    assert.equal(
      trial.limiters[on].allow(key, cost),
      (length === 0 || cost === 0) && trial.models[on].allow(key, cost),
    );
  }
}

export function checkWaiting({ runs, ...subject }) {
  const run = async (trial, list) => {
    const waiters = new Waiters(trial);
    await waiters.verify("at the start");
    for (const [index, each] of list.entries()) {
      await waiters.perform(each);
      await waiters.verify(`step ${index}`);
    }
  };
  return check(
    fc.tuple(scenario(["advance"]), steps),
    ([given, list]) =>
      withTrial(subject, given, (trial) => run(trial, list), new ManualClock(given.startUs / 1000)),
    runs,
  );
}
