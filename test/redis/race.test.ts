import { fork } from "node:child_process";
import { once } from "node:events";
import { describe, expect, it } from "vitest";
import { hasRedis, LIBRARIES } from "../support/redis.js";
import { newPrefix, useServer } from "./fixture.js";

describe.skipIf(!hasRedis)("four processes racing for one key", () => {
  const fixture = useServer();

  /** The times of each process's admissions, in µs. */
  async function race(policy) {
    const shared = { url: fixture.server.url, policy: { ...policy, prefix: newPrefix() }, calls: 2000 };
    const racers = [...LIBRARIES, ...LIBRARIES].map((library) =>
      fork(new URL("racer.mjs", import.meta.url), [JSON.stringify({ ...shared, library })], { execArgv: [] }),
    );
    const messages = () => Promise.all(racers.map(async (racer) => (await once(racer, "message"))[0]));
    await messages();
    for (const racer of racers) racer.send("go");
    return (await messages()).map((times) => times.map((atMs) => Math.round(atMs * 1000)));
  }

  it("get exactly the quota", async () => {
    const shares = await race({ limit: 5000, windowMs: 3_600_000 });
    expect(shares.flat()).toHaveLength(5000);
  });

  it("stay within the bucket and the window in every interval", async () => {
    const atUs = (await race({ rate: 2000, burst: 20, limit: 50, windowMs: 40 }))
      .flat()
      .sort((a, b) => a - b);
    expect(atUs.length).toBeGreaterThan(50);
    let fullUs = 0;
    for (const [index, us] of atUs.entries()) {
      fullUs = Math.max(fullUs, us) + 500;
      expect(fullUs - us).toBeLessThanOrEqual(20 * 500);
      if (index >= 50) expect(us - atUs[index - 50]).toBeGreaterThanOrEqual(40_000);
    }
  });
});
