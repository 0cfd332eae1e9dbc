import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { build, createServer } from "vite";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { available } from "../support/available.js";
import { chromiumPath, launchChromium, serve } from "../support/browser.js";
import { ON_WASM, WITHOUT_WASM } from "./expected.js";
import { installedApp, link, run } from "./install.js";

const EXTRAS = resolve(".ci/runtimes/node_modules");
const extra = (name) => [`${EXTRAS}/${name}`].find(existsSync);
const loading = (script) => `<!doctype html><script type="module" src="${script}"></script>`;

describe.skipIf(!available("chromium", chromiumPath))("Chromium", () => {
  const app = installedApp();
  let browser: Awaited<ReturnType<typeof launchChromium>>;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  /** The first JSON that the page logs. */
  async function reportAt(url) {
    const page = await browser.newPage();
    onTestFinished(() => page.close());
    const report = new Promise<string>((resolve, reject) => {
      page.on("console", (message) => message.type() === "log" && resolve(message.text()));
      page.on("pageerror", reject);
      page.on("response", (response) => response.status() >= 400 && reject(new Error(response.url())));
    });
    const [text] = await Promise.all([report, page.goto(url)]);
    return JSON.parse(text);
  }

  async function reportFrom(site) {
    const { url, close } = await serve(site);
    onTestFinished(close);
    return reportAt(url);
  }

  const ROOT = "/node_modules/headgate/dist/esm/index.js";
  const plain = (main, headers = {}) =>
    reportFrom({
      folder: app.folder,
      headers,
      routes: { "/index.html": loading("/main.js"), "/main.js": main },
    });
  const SCENARIO = `
    import * as headgate from "${ROOT}";
    import { scenario } from "/scenario.js";
    console.log(JSON.stringify(await scenario(headgate)));`;

  test.each([
    ["no policy", {}, ON_WASM],
    [
      "a CSP that allows wasm",
      { "Content-Security-Policy": "default-src 'self' 'wasm-unsafe-eval'" },
      ON_WASM,
    ],
    ["a CSP that forbids wasm", { "Content-Security-Policy": "default-src 'self'" }, WITHOUT_WASM],
  ])("as a plain module, under %s", async (_, headers, expected) => {
    expect(await plain(SCENARIO, headers)).toEqual(expected);
  });

  test("headgate/stream, as a plain module", async () => {
    const main = `
      import { RateLimiter } from "${ROOT}";
      import { ThrottleStream } from "${ROOT.replace("index", "stream")}";
      const paced = new ThrottleStream({ limiter: new RateLimiter({ limit: 1, windowMs: 5 }), mode: "delay" });
      console.log(JSON.stringify(await new Response(new Blob(["a\\nb\\n"]).stream().pipeThrough(paced)).text()));`;
    expect(await plain(main)).toBe("a\nb\n");
  });

  describe("through a bundler with no set-up", () => {
    const vite = { root: app.folder, configFile: false, logLevel: "error" } as const;
    beforeAll(() => app.write("index.html", loading("/import.js")));

    test("Vite's build", async () => {
      const warnings = [];
      await build({
        ...vite,
        build: { outDir: "vite", rolldownOptions: { onwarn: (it) => warnings.push(it) } },
      });
      expect(warnings).toEqual([]);
      expect(await reportFrom({ folder: app.path("vite") })).toEqual(ON_WASM);
    });

    test("Vite's dev server", async () => {
      const server = await createServer({ ...vite, server: { host: "127.0.0.1", port: 0, watch: null } });
      onTestFinished(() => server.close());
      await server.listen();
      expect(await reportAt(server.resolvedUrls.local[0])).toEqual(ON_WASM);
    });

    test.skipIf(!available("webpack", extra("webpack")))("webpack", async () => {
      const webpack = createRequire(import.meta.url)(extra("webpack"));
      const options = {
        mode: "production",
        context: app.folder,
        entry: "./import.js",
        output: { path: app.path("webpack") },
      };
      const stats = await new Promise((resolve, reject) =>
        webpack(options, (error, result) => (error ? reject(error) : resolve(result))),
      );
      expect(stats.toString("errors-warnings")).toBe("webpack compiled successfully");
      const routes = { "/index.html": loading("/main.js") };
      expect(await reportFrom({ folder: app.path("webpack"), routes })).toEqual(ON_WASM);
    });

    test.skipIf(!available("next", extra("next")))("Next, on the server and in the page", async () => {
      for (const name of ["next", "react", "react-dom"]) link(extra(name), app.path(`node_modules/${name}`));
      // Turbopack follows no link out of its root, and Next itself is linked in.
      app.write("next.config.js", 'export default { output: "export", turbopack: { root: "/" } };');
      app.write("app/layout.js", "export default ({ children }) => <html><body>{children}</body></html>;");
      app.write(
        "app/page.js",
        `import * as headgate from "headgate";
        import { scenario } from "../scenario.js";
        import Client from "./client.js";
        export default async () => <Client server={await scenario(headgate)} />;`,
      );
      app.write(
        "app/client.js",
        `"use client";
        import * as headgate from "headgate";
        import { useEffect } from "react";
        import { scenario } from "../scenario.js";
        export default function Client({ server }) {
          useEffect(() => void scenario(headgate).then((page) => console.log(JSON.stringify({ server, page }))), []);
        }`,
      );
      await run(process.execPath, [`${extra("next")}/dist/bin/next`, "build"], app.folder, {
        NODE_ENV: "production",
      });
      expect(await reportFrom({ folder: app.path("out") })).toEqual({ server: ON_WASM, page: ON_WASM });
    });
  });
});
