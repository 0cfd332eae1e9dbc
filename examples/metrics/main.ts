import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { RateLimiter } from "headgate";
import { rateLimit } from "headgate/http";
import { Registry } from "prom-client";
import { registerMetrics } from "./register.js";

const limiter = new RateLimiter({ limit: 3, windowSeconds: 60 });
const registry = new Registry();
registerMetrics(limiter, registry);

const api = rateLimit({ limiter }, (_request, response) => response.end("Hello\n"));

const server = createServer(async (request, response) => {
  if (request.url !== "/metrics") return api(request, response);
  response.setHeader("content-type", registry.contentType);
  response.end(await registry.metrics());
});
server.listen(Number(process.argv[2] ?? 8080), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
