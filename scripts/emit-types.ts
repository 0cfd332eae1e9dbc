// Writes one declaration file beside each bundle, holding only what its exports reach.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { build } from "rolldown";
import { dts } from "rolldown-plugin-dts";

const EMITTED = resolve(".cache/types");

/** `entries` gives each bundle's source by its name. */
export async function emitTypes(entries: Record<string, string>, folders: string[]): Promise<void> {
  rmSync(EMITTED, { recursive: true, force: true });
  const tsc = ["node_modules/typescript/bin/tsc", "--project", "scripts/tsconfig.types.json"];
  const [status] = await once(
    spawn(process.execPath, [...tsc, "--outDir", EMITTED], { stdio: "inherit" }),
    "exit",
  );
  if (status !== 0) throw new Error("tsc could not emit the declarations");

  const input = Object.fromEntries(
    Object.entries(entries).map(([name, source]) => [name, `${EMITTED}/${source.replace(/ts$/, "d.ts")}`]),
  );
  for (const dir of folders) {
    await build({
      input,
      external: (path, importer) => importer !== undefined && !path.startsWith(".") && !isAbsolute(path),
      plugins: [dts({ dtsInput: true, emitDtsOnly: true, tsconfig: false, cjsDefault: false })],
      experimental: { attachDebugInfo: "none" },
      output: { dir, minifyInternalExports: false },
    });
  }
}
