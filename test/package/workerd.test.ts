import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { buildSync } from "esbuild";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { available, findProgram } from "../support/available.js";
import { ON_WASM } from "./expected.js";
import { installedApp } from "./install.js";

const workerd = findProgram("workerd");

const config = (compatibility) => `
using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [(name = "main", worker = (
    modules = [
      (name = "worker.js", esModule = embed "out/worker.js"),
      (name = "headgate.wasm", wasm = embed "out/headgate.wasm"),
    ],
    ${compatibility}
  ))],
  sockets = [(name = "http", address = "127.0.0.1:0", http = (), service = "main")],
);`;

describe.skipIf(!available("workerd", workerd))("workerd", () => {
  const app = installedApp();

  describe.each([
    'compatibilityDate = "2024-11-01"',
    'compatibilityDate = "2025-10-01", compatibilityFlags = ["nodejs_compat"]',
    'compatibilityDate = "2026-12-01"',
  ])("%s", (compatibility) => {
    let server: ReturnType<typeof spawn>;
    let port: number;
    const get = (path) => fetch(`http://127.0.0.1:${port}${path}`, { signal: AbortSignal.timeout(20_000) });
    const json = async (path) => (await get(path)).json();
    const release = (key) => json(`/wait?${key}`);

    beforeAll(async () => {
      // As Wrangler bundles: by the `workerd` condition, with the binary as a module of its own.
      buildSync({
        entryPoints: [app.path("worker.js")],
        outdir: app.path("out"),
        bundle: true,
        format: "esm",
        conditions: ["workerd", "worker", "browser"],
        loader: { ".wasm": "copy" },
        assetNames: "[name]",
      });
      app.write("config.capnp", config(compatibility));
      server = spawn(workerd, ["serve", "config.capnp", "--control-fd=3"], {
        cwd: app.folder,
        stdio: ["ignore", "ignore", "pipe", "pipe"],
      });
      const log = text(server.stderr);
      const [message] = await Promise.race([once(server.stdio[3], "data"), once(server, "exit")]);
      if (server.exitCode !== null) throw new Error(`workerd did not start:\n${await log}`);
      port = JSON.parse(message).port;
    });
    afterAll(() => void server?.kill());

    test("decides and waits on the precompiled module", async () => {
      expect(await json("/scenario")).toEqual(ON_WASM);
    });

    test("a limiter at global scope counts across requests", async () => {
      expect(await (await get("/limited")).text()).toBe("wasm");
      expect((await get("/limited")).status).toBe(200);
      expect((await get("/limited")).status).toBe(429);
    });

    test("asking to share is a clear error", async () => {
      expect(await json("/share")).toMatch(/shared.*threads/);
    });

    // A timer ends with the request that set it, so no waiter may depend on another's.
    test("requests that wait at once are all released, a window apart", async () => {
      const keys = ["a", "b"];
      const lines = await Promise.all(keys.map((key) => Promise.all(Array(4).fill(key).map(release))));
      for (const times of lines) {
        times.sort((a, b) => a - b);
        expect(Math.min(...times.slice(1).map((time, index) => time - times[index]))).toBeGreaterThanOrEqual(
          100,
        );
      }
    });

    test("a waiter is released between waiters whose requests have ended", async () => {
      expect(await json("/abandon?between")).toBe(1);
      const [atMs] = await Promise.all([release("between"), json("/abandon?between")]);
      expect(atMs).toBeGreaterThan(0);
    });

    test("a waiter whose request has ended does not block its key for good", async () => {
      expect(await json("/abandon?alone")).toBe(1);
      await expect.poll(() => json("/allow?alone"), { timeout: 10_000 }).toBe(true);
    });
  });
});
