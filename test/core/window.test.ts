import { expect, it } from "vitest";
import { onBothEngines, passes } from "../support/limiter.js";

onBothEngines("a window", (make) => {
  it("does not reset at the boundary of a second", () => {
    const { at } = make({ limit: 2, windowMs: 1000 });
    expect(passes(at(999), "a", 2) + passes(at(1000), "a", 2)).toBe(2);
    expect(at(1998.999).peek("a")).toMatchObject({ reason: "window", retryAfterMs: 0.001 });
    expect(passes(at(1999), "a", 3)).toBe(2);
  });

  it("waits for as many weighted entries as the cost needs", () => {
    const { limiter, at } = make({ limit: 10, windowSeconds: 1 });
    for (const cost of [1, 2, 3, 4]) at(cost * 100).allow("a", cost);
    expect([1, 1.5, 3, 6.5, 10].map((cost) => limiter.peek("a", cost).retryAfterMs)).toEqual([
      700, 800, 800, 1000, 1000,
    ]);
  });

  it("refuses everything but cost 0 at limit 0", () => {
    const { limiter } = make({ limit: 0, windowMs: 1000 });
    expect(limiter.consume("a", 1e-9)).toMatchObject({
      allowed: false,
      reason: "cost",
      retryAfterMs: Infinity,
    });
    expect(limiter.allow("a", 0)).toBe(true);
    expect(limiter.size).toBe(0);
  });

  it("lasts 366 days to the microsecond", () => {
    const [startMs, windowMs] = [1_798_761_600_000, 366 * 86_400_000];
    const { limiter, at } = make({ limit: 1, windowMs }, startMs);
    limiter.allow("a");
    expect(at(startMs + windowMs - 0.001).allow("a")).toBe(false);
    expect(at(startMs + windowMs).allow("a")).toBe(true);
  });

  it.each([
    [{}, 2250, 2400],
    [{ resolutionMs: 100 }, 2300, 2400],
    [{ align: "clock" }, 2000, 2000],
    [{ align: "clock", offsetMs: 300 }, 1700, 1700],
    [{ align: "first" }, 2250, 2250],
  ])("with %o frees units of 1250 and 1400 ms at %d and %d", (kind, firstMs, secondMs) => {
    const { limiter, at } = make({ limit: 2, windowMs: 1000, ...kind });
    at(1250).allow("a");
    at(1400).allow("a");
    expect([1, 2].map((cost) => 1400 + limiter.peek("a", cost).retryAfterMs)).toEqual([firstMs, secondMs]);
  });

  it("bounds its memory by the resolution", () => {
    const { limiter, at } = make({ limit: 1e6, windowMs: 100_000, resolutionMs: 10_000 });
    limiter.allow("a");
    const { memoryBytes } = limiter.stats();
    for (let ms = 1; ms < 100_000; ms++) at(ms).allow("a");
    expect(limiter.usage("a")[0].used).toBe(100_000);
    expect(limiter.stats().memoryBytes - memoryBytes).toBeLessThanOrEqual(4096);
  });

  it("answers exactly with a million live entries, and when all expire at once", () => {
    const { limiter, at } = make({ limit: 1e6, windowMs: 2e6 });
    for (let ms = 0; ms < 1e6; ms++) at(ms).allow("a");
    // A walk along the log for each of these would take hours.
    let wrong = 0;
    for (let cost = 5; cost <= 1e6; cost += 5) wrong += limiter.peek("a", cost).retryAfterMs !== 1e6 + cost;
    expect(wrong).toBe(0);
    expect(at(2.5e6).peek("a").remaining).toBe(500_001);
    expect(at(3e6).consume("a", 1e6)).toMatchObject({ allowed: true, remaining: 0, resetMs: 2e6 });
  });
});

onBothEngines("several limits", (make) => {
  it("the window refuses while the bucket has tokens, and the bucket is not charged", () => {
    const { limiter, at } = make({ rate: 10, burst: 5, limit: 6, windowMs: 10_000 });
    expect(passes(limiter, "a", 9) + passes(at(1000), "a", 9)).toBe(6);
    expect(limiter.peek("a")).toMatchObject({
      reason: "window",
      retryAfterMs: 9000,
      limit: { name: "window" },
    });
    expect(limiter.usage("a").map(({ remaining }) => remaining)).toEqual([4, 0]);
  });

  it("the bucket refuses while the window has room, and the window is not charged", () => {
    const { limiter } = make({ rate: 1, burst: 2, limit: 100, windowMs: 10_000 });
    expect(passes(limiter, "a", 9)).toBe(2);
    expect(limiter.peek("a").reason).toBe("rate");
    expect(limiter.usage("a").map(({ used }) => used)).toEqual([2, 2]);
  });

  it.each([
    [100, 20, 6000],
    [0.1, 20, 20],
  ])("rate %d and burst %d default to %d a minute", (rate, burst, limit) => {
    expect(make({ rate, burst, windowSeconds: 60 }).limiter.peek("a").limits[1].capacity).toBe(limit);
  });

  it("the longest of eight sets the wait", () => {
    const limits = [3, 1, 8, 2, 7, 4, 6, 5].map((seconds) => ({
      name: `s${seconds}`,
      limit: 1,
      windowSeconds: seconds,
    }));
    const { limiter } = make({ limits });
    limiter.allow("a");
    expect(limiter.peek("a")).toMatchObject({ retryAfterMs: 8000, limit: { name: "s8" } });
  });
});
