// Workers that call `allow` together. One unshared worker is the baseline.
import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { RateLimiter } from "headgate";
import { answer, job, percentile } from "../lib/contestant.js";
import { type Job, keysFor, MEASURE_MS, type Result, TRAFFIC, WARM_UP_MS } from "./plan.js";

const BLOCK_CALLS = 1000;
const MOST_SAMPLES = 4_000_000;
const { threads, shared, keyCount, sameKeys, traffic, timesCalls }: Job = workerData?.plan ?? job<Job>();

function callBlock(limiter: RateLimiter, keys: string[]): void {
  for (let call = 0; call < BLOCK_CALLS; call++) limiter.allow(keys[call % keyCount]);
}

function work(): void {
  const limiter = shared ? RateLimiter.attach(workerData.shared) : new RateLimiter(TRAFFIC[traffic]);
  const keys = keysFor(sameKeys ? 0 : workerData.index, keyCount);
  const samplesMs = new Float32Array(timesCalls ? MOST_SAMPLES : 0);
  let calls = 0;
  const step = (): void => {
    if (timesCalls) {
      const startMs = performance.now();
      limiter.allow(keys[calls % keyCount]);
      samplesMs[calls++ % MOST_SAMPLES] = performance.now() - startMs;
    } else {
      callBlock(limiter, keys);
      calls += BLOCK_CALLS;
    }
  };
  Atomics.add(workerData.gate, 0, 1);
  while (Atomics.load(workerData.gate, 0) < threads);
  const startMs = performance.now() + WARM_UP_MS;
  while (performance.now() < startMs) step();
  calls = 0;
  while (performance.now() < startMs + MEASURE_MS) step();
  parentPort?.postMessage({ calls, samplesMs: samplesMs.slice(0, calls) });
}

async function direct(): Promise<Result> {
  const limiter = new RateLimiter({ ...TRAFFIC[traffic], shared: true });
  const common = {
    plan: job<Job>(),
    shared: limiter.share(),
    gate: new Int32Array(new SharedArrayBuffer(4)),
  };
  const reports = await Promise.all(
    Array.from({ length: threads }, async (_, index) => {
      const worker = new Worker(new URL(import.meta.url), { workerData: { ...common, index } });
      return (await once(worker, "message"))[0] as { calls: number; samplesMs: Float32Array };
    }),
  );
  const samplesMs = new Float32Array(
    Buffer.concat(reports.map((each) => Buffer.from(each.samplesMs.buffer))).buffer,
  );
  return {
    perSecond: (reports.reduce((sum, { calls }) => sum + calls, 0) * 1000) / MEASURE_MS,
    percentilesUs: timesCalls ? [0.5, 0.999, 1].map((share) => percentile(samplesMs, share) * 1000) : [],
    unavailable: limiter.stats().refused.unavailable,
  };
}

if (isMainThread) answer(await direct());
else work();
