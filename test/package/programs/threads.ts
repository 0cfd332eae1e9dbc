// Prints how many calls a worker and the main thread were granted from one budget.
import { once } from "node:events";
import { isMainThread, parentPort, Worker } from "node:worker_threads";
import { RateLimiter } from "headgate";

const spend = (limiter) => Array.from({ length: 800 }).filter(() => limiter.allow("key")).length;

if (isMainThread) {
  const limiter = new RateLimiter({ rate: 0, burst: 1000, shared: true });
  const worker = new Worker(new URL(import.meta.url));
  worker.postMessage(limiter.share());
  const [granted] = await once(worker, "message");
  console.log(JSON.stringify([granted, spend(limiter)]));
  await worker.terminate();
} else {
  parentPort.on("message", (shared) => parentPort.postMessage(spend(RateLimiter.attach(shared))));
}
