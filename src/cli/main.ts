#!/usr/bin/env node
import { createRequire } from "node:module";
import { UsageError } from "./errors.js";
import { HELP } from "./help.js";
import { pipeCommand } from "./pipe-command.js";
import { replayCommand } from "./replay-command.js";
import { printableLines, quote } from "./text.js";

async function run(args: string[]): Promise<void> {
  const [command, ...rest] = args;
  if (command === "help" || args.includes("--help") || args.includes("-h")) return console.log(HELP);
  if (args.includes("--version") || args.includes("-v")) {
    return console.log(createRequire(import.meta.url)("headgate/package.json").version);
  }
  if (command === "replay") return replayCommand(rest);
  if (command === "pipe") return pipeCommand(rest);
  throw new UsageError(
    `name a command, replay or pipe${command === undefined ? "" : `; got ${quote(command)}`}`,
  );
}

run(process.argv.slice(2)).catch((error: NodeJS.ErrnoException) => {
  // The reader has seen enough, as `head` does.
  if (error.code === "EPIPE") return;
  const usage = error instanceof UsageError;
  console.error(printableLines(`headgate: ${error.message}${usage ? "\nSee headgate --help." : ""}`));
  process.exitCode = usage ? 2 : 1;
});
