import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { type Browser, chromium } from "playwright-core";
import { findProgram } from "./available.js";

export const chromiumPath = findProgram("chromium", ["chromium-browser", "google-chrome", "chrome"]);

/** The headers that give a page `SharedArrayBuffer` and a finer clock. */
export const ISOLATED = {
  "Cross-Origin-Opener-Policy": "same-origin",
  "Cross-Origin-Embedder-Policy": "require-corp",
};

const CONTENT_TYPES: Record<string, string> = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
};

export function launchChromium(): Promise<Browser> {
  return chromium.launch({ executablePath: chromiumPath, args: ["--disable-gpu", "--disable-quic"] });
}

interface Site {
  /** Bodies by path, such as `"/main.js"`. `/` asks for `/index.html`. */
  routes?: Record<string, string>;
  /** Serves the paths that `routes` lacks. */
  folder?: string;
  /** Sent with every response. */
  headers?: Record<string, string>;
}

/** Serves on a free loopback port. `url` ends with a slash. */
export async function serve({ routes = {}, folder, headers }: Site): Promise<{ url: string; close(): void }> {
  const server = createServer(async (request, response) => {
    const path = new URL(request.url as string, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const body = routes[path] ?? (folder && (await readFile(join(folder, path)).catch(() => undefined)));
    const type = CONTENT_TYPES[extname(path)] ?? "text/plain";
    const status = body !== undefined ? 200 : path === "/favicon.ico" ? 204 : 404;
    response.writeHead(status, { "Content-Type": `${type}; charset=utf-8`, ...headers }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/`,
    close: () => server.close().closeAllConnections(),
  };
}
