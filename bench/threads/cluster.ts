// The peer: rate-limiter-flexible's cluster mode, with two workers that keep many calls in flight.
import cluster from "node:cluster";
import { RateLimiterCluster, RateLimiterClusterMaster } from "rate-limiter-flexible";
import { answer } from "../lib/contestant.js";
import { keysFor, MEASURE_MS, WARM_UP_MS } from "./plan.js";

const IN_FLIGHT = 256;

if (cluster.isPrimary) {
  new RateLimiterClusterMaster();
  const countCalls = (): Promise<number> =>
    new Promise((resolve) => cluster.fork().on("message", ({ calls }) => calls && resolve(calls)));
  const [first, second] = await Promise.all([countCalls(), countCalls()]);
  answer({ perSecond: ((first + second) * 1000) / MEASURE_MS });
} else {
  const limiter = new RateLimiterCluster({ keyPrefix: "bench", points: 1e8, duration: 60 });
  const keys = keysFor(cluster.worker?.id ?? 0, 1000);
  const startMs = performance.now() + 3 * WARM_UP_MS;
  let calls = 0;
  await Promise.all(
    Array.from({ length: IN_FLIGHT }, async (_, key) => {
      while (performance.now() < startMs + MEASURE_MS) {
        await limiter.consume(keys[key++ % keys.length]);
        if (performance.now() >= startMs) calls++;
      }
    }),
  );
  process.send?.({ calls });
}
