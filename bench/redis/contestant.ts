import { RedisRateLimiter } from "headgate/redis";
import { RateLimiterRedis } from "rate-limiter-flexible";
import { openClient } from "../../test/support/redis.js";
import { answer, job } from "../lib/contestant.js";

export interface Job {
  contestant: "allow" | "consume" | "rate-limiter-flexible" | "floor";
  library: string;
  port: number;
  isCluster?: boolean;
  policy: object;
  keyCount: number;
  /** Puts the keys under this many hash tags. */
  tagCount?: number;
  inFlight: number;
  measureMs: number;
  /** Keeps each key's window at this many entries, on a clock that moves 1 ms for each round of the keys. */
  entries?: number;
}

export interface Result {
  perSecond: number;
  /** The server's processor time for a decision. */
  serverUs: number;
}

const { contestant, library, port, isCluster, policy, keyCount, tagCount, inFlight, measureMs, entries } =
  job<Job>();
const { redis, connected } = openClient(library, port, {}, isCluster);
await connected;
const keys = Array.from(
  { length: keyCount },
  (_, index) => `${tagCount ? `{${index % tagCount}}` : ""}10.0.${index >> 8}.${index & 255}`,
);
let calls = 0;

/** What any script must do that keeps state by the server's clock: read the time, read the key, write it. */
const FLOOR_SCRIPT = `local time = redis.call('TIME')
redis.call('GET', KEYS[1])
redis.call('PSETEX', KEYS[1], '60000', time[2])
return 1`;

async function makeCall(): Promise<(key: string) => Promise<unknown>> {
  if (contestant === "floor") {
    const sha = await redis.script("LOAD", FLOOR_SCRIPT);
    return (key) => redis.evalsha(sha, 1, key);
  }
  if (contestant === "rate-limiter-flexible") {
    const useRedisPackage = library !== "ioredis";
    const peer = new RateLimiterRedis({ storeClient: redis, useRedisPackage, points: 1e9, duration: 60 });
    return (key) => peer.consume(key);
  }
  const rolling = entries && {
    limit: entries,
    windowMs: entries,
    clock: { now: () => Math.floor(calls / keyCount) },
  };
  const limiter = new RedisRateLimiter({ redis, timeoutMs: 10_000, ...policy, ...rolling });
  return contestant === "allow" ? (key) => limiter.allow(key) : (key) => limiter.consume(key);
}

const call = await makeCall();

async function drive(width: number, isDone: () => boolean): Promise<void> {
  const caller = async (): Promise<void> => {
    while (!isDone()) {
      const pending = call(keys[calls % keyCount]);
      calls++;
      const result = await pending;
      if (result === false || (result as { allowed?: boolean }).allowed === false) throw new Error("refused");
    }
  };
  await Promise.all(Array.from({ length: width }, caller));
}

function driveFor(ms: number): Promise<void> {
  let done = false;
  setTimeout(() => (done = true), ms);
  return drive(inFlight, () => done);
}

async function serverSeconds(): Promise<number> {
  if (isCluster) return Number.NaN;
  const used = `${await redis.info("cpu")}`.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm);
  return [...used].reduce((sum, [, seconds]) => sum + Number(seconds), 0);
}

// Creates every key, and warms the path that will be measured.
await drive(entries ? 256 : inFlight, () => calls >= keyCount * (entries ?? 1));
await driveFor(measureMs / 2);
const [callsBefore, secondsBefore, startMs] = [calls, await serverSeconds(), performance.now()];
await driveFor(measureMs);
const [measured, elapsedMs] = [calls - callsBefore, performance.now() - startMs];
answer({
  perSecond: (measured / elapsedMs) * 1000,
  serverUs: (((await serverSeconds()) - secondsBefore) / measured) * 1e6,
} satisfies Result);
