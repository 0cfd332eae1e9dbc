import { execFile } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { transformSync } from "esbuild";
import { afterAll, describe, expect, test } from "vitest";
import { hasRedis, startRedis } from "../support/redis.js";
import { instrument } from "./instrument.js";

const BLOCK = /^ *```(js|ts|javascript|typescript)\b.*\r?\n([\s\S]*?)^ *```/gm;

const pages = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)];
const snippets = pages
  .filter((page) => page.endsWith(".md") && existsSync(page))
  .flatMap((page) => {
    const text = readFileSync(page, "utf8");
    return Array.from(text.matchAll(BLOCK), ({ 1: language, 2: code, index }) => {
      const line = text.slice(0, index).split("\n").length;
      // Padded, so that a stack trace gives the page's line numbers.
      return { place: `${page}:${line}`, language, code: "\n".repeat(line) + code };
    });
  });

// Inside the package, where "headgate" resolves to dist.
mkdirSync(".cache", { recursive: true });
const folder = mkdtempSync(join(".cache", "snippets-"));
afterAll(() => rmSync(folder, { recursive: true }));

function run({ place, language = "js", code }, env = {}) {
  const file = join(folder, `${place.replace(/\W/g, "-")}.mjs`);
  const module = instrument(code);
  writeFileSync(file, language.startsWith("t") ? transformSync(module, { loader: "ts" }).code : module);
  // Killed outright, as a block that handles SIGTERM would otherwise pass by timing out.
  const options = { env: { ...process.env, ...env }, timeout: 30_000, killSignal: "SIGKILL" as const };
  return promisify(execFile)(process.execPath, [file], options);
}

describe.concurrent("the manual's code runs", () => {
  for (const snippet of snippets) {
    const needsRedis = snippet.code.includes("REDIS_URL");
    test.skipIf(needsRedis && !hasRedis)(snippet.place, async () => {
      const server = needsRedis ? await startRedis() : undefined;
      await run(snippet, { REDIS_URL: server?.url }).finally(() => server?.stop());
    });
  }
});

test.concurrent.each([
  ["a wrong value", "[1 + 1]; // => [3]", /deep-equal/],
  ["a wrong declaration", "const sum = 1 + 1; // => 3", /2 !== 3/],
  ["a line never reached", "if (false) {\n  1; // => 1\n}", /Never checked: line 2/],
])("%s fails a block", async (place, code, message) => {
  await expect(run({ place, code })).rejects.toThrow(message);
});
