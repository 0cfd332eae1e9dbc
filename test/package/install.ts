import { execFile } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { afterAll, beforeAll } from "vitest";

const manifest = JSON.parse(readFileSync("package.json", "utf8"));

/** "headgate", "headgate/express" and so on. */
export const specifiers = Object.keys(manifest.exports)
  .filter((subpath) => subpath !== "./package.json")
  .map((subpath) => `headgate${subpath.slice(1)}`);

/** A program's standard output. It rejects with all the output if the program fails. */
export async function run(program: string, args: string[], cwd: string, env = {}): Promise<string> {
  const quiet = { NO_COLOR: "1", DO_NOT_TRACK: "1", DENO_NO_UPDATE_CHECK: "1", NEXT_TELEMETRY_DISABLED: "1" };
  const options = { cwd, env: { ...process.env, ...quiet, ...env }, timeout: 110_000 };
  const { stdout } = await promisify(execFile)(program, args, options).catch((error) => {
    throw new Error(error.message + error.stdout);
  });
  return stdout;
}

/** By its script where npm names it, since `npm` on Windows is a batch file. */
export function npm(args: string[], cwd: string): Promise<string> {
  const script = process.env.npm_execpath;
  return script ? run(process.execPath, [script, ...args], cwd) : run("npm", args, cwd);
}

export function link(target: string, path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(realpathSync(target), path, "junction");
}

/** Packs a copy with no `prepare`, which would rebuild dist under the other tests. */
async function pack(folder: string): Promise<string> {
  for (const name of [...manifest.files, "LICENSE", "README.md"].filter(existsSync)) {
    cpSync(name, join(folder, name), { recursive: true });
  }
  const scripts = { ...manifest.scripts, prepare: undefined };
  writeFileSync(join(folder, "package.json"), JSON.stringify({ ...manifest, scripts }));
  await npm(["pack"], folder);
  return join(folder, `${manifest.name}-${manifest.version}.tgz`);
}

/** For the calling test file: an empty project with the tarball installed, and programs/ as JavaScript. */
export function installedApp() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "headgate-")));
  const app = {
    folder: join(root, "app"),
    tarball: "",
    path: (name: string) => join(app.folder, name),
    write(name: string, text: string): void {
      mkdirSync(dirname(app.path(name)), { recursive: true });
      writeFileSync(app.path(name), text);
    },
  };
  beforeAll(async () => {
    app.tarball = await pack(join(root, "package"));
    app.write("package.json", '{ "type": "module" }');
    await npm(["install", "--prefer-offline", "--no-audit", "--no-fund", app.tarball], app.folder);
    const entryPoints = readdirSync("test/package/programs").map((name) => `test/package/programs/${name}`);
    buildSync({ entryPoints, outdir: app.folder });
  });
  afterAll(() => rmSync(root, { recursive: true, force: true, maxRetries: 5 }));
  return app;
}
