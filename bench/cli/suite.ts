import { spawnSync } from "node:child_process";
import { closeSync, mkdtempSync, openSync, rmSync, statSync, writeSync } from "node:fs";
import { devNull, tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { compile, printTable } from "../lib/harness.js";

const LINES = Number(process.env.BENCH_LINES ?? 10_000_000);
const ONLY = process.env.BENCH_ONLY ?? "";
const START_MS = Date.UTC(2025, 0, 29);
const HYBRID = ["--rate", "1", "--burst", "10", "--limit", "30", "--window", "60s"];

const cli = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
const baseline = compile(new URL("baseline.ts", import.meta.url));
const peakMemory = pathToFileURL(compile(new URL("peak-memory.ts", import.meta.url))).href;
const folder = mkdtempSync(join(tmpdir(), "headgate-bench-"));
const input = join(folder, "input");

/** One-to-one on 32 bits, so distinct numbers stay distinct. */
const scatter = (value: number): number => Math.imul(value, 0x9e3779b1) >>> 0;
const address = (bits: number): string =>
  `${bits >>> 24}.${(bits >>> 16) & 255}.${(bits >>> 8) & 255}.${bits & 255}`;
const skewed = (line: number): string => address(scatter(Math.floor(100_000 ** (scatter(line) / 2 ** 32))));
const secondsOfDay = Array.from({ length: 86_400 }, (_, second) =>
  new Date(second * 1000).toISOString().slice(11, 19),
);
/** 200 lines a second, a little out of order as a server writes them. */
const clockTime = (line: number): string => secondsOfDay[(Math.floor(line / 200) + (line % 3)) % 86_400];

const accessLog = (client: (line: number) => string) => (line: number) =>
  `${client(line)} - - [29/Jan/2025:${clockTime(line)} +0000] "GET /p${line % 997} HTTP/1.1" 200 3734 "-" "agent/1.0"`;
const csv = (client: (line: number) => string) => (line: number) =>
  line === 0
    ? "time,client,cost"
    : `2025-01-29 ${clockTime(line)}.${100_000 + (line % 899_999)},${client(line)},${1 + (line % 4)}`;
const everNew = (line: number): string => address(scatter(line));
const everNewUuid = (line: number): string =>
  `${scatter(line).toString(16).padStart(8, "0")}-7b1e-4c2a-9f60-3d5e8a41c0b7`;

function generate(lineAt: (line: number) => string): void {
  const file = openSync(input, "w");
  for (let line = 0; line < LINES; ) {
    let text = "";
    for (const end = Math.min(LINES, line + 1000); line < end; line++) text += `${lineAt(line)}\n`;
    writeSync(file, text);
  }
  closeSync(file);
}

function run(script: string, args: string[]): { seconds: number; peakMiB: number } {
  const stdio = [openSync(input, "r"), openSync(devNull, "w")];
  const startMs = performance.now();
  const { status, output } = spawnSync(process.execPath, ["--import", peakMemory, script, ...args], {
    stdio: [...stdio, "pipe", "pipe"],
  });
  const seconds = (performance.now() - startMs) / 1000;
  for (const descriptor of stdio) closeSync(descriptor);
  if (status !== 0) throw new Error(`${args.join(" ")} failed: ${output[2]}`);
  return { seconds, peakMiB: Math.round(Number(output[3]) / 1024) };
}

const millionsASecond = (seconds: number): string => (LINES / seconds / 1e6).toFixed(2);

function replay(): void {
  const cases: [string, (line: number) => string, string[]][] = [
    ["access log, 100,000 skewed clients", accessLog(skewed), HYBRID],
    ["access log, every client new", accessLog(everNew), ["--limit", "30", "--window", "1d"]],
    ["CSV with costs, delay mode", csv(skewed), [...HYBRID, "--mode", "delay"]],
    ["CSV with costs, every client a new UUID", csv(everNewUuid), HYBRID],
    ["shuffled timestamps", (line) => (START_MS / 1000 + scatter(line) / 50_000).toFixed(6), HYBRID],
  ];
  const rows = cases
    .filter(([name]) => name.includes(ONLY))
    .map(([name, lineAt, policy]) => {
      generate(lineAt);
      const { seconds, peakMiB } = run(cli, ["replay", ...policy]);
      const floor = run(baseline, ["count"]);
      const peak = `${peakMiB}${peakMiB < 1024 ? "" : ", MISSED"}`;
      return [
        name,
        seconds.toFixed(1),
        millionsASecond(seconds),
        `${(seconds / floor.seconds).toFixed(1)}×`,
        peak,
      ];
    });
  const header = [
    "Input",
    "Seconds",
    "Million lines/s",
    "Time against counting lines with readline",
    "Peak MiB (< 1,024)",
  ];
  if (rows.length > 0) printTable(`headgate replay, ${LINES.toLocaleString("en-US")} lines`, header, rows);
}

function pipe(): void {
  generate(accessLog(skewed));
  const megabytes = statSync(input).size / 1e6;
  const roomy = ["pipe", "--limit", "1e9", "--window", "1s"];
  const copy = run(baseline, ["copy"]);
  const results = Object.entries({
    "stdin.pipe(stdout)": copy,
    "all pass": run(cli, roomy),
    "all pass, delay mode": run(cli, [...roomy, "--mode", "delay"]),
    "100 a second pass": run(cli, ["pipe", "--limit", "100", "--window", "1s"]),
  });
  const rows = results.map(([name, { seconds, peakMiB }]) => [
    name,
    millionsASecond(seconds),
    (megabytes / seconds).toFixed(0),
    `${(seconds / copy.seconds).toFixed(1)}×`,
    String(peakMiB),
  ]);
  printTable(
    "headgate pipe",
    ["Case", "Million lines/s", "MB/s", "Time against a plain copy", "Peak MiB"],
    rows,
  );
}

try {
  replay();
  if ("pipe".includes(ONLY)) pipe();
} finally {
  rmSync(folder, { recursive: true });
}
