import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";

export const cli = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));

/** Runs the built command. `args` is split at spaces, and `more` is passed as it is. */
export function headgate(args, input = "", ...more) {
  const options = { input, encoding: "utf8", maxBuffer: 2 ** 28 };
  return spawnSync(process.execPath, [cli, ...args.split(" ").filter(Boolean), ...more], options);
}
