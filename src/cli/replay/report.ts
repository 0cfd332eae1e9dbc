import { formatDuration } from "../duration.js";
import { counted, grouped, printable, shorten } from "../text.js";
import type { Counts, Summary } from "./summary.js";

const BAR_WIDTH = 32;
/** Earlier times are taken for offsets from some start, and shown as seconds. */
const FIRST_DATE_MS = Date.UTC(1971, 0, 1);

/** The first column is aligned left, figures right, and a row's tail, if any, is left as it is. */
function table(rows: string[][], tails: string[] = []): string[] {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  return rows.map((row, index) => {
    const cells = row.map((cell, column) => cell[column === 0 ? "padEnd" : "padStart"](widths[column]));
    return `  ${[...cells, tails[index] ?? ""].join("  ")}`.trimEnd();
  });
}

function countsTable(summary: Summary, title: string, rows: [string, Counts][], tails?: string[]): string[] {
  const fields: (keyof Counts)[] = ["requests", "refused"];
  if (summary.mode === "delay") fields.push("delayed");
  const body = rows.map(([label, counts]) => [label, ...fields.map((field) => grouped(counts[field]))]);
  return table([[title, ...fields], ...body], tails);
}

function totals(summary: Summary): string[] {
  const { requests, allowed, refused, delayed, refusedByReason, mode } = summary;
  const row = (label: string, count: number): string[] => [
    label,
    grouped(count),
    `${((100 * count) / (requests || 1)).toFixed(1)}%`,
  ];
  const reasons = Object.entries(refusedByReason).filter(([, count]) => count > 0);
  return [
    `${grouped(allowed)} of ${grouped(requests)} allowed (${counted(summary.clients, "client")}, ${summary.engine} engine)`,
    ...table([
      row("allowed", allowed),
      ...(mode === "delay" ? [row("  at once", allowed - delayed), row("  delayed", delayed)] : []),
      row("refused", refused),
      ...reasons.map(([reason, count]) => row(`  ${reason}`, count)),
    ]),
  ];
}

function delays({ delayMs }: Summary): string[] {
  if (delayMs === undefined) return [];
  const labels: Record<string, string> = { p999: "p99.9", max: "longest" };
  const rows = Object.entries(delayMs).map(([name, ms]) => [
    labels[name] ?? name,
    `${(ms / 1000).toFixed(3)} s`,
  ]);
  return ["Delay", ...table(rows)];
}

function clients(summary: Summary): string[] {
  const rows = summary.topClients.map((row): [string, Counts] => [
    shorten(printable(row.client), 48) || "(all)",
    row,
  ]);
  if (rows.length === 0) return [];
  const title = summary.mode === "delay" ? "Most delayed or refused clients" : "Most refused clients";
  return [title, ...countsTable(summary, "client", rows)];
}

function bar({ requests, refused, delayed }: Counts, busiest: number): string {
  // Rounded up, so that a few refusals in a busy period still show.
  const part = (count: number, block: string): string =>
    block.repeat(Math.ceil((count / busiest) * BAR_WIDTH));
  return part(requests - refused - delayed, "█") + part(delayed, "▒") + part(refused, "░");
}

function chart(summary: Summary): string[] {
  const { timeline, periodMs, mode } = summary;
  if (timeline.length === 0) return [];
  const dated = timeline[0].startMs >= FIRST_DATE_MS;
  const dateLength = periodMs < 1000 ? 23 : periodMs < 60_000 ? 19 : 16;
  const label = (ms: number): string =>
    dated ? new Date(ms).toISOString().replace("T", " ").slice(0, dateLength) : `${ms / 1000} s`;
  const busiest = Math.max(...timeline.map((period) => period.requests));
  const legend = mode === "delay" ? "█ at once  ▒ delayed  ░ refused" : "█ allowed  ░ refused";
  const rows = timeline.map((period): [string, Counts] => [label(period.startMs), period]);
  const bars = [legend, ...timeline.map((period) => bar(period, busiest))];
  return [
    `Arrivals every ${formatDuration(periodMs)}`,
    ...countsTable(summary, dated ? "UTC" : "from", rows, bars),
  ];
}

function sources(summary: Summary): string[] {
  return summary.sources.flatMap(({ name, format, skipped, firstSkipped }) => [
    printable(`${name}: ${format}`),
    ...(skipped > 0 ? [`  skipped ${counted(skipped, "line")}, first ${firstSkipped}`] : []),
  ]);
}

export function formatReport(summary: Summary): string {
  const sections = [sources, totals, delays, clients, chart].map((section) => section(summary).join("\n"));
  return sections.filter((section) => section !== "").join("\n\n");
}
