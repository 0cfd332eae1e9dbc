import { readFileSync, watchFile } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { type Policy, RateLimiter } from "headgate";
import { rateLimit } from "headgate/http";
import { forwardTo } from "./forward.js";

const [upstream, limitsFile, port = "8080"] = process.argv.slice(2);
if (limitsFile === undefined || !upstream.startsWith("http://")) {
  console.error("Usage: tsx examples/reverse-proxy/main.ts http://UPSTREAM LIMITS.json [PORT]");
  process.exit(2);
}

const readPolicy = (): Policy => JSON.parse(readFileSync(limitsFile, "utf8"));
const limiter = new RateLimiter(readPolicy());

// Polling follows the path, so it survives editors and config mounts that replace the file.
watchFile(limitsFile, { interval: 200 }, () => {
  try {
    limiter.setPolicy(readPolicy());
    console.log("Reloaded the limits");
  } catch (error) {
    console.log(`Kept the old limits: ${error}`);
  }
});

const server = createServer(rateLimit({ limiter }, forwardTo(new URL(upstream))));
server.listen(Number(port), "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);
});
