// One of several processes that race for a key. Sends the times of its admissions.
import { once } from "node:events";
import { RedisRateLimiter } from "headgate/redis";
import { Redis } from "ioredis";
import { createClient } from "redis";

const { library, url, policy, calls } = JSON.parse(process.argv[2]);
const redis = library === "ioredis" ? new Redis(url) : await createClient({ url }).connect();
const limiter = new RedisRateLimiter({ redis, timeoutMs: 60_000, refusalCacheMs: 0, ...policy });
await limiter.peek("k");
process.send("ready");
await once(process, "message");

const admittedAtMs = [];
let left = calls;
async function caller() {
  while (left-- > 0) {
    const { allowed, atMs } = await limiter.consume("k");
    if (allowed) admittedAtMs.push(atMs);
  }
}
await Promise.all(Array.from({ length: 8 }, caller));
process.send(admittedAtMs, () => process.exit());
