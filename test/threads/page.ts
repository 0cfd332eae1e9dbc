// The script of the page in browser.test.ts.
import { RateLimiter } from "headgate";
import { Crew, sleep, until } from "./crew.js";
import { counters, sharedClock, sum } from "./job.js";
import { terminateUnderLoad } from "./terminations.js";

async function hire(size) {
  const crew = new Crew((onAnswer) => {
    const worker = new Worker("/worker.js");
    worker.onmessage = ({ data }) => onAnswer(data);
    return worker;
  }, size);
  // A worker cannot start while the page spins at the gate.
  await crew.race(new RateLimiter({ limit: 1, windowMs: 1, shared: true, engine: "ts" }), () => {});
  return crew;
}

/** `terminate()` returns at once, and Chromium lets a busy worker run for two seconds more. */
async function gone({ time }) {
  await sleep(2500);
  for (let last = -1; last !== Atomics.load(time, 0); await sleep(1200)) last = Atomics.load(time, 0);
}

globalThis.scenes = {
  open: () => new RateLimiter({ limit: 1, windowMs: 1, shared: true }).engine,

  async race(engine) {
    const crew = await hire(3);
    const clock = sharedClock();
    const limiter = new RateLimiter({ limit: 300_000, windowMs: 1000, shared: true, engine, clock });
    const granted = counters(200_000);
    const job = (limiter, { granted }) => {
      let admitted = 0;
      for (let key = 0; key < granted.length; key++) {
        if (limiter.allow("one")) admitted++;
        if (limiter.allow(key, 150_000)) Atomics.add(granted, key, 1);
      }
      return admitted;
    };
    const admitted = sum(await crew.race(limiter, job, { clock, granted, joins: true }));
    await crew.terminate();
    return { engine: limiter.engine, admitted, perKey: [...new Set(granted)] };
  },

  async clocks() {
    await until(() => performance.now() > 100);
    const crew = await hire(2);
    const limiter = new RateLimiter({ limit: 1, windowMs: 1, shared: true });
    const beforeMs = limiter.now();
    const readingsMs = await crew.race(limiter, (limiter) => limiter.now());
    const afterMs = limiter.now();
    await crew.terminate();
    return Math.max(...readingsMs.flatMap((readingMs) => [beforeMs - readingMs, readingMs - afterMs]));
  },

  terminations: (options) => terminateUnderLoad({ ...options, hire, gone }),
};
