export type { RedisClient } from "../redis/connection.js";
export type { RedisClientHandle } from "../redis/handle.js";
export { RedisRateLimiter } from "../redis/limiter.js";
export type * from "../redis/types.js";
