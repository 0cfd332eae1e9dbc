// Outside programs are optional for `npm test` and required by .ci/run.
import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";

const EXTENSIONS = process.platform === "win32" ? [".exe", ".com"] : [""];

function settingFor(name: string): string {
  return `HEADGATE_${name.toUpperCase().replace(/\W/g, "_")}`;
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Finds `redis-server`, say, by HEADGATE_REDIS_SERVER, or else on PATH by that name or one of `aliases`. */
export function findProgram(name: string, aliases: string[] = []): string | undefined {
  const setting = process.env[settingFor(name)];
  if (setting) {
    if (!isProgram(setting)) throw new Error(`${settingFor(name)} is not a program: ${setting}`);
    return resolve(setting);
  }
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return [name, ...aliases]
    .flatMap((command) => folders.map((folder) => resolve(folder, command)))
    .flatMap((path) => EXTENSIONS.map((extension) => path + extension))
    .find(isProgram);
}

/** For `describe.skipIf(!available(name, path))`. */
export function available(name: string, path: string | undefined): path is string {
  if (path) return true;
  if (process.env.HEADGATE_REQUIRE_ALL === "1") {
    throw new Error(`${name} was not found, and HEADGATE_REQUIRE_ALL=1 forbids skipping its tests`);
  }
  // Not by `console`, which some reporters show only for failures.
  process.stderr.write(`Skipped: tests that need ${name}, which was not found.\n`);
  return false;
}
