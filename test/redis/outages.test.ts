import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { RateLimiter } from "headgate";
import { RedisRateLimiter } from "headgate/redis";
import { describe, expect, it, onTestFinished } from "vitest";
import { hasRedis, LIBRARIES, openClient, startRedis, until } from "../support/redis.js";
import { admitted, newLimiter, times } from "./fixture.js";

const TEN = { limit: 10, windowMs: 3_600_000 };
const UNAVAILABLE = { allowed: false, reason: "unavailable", retryAfterMs: 1000 };

async function ownServer(settings) {
  const server = await startRedis(settings);
  onTestFinished(server.stop);
  return server;
}

function ownClient(...args) {
  const client = openClient(...args);
  onTestFinished(() => void client.close());
  return client;
}

/** A limiter with a short deadline, and the errors that it reports. */
function watched(redis, options) {
  const [limiter, errors] = [newLimiter(redis, { ...TEN, timeoutMs: 300, ...options }), []];
  limiter.on("error", (error) => errors.push(error.message));
  return { limiter, errors };
}

const recovered = (limiter) => until(async () => (await limiter.peek("probe")).allowed);

/** Passes bytes to the server. After `cutNext`, it closes the connection in place of the next reply. */
async function ownProxy(server) {
  let cuts = false;
  const proxy = createServer((near) => {
    const far = connect(server.port, "127.0.0.1");
    near.pipe(far);
    far.on("data", (bytes) => {
      if (cuts) near.destroy();
      else near.write(bytes);
      cuts = false;
    });
    for (const socket of [near, far])
      socket.on("error", () => {}).on("close", () => [near.destroy(), far.destroy()]);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());
  return { port: proxy.address().port, cutNext: () => (cuts = true) };
}

describe.skipIf(!hasRedis).each(LIBRARIES)("with %s", (library) => {
  it("refuses while the server is down at the start, then recovers, and sends none of those calls", async () => {
    const server = await ownServer();
    await server.kill();
    const { limiter, errors } = watched(ownClient(library, server.port).redis);
    expect(await times(5, () => limiter.consume("k"))).toMatchObject(Array(5).fill(UNAVAILABLE));
    expect(await limiter.allow("k")).toBe(false);
    expect(errors).toEqual(["Redis was not connected within 300 ms"]);
    expect(limiter.stats()).toMatchObject({ refused: { unavailable: 6 }, unanswered: 6, pending: 0 });
    await server.start();
    await recovered(limiter);
    expect(await (await server.connect()).dbsize()).toBe(0);
  });

  it("waits for a connection that comes within the deadline", async () => {
    const { redis } = ownClient(library, (await ownServer()).port);
    expect(await newLimiter(redis, TEN).allow("k")).toBe(true);
  });

  it("recovers from a flushed script without a refusal", async () => {
    const server = await ownServer();
    const limiter = newLimiter(await server.connect(library), TEN);
    await limiter.allow("k");
    await (await server.connect()).script("FLUSH");
    expect(admitted(await times(600, () => limiter.allow("k")))).toBe(9);
    expect(limiter.stats().unanswered).toBe(0);
  });

  it("answers while the server is frozen, piles nothing up, and charges nothing late", async () => {
    const server = await ownServer();
    const { limiter, errors } = watched(await server.connect(library));
    await recovered(limiter);
    const admin = await server.connect();
    await admin.config("RESETSTAT");
    server.freeze();
    for (let count = 0; count < 100; count++) expect(await limiter.consume("k")).toMatchObject(UNAVAILABLE);
    await sleep(300);
    server.thaw();
    expect(errors.at(-1)).toBe("Redis did not answer within 300 ms");
    expect(await admin.info("commandstats")).toMatch(/cmdstat_evalsha:calls=1,/);
    await recovered(limiter);
    expect((await limiter.peek("k")).remaining).toBe(10);
  });

  it("does not blame Redis for a stall of its own event loop", async () => {
    const { limiter } = watched(await (await ownServer()).connect(library));
    await recovered(limiter);
    const decision = limiter.consume("k");
    await new Promise(setImmediate).then(() => new Promise(setImmediate));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600);
    expect(await decision).toMatchObject({ allowed: true });
  });

  it("neither charges nor refunds twice when the connection drops before the reply", async () => {
    const proxy = await ownProxy(await ownServer());
    const { limiter } = watched(ownClient(library, proxy.port).redis, { timeoutMs: 30_000 });
    await limiter.allow("k", 5);
    for (const [call, remaining] of [
      [() => limiter.allow("k", 2), 3],
      [() => limiter.refund("k", 3), 6],
    ]) {
      proxy.cutNext();
      await call().catch(() => {});
      await recovered(limiter);
      expect((await limiter.peek("k")).remaining).toBe(remaining);
    }
    expect(limiter.stats().unanswered).toBeGreaterThanOrEqual(2);
  });

  it("never over-admits while a durable server is killed, frozen and restarted under load", async () => {
    const server = await ownServer({ appendonly: "yes", appendfsync: "always" });
    const { limiter } = watched(await server.connect(library), { limit: 1e6 });
    let running = true;
    const load = times(50, async () => {
      while (running) await limiter.allow("k");
    });
    const admitsMore = () => {
      const target = limiter.stats().admitted + 500;
      return until(() => limiter.stats().admitted > target);
    };
    for (const [harm, heal] of [
      [server.kill, server.start],
      [server.freeze, server.thaw],
      [server.kill, server.start],
    ]) {
      await admitsMore();
      const before = limiter.stats().unanswered;
      await harm();
      await until(() => limiter.stats().unanswered > before + 100);
      await heal();
    }
    await admitsMore();
    running = false;
    await load;
    await recovered(limiter);
    const [{ used }] = await limiter.usage("k");
    expect(used).toBeGreaterThanOrEqual(limiter.stats().admitted);
    expect(used).toBeLessThanOrEqual(limiter.stats().admitted + 3 * 50);
  });

  it("refuses on a full server, keeps what was stored, and recovers", async () => {
    const server = await ownServer();
    const { limiter, errors } = watched(await server.connect(library), {
      timeoutMs: 30_000,
      refusalCacheMs: 0,
    });
    const admin = await server.connect();
    await limiter.allow("spent", 10);
    await admin.config("SET", "maxmemory", "1");
    expect(await times(2, (key) => limiter.consume(key))).toMatchObject([UNAVAILABLE, UNAVAILABLE]);
    expect(errors).toEqual([expect.stringContaining("OOM")]);
    expect(await limiter.consume("spent")).toMatchObject({ reason: "window" });
    expect(await admin.dbsize()).toBe(1);
    await admin.config("SET", "maxmemory", "0");
    expect(await limiter.allow("new")).toBe(true);
  });

  describe("with no server", () => {
    async function orphan(options) {
      const server = await ownServer();
      await server.kill();
      return watched(ownClient(library, server.port).redis, { timeoutMs: 20, ...options }).limiter;
    }

    it("gives every call its refusal", async () => {
      const limiter = await orphan();
      const error = { name: "RateLimitError", reason: "unavailable" };
      expect(await limiter.peek("k")).toMatchObject(UNAVAILABLE);
      expect(await limiter.consumeAll([{ key: "a" }, { key: "b" }])).toMatchObject(UNAVAILABLE);
      expect(await limiter.reserve("k")).toMatchObject({ ok: false, reason: "unavailable", delayMs: 1000 });
      expect([
        await limiter.take("k", 3),
        await limiter.allow("k", 0),
        ...(await limiter.allowMany([1, 2])),
      ]).toEqual([0, true, 0, 0]);
      for (const name of ["wait", "usage", "charge", "refund", "reset"]) {
        await expect(limiter[name]("k")).rejects.toMatchObject(error);
      }
      await expect(limiter.pause("k", { forMs: 1 })).rejects.toMatchObject({
        ...error,
        cause: expect.any(Error),
      });
    });

    it("can fall back to a local limiter", async () => {
      const limiter = await orphan({ fallback: new RateLimiter({ ...TEN, limit: 6 }) });
      await Promise.all([limiter.wait("k"), limiter.charge("k"), limiter.reserve("j")]);
      expect([
        await limiter.allowAll([{ key: "k" }]),
        await limiter.allow("k"),
        await limiter.take("k", 5),
      ]).toEqual([true, true, 2]);
      expect(await limiter.consume("k")).toMatchObject({ reason: "window" });
      await limiter.refund("k");
      expect(await limiter.usage("k")).toMatchObject([{ used: 5 }]);
    });

    it("can allow, but neither a cost that never fits nor a flood past maxPending", async () => {
      const limiter = await orphan({ fallback: "allow", maxPending: 20 });
      expect(admitted(await times(50, () => limiter.allow("k")))).toBe(20);
      expect(await limiter.consume("k", 11)).toMatchObject({ reason: "cost" });
      await limiter.refund("k");
    });

    it("answers within a second by default, and warns if no one listens", async () => {
      const server = await ownServer();
      await server.kill();
      const limiter = new RedisRateLimiter({ redis: ownClient(library, server.port).redis, ...TEN });
      const warning = once(process, "warning");
      expect(await limiter.consume("k")).toMatchObject(UNAVAILABLE);
      expect(await warning).toMatchObject([
        { name: "HeadgateWarning", message: "Redis was not connected within 750 ms" },
      ]);
    });
  });
});
