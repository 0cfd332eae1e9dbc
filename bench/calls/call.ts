// One of Headgate's calls, on IPv4 keys under a policy that admits nearly all of them.
import { type Policy, RateLimiter } from "headgate";
import { answer, job } from "../lib/contestant.js";
import { KeySource, randomSource } from "../lib/keys.js";
import { BLOCK, measure } from "../lib/measure.js";

const HYBRID = { rate: 1e9, burst: 1e9, limit: 1e9, windowMs: 1000 };
type Call = (limiter: RateLimiter) => (key: string) => unknown;

const allowUnder =
  (policy: Policy): Call =>
  (limiter) => {
    limiter.setPolicy(policy);
    return (key) => limiter.allow(key);
  };

export const CALLS = {
  allow: (limiter) => (key) => limiter.allow(key),
  "allow, cost 2.5": (limiter) => (key) => limiter.allow(key, 2.5),
  "allow, with a listener": (limiter) => {
    limiter.on("refused", () => {});
    return (key) => limiter.allow(key);
  },
  "allow, own policies": (limiter) => {
    for (let index = 0; index < clients; index++) limiter.setClientPolicy(source.parse(index), HYBRID);
    return (key) => limiter.allow(key);
  },
  "allow, bucket alone": allowUnder({ rate: 1e9, burst: 1e9 }),
  "allow, bucketed window": allowUnder({ limit: 1e9, windowMs: 60_000, resolutionMs: 1000 }),
  "allow, three limits": allowUnder({ limits: [HYBRID, { limit: 1e9, windowMs: 500 }] }),
  "allow, 8 limiters in turn": () => {
    const limiters = Array.from({ length: 8 }, () => new RateLimiter(HYBRID));
    let turn = 0;
    return (key) => limiters[turn++ & 7].allow(key);
  },
  consume: (limiter) => (key) => limiter.consume(key),
  peek: (limiter) => (key) => limiter.peek(key),
  retryAfter: (limiter) => (key) => limiter.retryAfter(key),
  reserve: (limiter) => (key) => limiter.reserve(key),
  wait: (limiter) => (key) => limiter.wait(key),
  take: (limiter) => (key) => limiter.take(key, 3),
  charge: (limiter) => (key) => limiter.charge(key),
  "allow and refund": (limiter) => (key) => limiter.allow(key) && limiter.refund(key),
  "allowAll, 2 keys": (limiter) => (key) => limiter.allowAll([{ key }, { key: "account" }]),
} satisfies Record<string, Call>;

export interface CallJob {
  call: keyof typeof CALLS | "allowMany, by key";
  clients: number;
}

const { call, clients } = job<CallJob>();
const limiter = new RateLimiter(HYBRID);
const source = new KeySource("ipv4", clients);
const random = randomSource();
const keys: string[] = new Array(BLOCK).fill("");
for (let index = 0; index < clients; index++) limiter.allow(source.parse(index));
const act = call === "allowMany, by key" ? undefined : CALLS[call](limiter);
// Kept, so that the compiler cannot do without the results.
const results: unknown[] = [];

function block(): number | Promise<number> {
  if (!act) results[0] = limiter.allowMany(keys);
  else for (let index = 0; index < BLOCK; index++) results[index & 7] = act(keys[index]);
  const last = results[(BLOCK - 1) & 7];
  return last instanceof Promise ? last.then(() => BLOCK) : BLOCK;
}

function prepare(): void {
  for (let index = 0; index < BLOCK; index++) keys[index] = source.parse(Math.floor(clients * random()));
}

answer(await measure(block, prepare));
