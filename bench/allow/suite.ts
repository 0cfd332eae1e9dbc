import { writeFileSync } from "node:fs";
import { printTable, runAlone, verdict } from "../lib/harness.js";
import { type Allowance, type LimiterName, PEERS } from "../lib/limiters.js";
import type { Timing } from "../lib/measure.js";
import type { ByHandle } from "./by-handle.js";
import type { ByKey } from "./by-key.js";
import { chart, type Panel } from "./chart.js";

const TRAFFIC: Record<string, Allowance> = {
  admitted: { limit: 1e9, windowMs: 1000 },
  refused: { limit: 1, windowMs: 60_000 },
};

type Case = Omit<ByKey, "name" | "allowance">;

const byKey = (job: ByKey): Timing => runAlone(new URL("by-key.ts", import.meta.url), job);
const byHandle = (job: ByHandle): number =>
  runAlone<Timing>(new URL("by-handle.ts", import.meta.url), job).ns;
const count = (clients: number): string => clients.toLocaleString("en");

/** The fastest peer's time on freshly parsed IPv4 keys, by traffic and clients. */
const fastestNs = new Map<string, number>();
const panels: Panel[] = [];

function race(title: string, peers: LimiterName[], cases: [label: string, Case, target: number][]): void {
  const names: LimiterName[] = ["headgate", "headgate-ts", ...peers];
  const flexible = names.indexOf("rate-limiter-flexible");
  const rows: string[][] = [];
  for (const [label, spec, target] of cases) {
    for (const [traffic, allowance] of Object.entries(TRAFFIC)) {
      const timings = names.map((name) => byKey({ ...spec, name, allowance }));
      for (const [index, { admittedShare }] of timings.entries()) {
        const mostlyAdmitted = admittedShare > 0.5;
        if (mostlyAdmitted !== (traffic === "admitted"))
          throw new Error(`${names[index]} admitted ${admittedShare}`);
      }
      const times = timings.map(({ ns }) => ns);
      const bestNs = Math.min(...times.slice(2));
      if (spec.kind === "ipv4" && !spec.reused) {
        fastestNs.set(`${traffic} ${spec.clients}`, bestNs);
        panels.push({
          title: `${label} ${spec.clients > 1 ? "clients" : "client"}, ${traffic}`,
          names,
          times,
        });
      }
      const ratios = [verdict(bestNs / times[0], target)];
      if (flexible >= 0) ratios.push(verdict(times[flexible] / times[0], 10));
      rows.push([`${label}, ${traffic}`, ...times.map((ns) => ns.toFixed(0)), ...ratios]);
    }
  }
  const ratioHeads = flexible >= 0 ? ["v. fastest peer", "v. flexible"] : ["v. fastest peer"];
  printTable(title, ["Clients", ...names, ...ratioHeads], rows);
}

const floorNs = byKey({ name: "clock", allowance: TRAFFIC.admitted, clients: 1, kind: "ipv4" }).ns;
const readNs = byKey({
  name: "clock and key",
  allowance: TRAFFIC.admitted,
  clients: 10_000,
  kind: "ipv4",
}).ns;
console.log(
  `\nReading the clock takes ${floorNs.toFixed(0)} ns; with an IPv4 key's characters, ${readNs.toFixed(0)} ns.`,
);

race(
  "allow(key), freshly parsed IPv4 keys, ns a call",
  PEERS,
  [1, 10_000, 1_000_000].map((clients, index) => [count(clients), { clients, kind: "ipv4" }, 2 ** index]),
);

if (process.env.BENCH_CHART) writeFileSync(process.env.BENCH_CHART, chart(panels));

// The two peers that answer with a promise are never the fastest.
race("allow(key), other keys, ns a call", PEERS.slice(0, 3), [
  ...[1, 100, 10_000, 1_000_000].map((clients): [string, Case, number] => [
    `${count(clients)} reused`,
    { clients, kind: "ipv4", reused: true },
    1,
  ]),
  ...[1, 10_000, 1_000_000].map((clients): [string, Case, number] => [
    `${count(clients)} of 36 characters`,
    { clients, kind: "uuid" },
    1,
  ]),
]);

const rows: string[][] = [];
for (const clients of [1, 10_000]) {
  for (const [traffic, allowance] of Object.entries(TRAFFIC)) {
    const peerNs = fastestNs.get(`${traffic} ${clients}`) as number;
    const handleNs = byHandle({ engine: "wasm", allowance, clients, batched: false });
    const [wasmNs, scriptNs] = (["wasm", "ts"] as const).map((engine) =>
      byHandle({ engine, allowance, clients, batched: true }),
    );
    rows.push([
      `${count(clients)}, ${traffic}`,
      ...[handleNs, wasmNs, scriptNs].map((ns) => ns.toFixed(1)),
      verdict(peerNs / handleNs, 4),
      verdict(peerNs / wasmNs, 15),
      verdict(scriptNs / wasmNs, 2),
    ]);
  }
}
printTable(
  "Handles, on a clock that returns a stored time, ns a decision",
  [
    "Clients",
    "handle",
    "allowMany",
    "allowMany, TS",
    "handle v. fastest peer",
    "allowMany v. fastest peer",
    "wasm v. TS",
  ],
  rows,
);
