import { RateLimiter } from "headgate";
import { describe, expect, onTestFinished, test } from "vitest";
import { until } from "./crew.js";
import { counters, sharedClock } from "./job.js";
import { lockHolders } from "./memory.js";
import { ENGINES, hire } from "./node-crew.js";
import { expectSurvival, terminateUnderLoad } from "./terminations.js";

/** Stands still inside `adoptUsage`, which reads the report with the client locked. */
function stall(limiter, { signal }) {
  limiter.adoptUsage("held", {
    get used() {
      if (Atomics.add(signal, 0, 1) === 0) Atomics.wait(signal, 1, 0);
      return 7;
    },
  });
}

async function stalledHolder(options) {
  const limiter = new RateLimiter({ limit: 10, windowMs: 3_600_000, shared: true, ...options });
  limiter.allow("held");
  const crew = hire(1);
  onTestFinished(() => crew.terminate());
  const signal = counters(2);
  const done = crew.race(limiter, stall, { signal, clock: options.clock });
  await until(() => Atomics.load(signal, 0) > 0);
  const resume = () => {
    Atomics.store(signal, 1, 1);
    Atomics.notify(signal, 1);
    return done;
  };
  return { limiter, crew, resume };
}

describe.each(ENGINES)("%s", (engine) => {
  test("120 terminations under load hang nobody, grant nothing and leak nothing", async () => {
    const result = await terminateUnderLoad({ engine, hire, rounds: 40, size: 3 });
    expectSurvival(expect, result);
    expect(result.unavailable).toBe(0);
    expect(result.diedHolding).toBeGreaterThan(0);
  });

  test("a holder that stalls for longer than the lock wait keeps its lock", async () => {
    const { limiter, resume } = await stalledHolder({ engine });
    expect(limiter.consume("held")).toMatchObject({ allowed: false, reason: "unavailable" });
    expect(lockHolders(limiter)).toHaveLength(1);
    expect(limiter.allow("another")).toBe(true);
    await resume();
    expect(limiter.consume("held")).toMatchObject({ allowed: true, remaining: 2 });
  });

  test("a holder that is terminated gives up its lock", async () => {
    const { limiter, crew } = await stalledHolder({ engine });
    await crew.terminate();
    expect(lockHolders(limiter)).toHaveLength(1);
    expect(limiter.consume("held")).toMatchObject({ allowed: true, remaining: 8 });
    expect(lockHolders(limiter)).toEqual([]);
  });
});

test("a call that has no refusal to return throws when a lock stays taken", async () => {
  const { limiter } = await stalledHolder({});
  expect(() => limiter.charge("held")).toThrow(expect.objectContaining({ reason: "unavailable" }));
});

test("a charge is dated after the wait for its lock", async () => {
  const { limiter, crew } = await stalledHolder({ clock: sharedClock() });
  await crew.terminate();
  let readings = 0;
  const late = RateLimiter.attach(limiter.share(), { clock: { now: () => (readings++ ? 500 : 0) } });
  expect(late.consume("held")).toMatchObject({ allowed: true, atMs: 500 });
});
