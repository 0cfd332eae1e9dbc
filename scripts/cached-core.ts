// Compiling the core is most of the build, and every `npm test` builds.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";

const INPUTS = [
  "asconfig.json",
  "package-lock.json",
  ...["assembly", "scripts", "src/engine"].flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`),
  ),
].filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile());

/** The wasm binary, with src/generated brought up to date if any of its inputs has changed. */
export async function cachedCore(): Promise<Uint8Array> {
  const hash = createHash("sha256");
  for (const path of INPUTS) hash.update(path).update(readFileSync(path));
  const binary = `src/generated/${hash.digest("hex").slice(0, 16)}.wasm`;
  if (!existsSync(binary)) {
    rmSync("src/generated", { recursive: true, force: true });
    // Loading the compiler alone takes seconds.
    const { compileCore } = await import("./compile-core.js");
    writeFileSync(binary, await compileCore());
  }
  return readFileSync(binary);
}
