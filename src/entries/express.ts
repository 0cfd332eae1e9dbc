export { type RateLimitOptions, rateLimit } from "../http/adapters/express.js";
