// What a thread does with one message. The same in Node and in a browser.
import { RateLimiter } from "headgate";

/** A clock in shared memory. Each reading moves it on by `stepUs`, so 0 freezes it. */
export function sharedClock(stepUs = 0, time = new Int32Array(new SharedArrayBuffer(4))) {
  return { stepUs, time, now: () => Atomics.add(time, 0, stepUs) / 1000 };
}

export const counters = (length) => new Int32Array(new SharedArrayBuffer(length * 4));

export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

export async function runJob({ shared, clock, source, args, index, gate, threads }) {
  const limiter = RateLimiter.attach(shared, clock && { clock: sharedClock(clock.stepUs, clock.time) });
  const job = new Function(`return ${source}`)();
  Atomics.add(gate, 0, 1);
  while (Atomics.load(gate, 0) < threads);
  return job(limiter, { ...args, index, RateLimiter });
}

export function answerJobs(port) {
  port.onmessage = ({ data }) =>
    runJob(data).then(
      (result) => port.postMessage({ result }),
      (error) => port.postMessage({ error: `${error.stack}` }),
    );
}
