import { printTable, runAlone, verdict } from "../lib/harness.js";
import { type LimiterName, PEERS } from "../lib/limiters.js";
import type { Growth } from "./grow.js";

// A young generation of constant size stays out of the difference in resident memory.
const FLAGS = ["--expose-gc", "--min-semi-space-size=16", "--max-semi-space-size=16"];
const names: LimiterName[] = ["headgate", "headgate-ts", ...PEERS];
// Buckets in a Map are never evicted.
const evicts = (name: LimiterName): boolean => name !== "limiter";
const results = names.map((name) =>
  runAlone<Growth>(new URL("grow.ts", import.meta.url), { name, evicts: evicts(name) }, FLAGS),
);
const garbage = (name: string, clients: number): string =>
  runAlone<number>(new URL("garbage.ts", import.meta.url), { name, clients }).toFixed(1);

printTable(
  "A million IPv4 clients, one request each",
  [
    "Limiter",
    "resident B a client",
    "JS heap B",
    "first call ms",
    "p50 µs",
    "p99.9 µs",
    "slowest growing ms",
    "past 50,000 ms",
    "slowest evicting ms",
  ],
  results.map((result, index) => [
    names[index],
    result.residentBytes.toFixed(1),
    result.heapBytes.toFixed(1),
    result.firstMs.toFixed(2),
    (result.p50Ms * 1000).toFixed(2),
    (result.p999Ms * 1000).toFixed(1),
    result.growingMs.toFixed(1),
    result.growingWarmMs.toFixed(1),
    evicts(names[index]) ? result.evictingMs.toFixed(1) : "never evicts",
  ]),
);

const slowestMs = ({ growingMs, evictingMs }: Growth): number => Math.max(growingMs, evictingMs);
const bestPeerMs = Math.min(...results.slice(2).map(slowestMs));
console.log(`\nResident bytes against 96: ${verdict(results[0].residentBytes / 96, 1, true)}`);
console.log(
  `Slowest call against the best peer's: ${verdict(slowestMs(results[0]) / bestPeerMs, 0.1, true)}`,
);

printTable(
  "Bytes allocated by a call in steady state",
  ["Limiter", "1 client", "10,000 clients"],
  ["stored clock", ...names.slice(0, 5)].map((name) => [name, garbage(name, 1), garbage(name, 10_000)]),
);
