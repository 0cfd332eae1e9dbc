export { type RateLimitOptions, rateLimit } from "../http/adapters/node.js";
