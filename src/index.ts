export { ManualClock } from "./clock.js";
export { RateLimitError } from "./errors.js";
export type { ClientHandle } from "./local/handle.js";
export { RateLimiter } from "./local/limiter.js";
export type { SharedLimiter } from "./threads/sharing.js";
export type * from "./types.js";
