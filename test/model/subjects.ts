import { RateLimiter } from "headgate";
import { ENGINES } from "../support/limiter.js";

/** Every kind of local limiter. */
export const SUBJECTS = ENGINES.flatMap((engine) =>
  [false, true].map((shared) => ({
    label: shared ? `${engine}, shared` : engine,
    create: (options) => new RateLimiter({ ...options, engine, shared, maxMemoryBytes: 2 ** 22 }),
    runs: shared ? 50 : 200,
  })),
);

const TIME = ["advance", "stepBack", "advanceToRetry"];
/** Sets of operations, since a few at a time reach deeper states. */
export const MIXES = {
  deciding: [...TIME, "allow", "consume", "peek", "retryAfter", "usage", "allowMany", "sweep"],
  reserving: ["advance", "consume", "usage", "reserve", "cancel", "sweep"],
  correcting: [...TIME, "consume", "usage", "take", "charge", "refund", "pause", "adoptUsage"],
  "changing policy": ["advance", "consume", "usage", "reserve", "setPolicy", "setLimit", "setClientPolicy"],
  "every operation": undefined,
};
