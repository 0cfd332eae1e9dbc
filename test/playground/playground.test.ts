import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { available } from "../support/available.js";
import { chromiumPath } from "../support/browser.js";
import { openPlayground, runBenchmark } from "../support/playground.js";

describe.skipIf(!available("chromium", chromiumPath))("the playground", () => {
  let playground: Awaited<ReturnType<typeof openPlayground>>;
  let page: typeof playground.page;
  beforeAll(async () => {
    playground = await openPlayground();
    page = playground.page;
  });
  afterEach(() => expect(playground.errors).toEqual([]));
  afterAll(() => playground?.close());

  const eventually = (read) => expect.poll(read, { timeout: 30_000 });
  const count = async (id) => Number((await page.innerText(`#${id}`)).replaceAll(",", ""));

  async function slide(values) {
    for (const [name, value] of Object.entries(values)) await page.fill(`[name=${name}]`, String(value));
  }

  test("opens on traffic that shows every outcome and both limits", async () => {
    for (const id of ["admitted", "delayed", "refused"]) await eventually(() => count(id)).toBeGreaterThan(0);
    const colorsDrawn = () =>
      page.$eval("canvas", (canvas) => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const pixels = new Uint32Array(data.buffer);
        return ["admitted", "delayed", "refused", "bucket", "window"].filter((name) => {
          const hex = getComputedStyle(canvas).getPropertyValue(`--${name}`);
          const wanted = [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16));
          const isWanted = (pixel) =>
            wanted.every((part, at) => Math.abs(((pixel >> (8 * at)) & 255) - part) < 4);
          // Right of the labels, and more than a title's worth.
          return pixels.filter((pixel, at) => at % canvas.width > 300 && isWanted(pixel)).length > 100;
        });
      });
    await eventually(colorsDrawn).toHaveLength(5);
  });

  test.each(["Steady", "Random", "Wave"])("%s traffic arrives", async (pattern) => {
    await slide({ load: 60, rate: 1, maxDelayMs: 0 });
    await page.getByText(pattern, { exact: true }).click();
    const before = await count("refused");
    await eventually(() => count("refused")).toBeGreaterThan(before + 2);
  });

  test("the sliders set the policy", async () => {
    await page.reload();
    await slide({ load: 0, rate: 50, burst: 3, limit: 200, maxDelayMs: 0 });
    expect(await page.innerText("#code")).toContain("rate: 50, burst: 3");
    await eventually(() => count("waiting")).toBe(0);
    // Each frame covers some milliseconds, and the bucket fills in 60.
    await page.evaluate(async () => {
      for (let frame = 0; frame < 20; frame++) await new Promise(requestAnimationFrame);
    });
    await page.click("#pause");
    const [admitted, refused] = [await count("admitted"), await count("refused")];
    await page.click("#send");
    await eventually(() => count("refused")).toBe(refused + 17);
    expect(await count("admitted")).toBe(admitted + 3);
  });

  test("the benchmark times both engines", async () => {
    const [, ...rows] = await runBenchmark(page);
    expect(new Set(rows.map(([call]) => call)).size).toBe(3);
    for (const [, , wasm, script] of rows) expect(Math.min(wasm, script)).toBeGreaterThan(0);
  });
});
