import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { listenerFor, type Setup } from "../http/apps.js";
import { job } from "../lib/contestant.js";

const server = createServer(await listenerFor(job<Setup>()));
server.listen(0, "127.0.0.1", () => process.send?.((server.address() as AddressInfo).port));

process.on("message", () => {
  const { user, system } = process.cpuUsage();
  process.send?.(user + system);
});
process.on("disconnect", () => process.exit());
