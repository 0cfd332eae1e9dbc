import { spawn } from "node:child_process";
import { mkdtempSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { serve } from "./servers.js";

async function runExample(name, ...args) {
  const child = spawn(process.execPath, ["--import", "tsx", `examples/${name}/main.ts`, ...args], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void child.kill());
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const nextLine = async () => (await lines.next()).value;
  return { url: (await nextLine()).replace("Listening on ", ""), nextLine };
}

test("the reverse proxy forwards, and reloads its limits keeping what was used", async () => {
  const folder = mkdtempSync(join(tmpdir(), "headgate-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, "limits.json");
  function save(policy) {
    writeFileSync(`${file}.new`, JSON.stringify(policy));
    renameSync(`${file}.new`, file);
  }
  const upstream = await serve((request, response) => {
    if (request.url === "/crash") return request.socket.destroy();
    response.writeHead(201, { "x-seen": `${request.url} ${request.headers["x-forwarded-for"]}` });
    request.pipe(response);
  });
  save({ limit: 2, windowSeconds: 3600 });
  const { url, nextLine } = await runExample("reverse-proxy", upstream, file, "0");
  const status = async (path = "") => (await fetch(url + path)).status;

  const first = await fetch(`${url}/a?b`, {
    method: "POST",
    body: "hi",
    headers: { "x-forwarded-for": "192.0.2.1" },
  });
  expect([first.status, first.headers.get("x-seen"), await first.text()]).toEqual([
    201,
    "/a?b 127.0.0.1",
    "hi",
  ]);
  expect([await status("/crash"), await status()]).toEqual([502, 429]);

  save({ limt: 9, windowSeconds: 3600 });
  expect(await nextLine()).toMatch(/Kept the old limits: .*limt/);
  expect(await status()).toBe(429);

  save({ limit: 3, windowSeconds: 3600 });
  expect(await nextLine()).toBe("Reloaded the limits");
  expect([await status(), await status()]).toEqual([201, 429]);
});

test("the metrics example exports the limiter's counts, the same at each scrape", async () => {
  const { url } = await runExample("metrics", "0");
  for (let request = 0; request < 5; request++) await fetch(url);
  const scrape = async () => (await fetch(`${url}/metrics`)).text();
  const text = await scrape();
  expect(text.split("\n")).toEqual(
    expect.arrayContaining([
      "headgate_admitted_total 3",
      'headgate_refused_total{reason="window"} 2',
      'headgate_refused_total{reason="capacity"} 0',
      "headgate_clients 1",
      "headgate_evictions_total 0",
      "headgate_queue_depth 0",
      expect.stringMatching(/^headgate_memory_bytes [1-9]\d+$/),
    ]),
  );
  expect(await scrape()).toBe(text);
});
