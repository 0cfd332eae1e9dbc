// Real servers on free loopback ports. HEADGATE_REDIS_SERVER names another binary, such as Valkey's.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Cluster, Redis } from "ioredis";
import { createClient, createCluster } from "redis";
import { available, findProgram } from "./available.js";

const HOST = "127.0.0.1";
const SLOTS = 16384;
const program = findProgram("redis-server", ["valkey-server"]);

/** For `describe.skipIf(!hasRedis)`. */
export const hasRedis = available("redis-server", program);
export const LIBRARIES = ["ioredis", "node-redis"];

async function freePort() {
  const server = createServer().listen(0, HOST);
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

export async function until(condition, timeoutMs = 20_000) {
  const endMs = performance.now() + timeoutMs;
  while (!(await condition())) {
    if (performance.now() > endMs) throw new Error(`still not so after ${timeoutMs} ms: ${condition}`);
    await sleep(10);
  }
}

/** A client that does not wait to be connected. `close` drops it at once. */
export function openClient(library, port, options = {}, isCluster = false) {
  const address = { host: HOST, port };
  const ignore = () => {};
  if (library === "ioredis") {
    const redis = isCluster ? new Cluster([address], options) : new Redis({ ...address, ...options });
    redis.on("error", ignore);
    const connected = new Promise((resolve) => redis.once("ready", resolve));
    return { redis, connected, close: () => redis.disconnect() };
  }
  const redis = isCluster
    ? createCluster({ rootNodes: [{ socket: address }], ...options })
    : createClient({ socket: address, ...options });
  redis.on("error", ignore);
  return { redis, connected: redis.connect().catch(ignore), close: () => redis.isOpen && redis.destroy() };
}

/** `connect(library, options)` gives a connected client, and `closeClients()` closes all of those. */
function clientsOf(port, isCluster) {
  const clients = [];
  return {
    async connect(library = "ioredis", options = {}) {
      const client = openClient(library, port, options, isCluster);
      clients.push(client);
      await client.connected;
      return client.redis;
    },
    closeClients() {
      for (const client of clients.splice(0)) client.close();
    },
  };
}

function launch(args) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  return new Promise((resolve, reject) => {
    let log = "";
    child.stdout.on("data", (text) => {
      log += text;
      if (log.includes("Ready to accept connections")) resolve(child);
    });
    child.on("error", reject).on("exit", () => {
      process.off("exit", kill);
      reject(new Error(`the server did not start:\n${log}`));
    });
  });
}

/** `settings` are the server's own, such as `{ maxmemory: "2mb" }`. */
export async function startRedis(settings = {}, triesLeft = 3) {
  const dir = mkdtempSync(join(tmpdir(), "headgate-redis-"));
  const port = await freePort();
  const all = { port, bind: HOST, dir, save: "", ...settings };
  if (all["cluster-enabled"]) all["cluster-port"] = await freePort();
  const args = Object.entries(all).flatMap(([name, value]) => [`--${name}`, `${value}`]);
  let child: ChildProcess;
  try {
    child = await launch(args);
  } catch (error) {
    rmSync(dir, { recursive: true });
    // Another process can take a port between its being found free and being bound.
    if (triesLeft > 0) return startRedis(settings, triesLeft - 1);
    throw error;
  }
  const server = {
    port,
    busPort: all["cluster-port"],
    url: `redis://${HOST}:${port}`,
    ...clientsOf(port, false),
    freeze: () => child.kill("SIGSTOP"),
    thaw: () => child.kill("SIGCONT"),
    async kill() {
      if (child.kill("SIGKILL")) await once(child, "exit");
    },
    /** On the same port, after `kill`. */
    async start() {
      child = await launch(args);
    },
    async stop() {
      server.closeClients();
      await server.kill();
      rmSync(dir, { recursive: true, force: true });
    },
  };
  return server;
}

export async function startCluster(size = 3) {
  const nodes = [];
  for (let index = 0; index < size; index++) nodes.push(await startRedis({ "cluster-enabled": "yes" }));
  const admins = await Promise.all(nodes.map((node) => node.connect()));
  for (const [index, admin] of admins.entries()) {
    const [from, to] = [index, index + 1].map((share) => Math.floor((share * SLOTS) / size));
    await admin.cluster("ADDSLOTSRANGE", from, to - 1);
    await admin.cluster("SET-CONFIG-EPOCH", index + 1);
  }
  for (const { port, busPort } of nodes.slice(1)) await admins[0].cluster("MEET", HOST, port, busPort);
  for (const admin of admins)
    await until(async () => (await admin.cluster("INFO")).includes("cluster_state:ok"));
  const clients = clientsOf(nodes[0].port, true);
  return {
    nodes,
    admins,
    ...clients,
    async stop() {
      clients.closeClients();
      await Promise.all(nodes.map((node) => node.stop()));
    },
  };
}
