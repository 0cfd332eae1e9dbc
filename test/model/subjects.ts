import { RateLimiter } from "headgate";

export const ENGINES = ["wasm", "ts"];

/** Every kind of local limiter. */
export const SUBJECTS = ENGINES.flatMap((engine) =>
  [false, true].map((shared) => ({
    label: shared ? `${engine}, shared` : engine,
    create: (options) => new RateLimiter({ ...options, engine, shared, maxMemoryBytes: 2 ** 22 }),
    runs: shared ? 100 : 400,
  })),
);
