export { type RateLimitOptions, rateLimit } from "../http/adapters/hono.js";
