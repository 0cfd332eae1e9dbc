// Times one call on one engine. Each has a worker to itself, so that no call site sees both engines.
import { RateLimiter } from "headgate";

export interface Job {
  engine: "wasm" | "ts";
  call: "allow(key)" | "handle.allow()" | "allowMany(handles)";
  /** The time between a client's calls. Without it the limiter reads the default clock. */
  gapMs?: number;
}

export type Answer = { nanoseconds: number; admittedShare: number };

const CLIENTS = 1000;
const SLICES = 9;
const SLICE_MS = 40;
const ROUNDS_BETWEEN_READINGS = 20;

function measure({ engine, call, gapMs }: Job): Answer {
  const time = { ms: 0 };
  const clock = gapMs === undefined ? undefined : { now: () => time.ms };
  const limiter = new RateLimiter({ rate: 100, burst: 20, limit: 80, windowMs: 1000, engine, clock });
  const keys = Array.from({ length: CLIENTS }, (_, index) => `10.0.${index >> 8}.${index & 255}`);
  const handles = keys.map((key) => limiter.client(key));
  const round = {
    "allow(key)": () => {
      for (const key of keys) limiter.allow(key);
    },
    "handle.allow()": () => {
      for (const handle of handles) handle.allow();
    },
    "allowMany(handles)": () => limiter.allowMany(handles),
  }[call];

  let allCalls = 0;
  const slices = Array.from({ length: SLICES }, () => {
    const startMs = performance.now();
    let calls = 0;
    do {
      for (let count = 0; count < ROUNDS_BETWEEN_READINGS; count++, calls += CLIENTS) {
        time.ms += gapMs ?? 0;
        round();
      }
    } while (performance.now() - startMs < SLICE_MS);
    allCalls += calls;
    return ((performance.now() - startMs) * 1e6) / calls;
  });
  // The median leaves out the first slices, which run before the code is optimised.
  const nanoseconds = slices.sort((a, b) => a - b)[SLICES >> 1];
  return { nanoseconds, admittedShare: limiter.stats().admitted / allCalls };
}

self.onmessage = ({ data }: MessageEvent<Job>) => postMessage(measure(data));
