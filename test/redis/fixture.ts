import { RedisRateLimiter } from "headgate/redis";
import { afterAll, beforeAll } from "vitest";
import { startRedis } from "../support/redis.js";

let prefixes = 0;

export const newPrefix = () => `test${prefixes++}`;
export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
export const admitted = (results) => results.filter(Boolean).length;

/** A server for the enclosing suite. `limiter(options)` has a prefix of its own, and a patient deadline. */
export function useServer(library = "ioredis", start = startRedis) {
  const fixture = {
    limiter: (options) =>
      new RedisRateLimiter({ redis: fixture.redis, prefix: newPrefix(), timeoutMs: 30_000, ...options }),
    /** How often the server has run the script, or been asked to. */
    async scriptCalls(admin = fixture.admin) {
      const counts = (await admin.info("commandstats")).matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g);
      return [...counts].reduce((sum, [, calls]) => sum + Number(calls), 0);
    },
  };
  beforeAll(async () => {
    fixture.server = await start();
    fixture.redis = await fixture.server.connect(library);
    fixture.admin = await fixture.server.connect();
  });
  afterAll(() => fixture.server?.stop());
  return fixture;
}
