import type { Answer, Job } from "./benchmark-worker.js";

const CALLS = ["allow(key)", "handle.allow()", "allowMany(handles)"] as const;
// The policy admits 80 a second: all calls 20 ms apart, and few of those 1 ms apart.
const CASES: Omit<Job, "engine">[] = [
  { call: "allow(key)" },
  ...CALLS.flatMap((call) => [20, 1].map((gapMs) => ({ call, gapMs }))),
];

function inWorker(job: Job): Promise<Answer> {
  const worker = new Worker(new URL("./benchmark-worker.ts", import.meta.url), { type: "module" });
  return new Promise<Answer>((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => reject(new Error(message));
    worker.postMessage(job);
  }).finally(() => worker.terminate());
}

/** The cells of each row of results, as it is measured. */
export async function* compareEngines(): AsyncGenerator<string[]> {
  for (const { call, gapMs } of CASES) {
    const wasm = await inWorker({ call, gapMs, engine: "wasm" });
    const script = await inWorker({ call, gapMs, engine: "ts" });
    yield [
      call,
      `${Math.round(wasm.admittedShare * 100)}% admitted, ${gapMs ? "stored time" : "default clock"}`,
      wasm.nanoseconds.toFixed(1),
      script.nanoseconds.toFixed(1),
      `${(script.nanoseconds / wasm.nanoseconds).toFixed(2)}×`,
    ];
  }
}
