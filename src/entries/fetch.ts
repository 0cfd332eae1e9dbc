export { type RateLimitOptions, rateLimit } from "../http/adapters/fetch.js";
export { type LimitFetchOptions, limitFetch, type Pause } from "../http/outbound/limit-fetch.js";
