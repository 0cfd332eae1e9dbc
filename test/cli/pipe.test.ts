import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { cli, headgate } from "./command.js";

const start = (args) => spawn(process.execPath, [cli, "pipe", ...args.split(" ")]);

test("drops lines over the limit and says how many on standard error", () => {
  expect(headgate("pipe --limit 2 --window 1h", "a\nb\nc\nd\ne")).toMatchObject({
    status: 0,
    stdout: "a\nb\n",
    stderr: "headgate: suppressed 3 lines (3 in all)\n",
  });
});

test("delay mode passes every byte unchanged", () => {
  const input = Buffer.from(Array.from({ length: 2560 }, (_, index) => index % 256));
  const args = [cli, "pipe", "--limit", "2", "--window", "10ms", "--mode", "delay"];
  const { stdout, stderr, status } = spawnSync(process.execPath, args, { input });
  expect([stdout, stderr.length, status]).toEqual([input, 0, 0]);
});

test("delay mode fails on a line that can never pass", () => {
  expect(headgate("pipe --limit 0 --window 1s --mode delay", "a\n")).toMatchObject({
    status: 1,
    stdout: "",
    stderr: expect.stringContaining("would never let the next line pass"),
  });
});

test.skipIf(process.platform === "win32")("reports its count when it is stopped", async () => {
  const child = start("--limit 1 --window 1h");
  const errors = text(child.stderr);
  child.stdin.write("a\nb\nc\n");
  await once(child.stdout, "data");
  child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([null, "SIGTERM"]);
  expect(await errors).toContain("suppressed 2 lines");
});

test("ends quietly when its reader leaves", async () => {
  const child = start("--limit 100 --window 1h");
  const errors = text(child.stderr);
  child.stdout.destroy();
  await once(child.stdout, "close");
  child.stdin.write("a\n");
  expect(await once(child, "exit")).toEqual([0, null]);
  expect(await errors).toBe("");
});
