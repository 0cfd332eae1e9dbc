import { createReadStream, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { parseDurationMs } from "./duration.js";
import { UsageError } from "./errors.js";
import { asUsage, choice, parseCommandLine } from "./flags.js";
import { Progress } from "./progress.js";
import { DECIMAL_MARKS } from "./read/decimal-mark.js";
import type { Source } from "./read/log-reader.js";
import { readLog } from "./read/read-log.js";
import { TIME_UNITS, type TimeUnit } from "./read/time.js";
import { listing } from "./replay/listing.js";
import { formatReport } from "./replay/report.js";
import { Requests } from "./replay/requests.js";
import { simulate } from "./replay/simulate.js";
import { summarize } from "./replay/summary.js";
import { counted, grouped, printableLines } from "./text.js";

const FLAGS = {
  "time-column": { type: "string" },
  "client-column": { type: "string" },
  "cost-column": { type: "string" },
  "time-unit": { type: "string" },
  "decimal-mark": { type: "string" },
  encoding: { type: "string" },
  "skip-bad-lines": { type: "boolean" },
  "max-delay": { type: "string" },
  json: { type: "boolean" },
  list: { type: "boolean" },
} as const;

const STDIN = "-";

const percent = (part: number, whole: number): string =>
  `${Math.min(100, Math.floor((100 * part) / whole))}%`;

async function* open(file: string, requests: Requests, progress: Progress): AsyncGenerator<Uint8Array> {
  const totalBytes = file === STDIN ? 0 : statSync(file).size;
  let bytes = 0;
  for await (const chunk of file === STDIN ? process.stdin : createReadStream(file)) {
    yield chunk;
    bytes += chunk.length;
    progress.show(
      `Reading: ${grouped(requests.count)} requests ${totalBytes > 0 ? percent(bytes, totalBytes) : ""}`,
    );
  }
}

export async function replayCommand(args: string[]): Promise<void> {
  const { limiter, mode, flags, files } = parseCommandLine(args, FLAGS);
  if (files.length === 0 && process.stdin.isTTY) throw new UsageError("name a log file, or pipe one in");
  const maxDelay = flags["max-delay"];
  if (maxDelay !== undefined && mode !== "delay") throw new UsageError("--max-delay needs --mode delay");
  const maxDelayMs = maxDelay === undefined ? undefined : parseDurationMs("--max-delay", maxDelay);
  const readOptions = {
    timeColumn: flags["time-column"],
    clientColumn: flags["client-column"],
    costColumn: flags["cost-column"],
    timeUnit: choice("--time-unit", flags["time-unit"], Object.keys(TIME_UNITS) as TimeUnit[]),
    decimalMark: choice("--decimal-mark", flags["decimal-mark"], [...DECIMAL_MARKS]),
    encoding: asUsage(() => new TextDecoder(flags.encoding).encoding),
    skipBadLines: flags["skip-bad-lines"],
  };

  const requests = new Requests();
  const sources: Source[] = [];
  const progress = new Progress();
  try {
    for (const file of files.length > 0 ? files : [STDIN]) {
      const name = file === STDIN ? "standard input" : file;
      const before = requests.count;
      const source = await readLog(name, open(file, requests, progress), requests, readOptions);
      if (requests.count === before && source.skipped > 0) {
        throw new Error(`${name}: no request in ${counted(source.skipped, "line")}; ${source.firstSkipped}`);
      }
      sources.push(source);
    }
    requests.names.dropIndex();
    const outcomes = simulate(requests, { limiter, mode, maxDelayMs }, (done) =>
      progress.show(`Replaying: ${percent(done, requests.count)}`),
    );
    const summary = summarize(requests, outcomes, mode, sources);
    const report = `${printableLines(flags.json ? JSON.stringify(summary, undefined, 2) : formatReport(summary))}\n`;
    progress.clear();
    if (flags.list) process.stderr.write(report);
    await pipeline(flags.list ? listing(requests, outcomes) : [report], process.stdout);
  } finally {
    progress.clear();
  }
}
