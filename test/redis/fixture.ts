import { RedisRateLimiter } from "headgate/redis";
import { afterAll, beforeAll } from "vitest";
import { startRedis } from "../support/redis.js";

let prefixes = 0;

export const newPrefix = () => `test${prefixes++}`;
export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
export const admitted = (results) => results.filter(Boolean).length;

/** It has a prefix of its own, and a deadline that a busy machine will not miss. */
export const newLimiter = (redis, options) =>
  new RedisRateLimiter({ redis, prefix: newPrefix(), timeoutMs: 30_000, ...options });

/** A server for the enclosing suite. */
export function useServer(library = "ioredis") {
  const fixture = {
    limiter: (options) => newLimiter(fixture.redis, options),
    /** How often the server has run the script, or been asked to. */
    async scriptCalls() {
      const counts = (await fixture.admin.info("commandstats")).matchAll(/cmdstat_eval(?:sha)?:calls=(\d+)/g);
      return [...counts].reduce((sum, [, calls]) => sum + Number(calls), 0);
    },
  };
  beforeAll(async () => {
    fixture.server = await startRedis();
    fixture.redis = await fixture.server.connect(library);
    fixture.admin = await fixture.server.connect();
  });
  afterAll(() => fixture.server?.stop());
  return fixture;
}
