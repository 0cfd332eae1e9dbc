import { expect, it } from "vitest";
import { onBothEngines, passes } from "../support/limiter.js";

const WINDOW = { limit: 10, windowMs: 1000 };
const BUCKET = { rate: 10, burst: 10 };
const used = (limiter, key = "a") => limiter.usage(key).map((usage) => usage.used);

onBothEngines("changing policy", (make) => {
  it.each([
    ["a raised limit", WINDOW, { ...WINDOW, limit: 20 }, 6, 900],
    ["a limit lowered below the use", WINDOW, { ...WINDOW, limit: 2 }, 6, 900],
    ["a lengthened window", WINDOW, { ...WINDOW, windowMs: 5000 }, 6, 4900],
    ["a shortened window", WINDOW, { ...WINDOW, windowMs: 100 }, 0, 0],
    ["a new rate, from that moment", BUCKET, { rate: 1, burst: 3 }, 5, 5000],
    ["a window in place of a bucket", BUCKET, WINDOW, 5, 1000],
    ["a bucket in place of a window", WINDOW, { rate: 1, burst: 4 }, 4, 4000],
    [
      "an opened window given fewer digits",
      { ...WINDOW, align: "first" },
      { ...WINDOW, align: "first", limit: 1e12 },
      6,
      900,
    ],
  ])("carries use over to %s", (_, before, after, units, resetMs) => {
    for (const change of [
      (limiter) => limiter.setPolicy(after),
      (limiter) => limiter.setClientPolicy("a", after),
    ]) {
      const { limiter, at } = make(before);
      limiter.allow("a", 6);
      change(at(100));
      expect(limiter.usage("a")).toMatchObject([{ used: units, resetMs }]);
    }
  });

  it("never shows less than is live after giving up digits", () => {
    const { limiter, at } = make(WINDOW);
    for (const ms of [0, 500]) at(ms).allow("a", 0.4);
    limiter.setPolicy({ ...WINDOW, limit: 1e15 });
    expect(used(at(1000))).toEqual([1]);
  });

  it("does not recall expired units for a longer window", () => {
    const { at } = make(WINDOW);
    at(0).allow("a", 4);
    at(600).allow("a", 1);
    at(1000).setPolicy({ ...WINDOW, windowMs: 60_000 });
    expect(used(at(1001))).toEqual([1]);
  });

  it("applies each missed change as of its own time", () => {
    const { limiter, at } = make({ rate: 1, burst: 100 });
    limiter.allow("a", 100);
    at(1000).setPolicy({ rate: 10, burst: 100 });
    at(3000).setPolicy({ rate: 0, burst: 100 });
    expect(used(at(9000))).toEqual([79]);
  });

  it("leaves a client's own policy alone until it is taken away", () => {
    const { limiter } = make(WINDOW);
    limiter.setClientPolicy("a", { ...WINDOW, limit: 3 });
    limiter.setPolicy({ ...WINDOW, limit: 7 });
    limiter.reset("a");
    expect(passes(limiter, "a", 9)).toBe(3);
    limiter.setClientPolicy("a", undefined);
    expect(passes(limiter, "a", 9)).toBe(4);
  });

  it("does not visit each of a million clients", () => {
    const { limiter } = make(WINDOW);
    for (let key = 0; key < 1e6; key++) limiter.allow(key, 4);
    // Visiting them all each time would be 10¹⁰ steps.
    for (let limit = 10_000; limit >= 5; limit--) limiter.setPolicy({ ...WINDOW, limit });
    expect([0, 999_999].map((key) => passes(limiter, key, 9))).toEqual([1, 1]);
  });
});

onBothEngines("warm-up", (make) => {
  it("ramps from its fraction of the rate to all of it, and cools when idle", () => {
    const { limiter, at } = make({ rate: 100, burst: 1000, warmUpMs: 4000, warmUpFraction: 0.2 });
    const refills = (startMs) =>
      [0, 1, 2, 3, 4, 5].map((second) => at(startMs + second * 1000).take("a", 1000));
    expect(refills(0)).toEqual([1000, 30, 50, 70, 90, 100]);
    expect(limiter.peek("a").resetMs).toBe(10_000);
    expect(at(18_999.999).sweep()).toBe(0);
    expect(refills(19_000)).toEqual([1000, 30, 50, 70, 90, 100]);
  });

  it("of 0 ms limits as without one", () => {
    const { limiter, at } = make({ ...BUCKET, warmUpMs: 0 });
    expect([passes(limiter, "a", 99), passes(at(500), "a", 99)]).toEqual([10, 5]);
  });

  it("passes every try of a steady client once warm", () => {
    const { at } = make({ rate: 10, burst: 1, warmUpMs: 500 });
    const results = Array.from({ length: 100 }, (_, index) => at(index * 120).allow("a"));
    expect(results.slice(0, 5)).toContain(false);
    expect(results.slice(5)).not.toContain(false);
  });
});

