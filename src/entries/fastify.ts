export { default, type PluginOptions, type RateLimitOptions, rateLimit } from "../http/adapters/fastify.js";
