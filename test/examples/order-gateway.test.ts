// Real sockets on a virtual clock, which stands still while an order is in flight. So the only delay that
// a venue sees is the seeded jitter, however busy the machine is.
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { ManualClock, RateLimiter } from "headgate";
import { describe, expect, test } from "vitest";
import { POLICIES } from "../../examples/order-gateway/policies.js";
import { Session } from "../../examples/order-gateway/session.js";
import { openVenue } from "../../examples/order-gateway/venue/server.js";

const WHOLE_SECOND_MS = 1_800_000_000_000;
/** 3 ms before the fixed venue's window ends, so that jitter carries orders into the next. */
const AWKWARD_START_MS = WHOLE_SECOND_MS - 373;

function seededRandom(seed) {
  const draws = fc.sample(fc.noBias(fc.nat(999_999)), { seed, numRuns: 10_007 });
  let next = 0;
  return () => draws[next++ % draws.length] / 1e6;
}

async function connect(venue, { seed = 1, startMs = AWKWARD_START_MS, change = {}, pacer } = {}) {
  const clock = new ManualClock(startMs);
  const random = seededRandom(seed);
  const limiter = new RateLimiter({ ...POLICIES[venue], ...change, clock });
  const { port, report } = await openVenue(venue, () => clock.now(), random);
  const session = await Session.open(pacer?.(limiter, clock) ?? limiter, venue, port);

  async function finish(answers, stalls) {
    let done = false;
    const answered = Promise.all(answers).finally(() => {
      done = true;
    });
    while (!done) {
      // Lets released orders be written, and then answered.
      await Promise.resolve();
      while (session.inFlight > 0) await nextTurn();
      // Steps of up to 2 ms stand for late timers.
      clock.advance(stalls && random() < 0.004 ? random() * 2500 : random() * 2);
    }
    const accepted = (await answered).filter(Boolean).length;
    session.close();
    expect((await report).accepted).toBe(accepted);
    return report;
  }

  return { session, finish };
}

async function flood(venue, { orders = 1000, stalls = false, ...options }) {
  const { session, finish } = await connect(venue, options);
  const answers = Array.from({ length: orders }, (_, id) => session.send({ type: "new", id }));
  return finish(answers, stalls);
}

/** Plans each send ahead and trusts its timer. */
const plannedAhead = (limiter, clock) => ({
  allow: () => false,
  wait: (key) => new Promise((resolve) => clock.schedule(resolve, limiter.reserve(key).delayMs)),
});

describe.each(Object.keys(POLICIES))("%s venue", (venue) => {
  test.each([
    ["at the end of a fixed window", AWKWARD_START_MS],
    ["inside one", WHOLE_SECOND_MS],
  ])("under jitter, starting %s: no violation, and nearly all the allowance", async (_, startMs) => {
    const { accepted, violations, allowanceUsed } = await flood(venue, { orders: 3000, startMs });
    expect({ accepted, violations }).toEqual({ accepted: 3000, violations: 0 });
    expect(allowanceUsed).toBeGreaterThanOrEqual(0.98);
    expect(allowanceUsed).toBeLessThanOrEqual(1);
  });

  test.each([1, 2, 3])("under jitter and stalls, seed %i: no violation", async (seed) => {
    expect(await flood(venue, { stalls: true, seed })).toMatchObject({ accepted: 1000, violations: 0 });
  });

  test("control: without the margin, jitter draws violations", async () => {
    expect((await flood(venue, { change: { marginMs: 0 } })).violations).toBeGreaterThan(0);
  });

  test("control: with sends planned ahead, stalls draw violations", async () => {
    expect((await flood(venue, { pacer: plannedAhead })).violations).toBe(0);
    expect((await flood(venue, { pacer: plannedAhead, stalls: true })).violations).toBeGreaterThan(0);
  });
});

test("control: ignoring the server's clock offset draws violations", async () => {
  const report = await flood("fixed", { change: { offsetMs: 0 }, startMs: WHOLE_SECOND_MS - 200 });
  expect(report.violations).toBeGreaterThan(0);
});

test("control: too wide a margin wastes the allowance", async () => {
  expect((await flood("rolling", { change: { marginMs: 60 } })).allowanceUsed).toBeLessThan(0.98);
});

test("a cancel overtakes waiting orders", async () => {
  const { session, finish } = await connect("rolling");
  const answeredIds = [];
  const answers = Array.from({ length: 101 }, (_, id) =>
    session.send({ type: id < 100 ? "new" : "cancel", id }).finally(() => answeredIds.push(id)),
  );
  await finish(answers, false);
  expect(answeredIds.indexOf(100)).toBe(POLICIES.rolling.limit);
});

test("an order for a closed session is rejected, not lost", async () => {
  const { session } = await connect("rolling");
  session.close();
  await expect(session.send({ type: "new", id: 1 })).rejects.toThrow("rolling disconnected");
});
