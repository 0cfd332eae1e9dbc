// Stored state outlives a release. format-1.json holds values as version 1 wrote them, and never changes.
import { readFileSync } from "node:fs";
import { ManualClock } from "headgate";
import { describe, expect, it } from "vitest";
import { hasRedis } from "../support/redis.js";
import { newPrefix, times, useServer } from "./fixture.js";

const STORED = JSON.parse(readFileSync(new URL("format-1.json", import.meta.url), "utf8"));
const START_MS = 1_800_000_000_000;

/** The policy, what was done, and each limit's use a second after the start. */
const CASES = {
  hybrid: [{ rate: 1, burst: 10, limit: 30, windowMs: 60_000 }, (own) => own.allow("k", 2.5), [1.5, 2.5]],
  "paused, warming bucket": [
    { rate: 1, burst: 10, warmUpMs: 2000, warmUpFraction: 0 },
    (own) => Promise.all([own.allow("k", 4), own.pause("k", { forMs: 5000 })]),
    [3.75],
  ],
  "log in chunks": [
    { limit: 99, windowMs: 990 },
    (own, clock) => times(50, () => own.allow("k").finally(clock.advance(1))),
    [39],
  ],
  "two policies": [
    { limit: 9, windowMs: 5000, align: "clock" },
    (own, _, other) => Promise.all([own.allow("k", 3), other.allow("k")]),
    [4],
  ],
};

describe.skipIf(!hasRedis)("the stored format", () => {
  const fixture = useServer();

  describe.each(Object.entries(CASES))("of a %s", (name, [policy, act, used]) => {
    it("is written as version 1 wrote it", async () => {
      const [shared, { admin }] = [{ clock: new ManualClock(START_MS), prefix: newPrefix() }, fixture];
      await act(
        fixture.limiter({ ...shared, ...policy }),
        shared.clock,
        fixture.limiter({ ...shared, rate: 1, burst: 9 }),
      );
      const key = `${shared.prefix}|k`;
      let written = {};
      if ((await admin.type(key)) === "string") written = (await admin.getBuffer(key)).toString("hex");
      else
        for (const field of await admin.hkeysBuffer(key))
          written[field.toString("hex")] = (await admin.hgetBuffer(key, field)).toString("hex");
      expect(written).toEqual(STORED[name]);
    });

    it("is read as version 1 meant it", async () => {
      const [prefix, stored] = [newPrefix(), STORED[name]];
      const bytes = (hex) => Buffer.from(hex, "hex");
      if (typeof stored === "string") await fixture.admin.set(`${prefix}|k`, bytes(stored));
      else await fixture.admin.hset(`${prefix}|k`, ...Object.entries(stored).flat().map(bytes));
      const usage = await fixture
        .limiter({ ...policy, prefix, clock: new ManualClock(START_MS + 1000) })
        .usage("k");
      expect(usage.map((each) => each.used)).toEqual(used);
    });
  });

  it.each([
    ["a later version", (admin, key) => admin.setrange(key, 0, "\x02")],
    ["a cut value", async (admin, key) => admin.set(key, (await admin.getBuffer(key)).subarray(0, -9))],
    ["a longer value", (admin, key) => admin.append(key, "x")],
    ["an empty string", (admin, key) => admin.set(key, "")],
    ["a list", (admin, key) => admin.multi().del(key).rpush(key, "x").exec()],
    ["another hash", (admin, key) => admin.multi().del(key).hset(key, "a", "b").exec()],
  ])("makes %s an error for that key alone, whatever the fallback, until it is reset", async (_, spoil) => {
    const prefix = newPrefix();
    const own = fixture.limiter({ limit: 5, windowMs: 60_000, prefix, fallback: "allow" });
    await own.allow("k");
    await spoil(fixture.admin, `${prefix}|k`);
    const before = await fixture.admin.dumpBuffer(`${prefix}|k`);
    const calls = [
      own.allow("k"),
      own.charge("k"),
      own.wait("k"),
      own.allowAll([{ key: "j" }, { key: "k" }]),
      own.consume("j"),
    ];
    const refusal = {
      reason: { message: expect.stringContaining("in a format that this Headgate does not know") },
    };
    expect(await Promise.allSettled(calls)).toMatchObject([
      refusal,
      refusal,
      refusal,
      refusal,
      { value: { remaining: 4 } },
    ]);
    expect(await fixture.admin.dumpBuffer(`${prefix}|k`)).toEqual(before);
    await own.reset("k");
    expect(await own.allow("k", 5)).toBe(true);
  });
});
