import { expect, onTestFinished, test } from "vitest";
import { available } from "../support/available.js";
import { chromiumPath, launchChromium, serve } from "../support/browser.js";

const page = `<!doctype html><script type="module">
  import { RateLimiter } from "/index.js";
  import { ThrottleStream } from "/stream.js";

  async function run(policy, mode) {
    const throttle = new ThrottleStream({ limiter: new RateLimiter(policy), mode });
    const text = await new Response(new Blob(["1\\n2\\n3\\n4\\n5"]).stream().pipeThrough(throttle)).text();
    return [text, throttle.suppressed];
  }
  window.results = Promise.all([run({ limit: 2, windowMs: 60000 }, "drop"), run({ limit: 2, windowMs: 10 }, "delay")]);
</script>`;

test.skipIf(!available("chromium", chromiumPath))("the built Web stream runs in Chromium", async () => {
  const site = await serve({ routes: { "/index.html": page }, folder: "dist/esm" });
  onTestFinished(site.close);
  const browser = await launchChromium();
  onTestFinished(() => browser.close());
  const tab = await browser.newPage();
  await tab.goto(site.url);
  expect(await tab.evaluate("window.results")).toEqual([
    ["1\n2\n", 3],
    ["1\n2\n3\n4\n5", 0],
  ]);
});