onBothEngines("corrections", (make) => {
  const HYBRID = { ...BUCKET, ...WINDOW };

  it("refund gives back to every limit, never below zero", () => {
    const { limiter } = make(HYBRID);
    limiter.allow("a", 6);
    limiter.refund("a", 2);
    expect(used(limiter)).toEqual([4, 4]);
    limiter.refund("a", 100);
    expect(passes(limiter, "a", 99)).toBe(10);
  });

  it("refund of an expired charge changes nothing", () => {
    const { limiter, at } = make(WINDOW);
    const { atMs } = limiter.consume("a", 6);
    at(1000).refund("a", 6);
    expect(passes(limiter, "a", 99)).toBe(10);
    limiter.refund("a", 6, { chargedAtMs: atMs });
    expect(used(limiter)).toEqual([10]);
  });

  it.each([
    [{ chargedAtMs: 500 }, 0],
    [{}, 3],
  ])("refund with %o leaves %d after the older charge's expiry", (options, left) => {
    const { limiter, at } = make(WINDOW);
    for (const ms of [0, 500]) at(ms).allow("a", 3);
    limiter.refund("a", 3, options);
    expect([...used(limiter), ...used(at(1000))]).toEqual([3, left]);
  });

  it("refund finds its charge among the opened windows that a change of policy left", () => {
    const { limiter, at } = make(WINDOW);
    for (const ms of [0, 500]) at(ms).allow("a");
    limiter.setPolicy({ ...WINDOW, align: "first" });
    limiter.refund("a", 3, { chargedAtMs: at(600).consume("a", 3).atMs });
    expect([...used(limiter), ...used(at(1000))]).toEqual([2, 1]);
  });

  it("charge goes past the limit, and the debt is waited out", () => {
    const { limiter } = make(HYBRID);
    limiter.charge("a", 25);
    expect(used(limiter)).toEqual([25, 25]);
    expect(limiter.peek("a")).toMatchObject({ reason: "rate", retryAfterMs: 1600, remaining: 0 });
  });

  it("charge saturates rather than overflows", () => {
    const { limiter, at } = make(HYBRID);
    for (let ms = 0; ms < 9; ms++) at(ms).charge("a", 1e300);
    expect(used(limiter)).toEqual([8e9, 8e9]);
    expect(at(1e9).allow("a")).toBe(false);
  });

  it("take grants 5 of 8 when 5 are left", () => {
    const { limiter } = make(HYBRID);
    limiter.allow("a", 5);
    expect([limiter.take("a", 8), limiter.take("a", 8), limiter.take("b", 8, 3)]).toEqual([5, 0, 3]);
  });

  it("pause holds until its latest end, while limits refill", () => {
    const { limiter, at } = make(BUCKET);
    limiter.allow("a", 10);
    limiter.pause("a", { untilMs: 5000 });
    limiter.pause("a", { forMs: 10 });
    expect(at(4000).peek("a")).toMatchObject({ reason: "paused", retryAfterMs: 1000, remaining: 0 });
    expect(passes(at(5000), "a", 99)).toBe(10);
  });

  it("pause lasts its duration to the microsecond on a large clock", () => {
    const { limiter } = make(BUCKET, 3_899_999_999_972.874);
    limiter.pause("a", { forMs: 200.886 });
    expect(limiter.peek("a").retryAfterMs).toBe(200.886);
  });

  it("adoptUsage raises the named limit, and never lowers it", () => {
    const { limiter } = make({ limits: [BUCKET, { ...WINDOW, name: "weight" }] });
    limiter.allow("a", 2);
    limiter.adoptUsage("a", { name: "weight", used: 7 });
    limiter.adoptUsage("a", { name: "weight", used: 3 });
    expect(used(limiter)).toEqual([2, 7]);
    limiter.adoptUsage("a", { name: "rate", remaining: 6 });
    expect(used(limiter)).toEqual([4, 7]);
  });

  it("allowAll charges every key and limiter, or none", () => {
    const { limiter: orders, clock } = make(WINDOW);
    const { limiter: account } = make({ ...BUCKET, clock });
    const order = (cost) => [{ key: "BTC" }, { key: "a", cost, limiter: account }];
    expect(orders.allowAll(order(8))).toBe(true);
    expect(orders.consumeAll(order(3))).toMatchObject({ allowed: false, reason: "rate", retryAfterMs: 100 });
    expect([used(orders, "BTC"), used(account)]).toEqual([[1], [8]]);
    expect(
      orders.allowAll([
        { key: 1, cost: 6 },
        { key: "1", cost: 6 },
      ]),
    ).toBe(false);
  });
});

onBothEngines("a margin", (make) => {
  it.each([
    [{ limit: 1, windowMs: 1000 }, 100, 1150],
    [{ limit: 1, windowMs: 1000, align: "first" }, 100, 1150],
    [{ limit: 1, windowMs: 1000, align: "clock" }, 100, 1050],
    [{ limit: 1, windowMs: 1000, align: "clock" }, 960, 2050],
    [{ rate: 1, burst: 1 }, 100, 1150],
  ])("on %o holds a message of %d ms until %d", (policy, sentMs, nextMs) => {
    const { limiter } = make({ ...policy, marginMs: 50 }, sentMs);
    limiter.allow("a");
    expect(sentMs + limiter.peek("a").retryAfterMs).toBe(nextMs);
  });

  it("costs a bucket some of its burst and none of its rate", () => {
    const { limiter, at } = make({ rate: 100, burst: 20, marginMs: 50 });
    expect(passes(limiter, "a", 99)).toBe(15);
    let admitted = 0;
    for (let ms = 1; ms <= 10_000; ms++) admitted += at(ms).allow("a");
    expect(admitted).toBe(1000);
  });
});
