import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { available } from "../support/available.js";
import { chromiumPath, ISOLATED, launchChromium, serve } from "../support/browser.js";
import { bundle } from "./bundle.js";
import { expectSurvival } from "./terminations.js";

describe.skipIf(!available("Chromium", chromiumPath))("in Chromium", () => {
  let browser: Awaited<ReturnType<typeof launchChromium>>;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser.close());

  async function play(scene, argument, headers = ISOLATED) {
    const routes = {
      "/index.html": '<script src="/page.js"></script>',
      "/page.js": await bundle('import "./page.js"', { ignoreAnnotations: true }),
      "/worker.js": await bundle('import { answerJobs } from "./job.js"; answerJobs(self);'),
    };
    const site = await serve({ routes, headers });
    const page = await browser.newPage();
    onTestFinished(() => page.close().finally(site.close));
    await page.goto(site.url);
    return page.evaluate(`scenes.${scene}(${JSON.stringify(argument)})`);
  }

  test("a page that is not isolated is told which headers it lacks", async () => {
    await expect(play("open", 0, {})).rejects.toThrow(
      /Cross-Origin-Opener-Policy.*Cross-Origin-Embedder-Policy/,
    );
  });

  test("workers with later time origins agree with the page", async () => {
    expect(await play("clocks")).toBeLessThan(2);
  });

  describe.each(["wasm", "ts"])("%s", (engine) => {
    test("workers and the main thread pass exactly the quota, on one key and on 200,000", async () => {
      expect(await play("race", engine)).toEqual({ engine, admitted: 300_000, perKey: [2] });
    });

    test("terminations under load hang nobody, grant nothing and leak nothing", async () => {
      const rounds = Number(process.env.TERMINATION_ROUNDS ?? 1);
      const result = await play("terminations", { engine, rounds, size: 10 });
      expectSurvival(expect, result);
    });
  });
});
