// A million clients with one request each: what they take, and the slowest call on the way there and back.
import { setTimeout } from "node:timers/promises";
import { answer, job, percentile } from "../lib/contestant.js";
import { KeySource } from "../lib/keys.js";
import { LIMITERS, type LimiterName } from "../lib/limiters.js";

export interface Growth {
  residentBytes: number;
  heapBytes: number;
  firstMs: number;
  p50Ms: number;
  p999Ms: number;
  growingMs: number;
  /** The same, once the compilers' threads have stopped competing for the cores. */
  growingWarmMs: number;
  evictingMs: number;
}

const CLIENTS = 1_000_000;
const WARM_CALLS = 50_000;
/** Longer than any contestant takes to grow. */
const WINDOW_MS = 12_000;
/** How long after that each contestant's own clean-up may take to start. */
const CLEAN_UP_MS: Partial<Record<LimiterName, number>> = {
  hitlimit: 10_000,
  sapphire: 30_000,
  "express-rate-limit": 12_000,
};

const { name, evicts } = job<{ name: LimiterName; evicts: boolean }>();
const clock = performance;
const source = new KeySource("ipv4", CLIENTS);
const times = new Float32Array(CLIENTS).fill(1);

async function settledMemory(): Promise<NodeJS.MemoryUsage> {
  for (let round = 0; round < 6; round++) {
    globalThis.gc?.();
    await setTimeout(200);
  }
  return process.memoryUsage();
}

// The young generation and the compilers grow on their first use, whoever the contestant is.
for (let index = 0; index < CLIENTS; index++) times[index] = clock.now() + source.parse(index).length;
const decide = await LIMITERS[name]({ limit: 100, windowMs: WINDOW_MS });
const before = await settledMemory();
for (let index = 0; index < CLIENTS; index++) {
  const key = source.parse(index);
  const startMs = clock.now();
  const result = decide(key);
  if (result instanceof Promise) await result;
  times[index] = clock.now() - startMs;
}
const grownMs = clock.now();
const after = await settledMemory();

// Peers evict in a timer, so what is timed here is the longest gap between calls.
let evictingMs = 0;
const endMs = grownMs + WINDOW_MS + (CLEAN_UP_MS[name] ?? 0) + 2000;
for (let lastMs = clock.now(); evicts && lastMs < endMs; ) {
  await new Promise(setImmediate);
  for (let call = 0; call < 64; call++) {
    decide(source.parse(0));
    const nowMs = clock.now();
    if (nowMs > grownMs + WINDOW_MS / 2) evictingMs = Math.max(evictingMs, nowMs - lastMs);
    lastMs = nowMs;
  }
}

answer({
  residentBytes: (after.rss - before.rss) / CLIENTS,
  heapBytes: (after.heapUsed - before.heapUsed) / CLIENTS,
  firstMs: times[0],
  p50Ms: percentile(times, 0.5),
  p999Ms: percentile(times, 0.999),
  growingMs: percentile(times, 1),
  growingWarmMs: percentile(times.subarray(WARM_CALLS), 1),
  evictingMs,
} satisfies Growth);
