import type { Page } from "playwright-core";
import { createServer } from "vite";
import { launchChromium } from "./browser.js";

/** The playground in Chromium, served as `npm run playground` serves it. `errors` gathers what the page reports. */
export async function openPlayground(): Promise<{ page: Page; errors: string[]; close(): Promise<unknown> }> {
  const server = await createServer({
    root: "examples/playground",
    logLevel: "error",
    server: { host: "127.0.0.1", port: 0, watch: null },
  });
  const [browser] = await Promise.all([launchChromium(), server.listen()]);
  const page = await browser.newPage();
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  await page.goto(server.resolvedUrls?.local[0] as string);
  return { page, errors, close: () => Promise.all([browser.close(), server.close()]) };
}

/** Presses the benchmark button, and returns the table's cells with the header first. */
export async function runBenchmark(page: Page): Promise<string[][]> {
  await page.click("#benchmark");
  await page.waitForSelector("#benchmark:enabled", { timeout: 100_000 });
  const status = await page.innerText("#benchmark-status");
  if (status.includes("failed")) throw new Error(status);
  return (await page.locator("#results tr").allInnerTexts()).map((row) => row.split("\t"));
}
