import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const resolveDir = fileURLToPath(new URL(".", import.meta.url));

/** `contents` as one script, with "headgate" taken from the source. */
export async function bundle(contents, options) {
  const { outputFiles } = await build({
    stdin: { contents, resolveDir },
    alias: { headgate: fileURLToPath(new URL("../../src/index.ts", import.meta.url)) },
    bundle: true,
    write: false,
    ...options,
  });
  return outputFiles[0].text;
}
