// Inputs that the targets do not name, to catch what tuning for them has left behind.
import type { ByKey } from "../allow/by-key.js";
import { printTable, runAlone } from "../lib/harness.js";
import type { LimiterName } from "../lib/limiters.js";
import type { Timing } from "../lib/measure.js";
import type { CallJob } from "./call.js";

const CALLS: CallJob["call"][] = [
  "allow",
  "allow, cost 2.5",
  "allow, with a listener",
  "allow, own policies",
  "allow, bucket alone",
  "allow, bucketed window",
  "allow, three limits",
  "allow, 8 limiters in turn",
  "allowMany, by key",
  "consume",
  "peek",
  "retryAfter",
  "reserve",
  "wait",
  "take",
  "charge",
  "allow and refund",
  "allowAll, 2 keys",
];

const timeNs = (script: string, job: CallJob | ByKey): number =>
  runAlone<Timing>(new URL(script, import.meta.url), job).ns;

printTable(
  "Each call, admitted, ns",
  ["Call", "10 clients", "10,000 clients"],
  CALLS.map((call) => [
    call,
    ...[10, 10_000].map((clients) => timeNs("call.ts", { call, clients }).toFixed(0)),
  ]),
);

const PER_MINUTE = { limit: 100, windowMs: 60_000 };
const INPUTS: Record<string, Omit<ByKey, "name" | "allowance">> = {
  "1,000 IPv4": { clients: 1000, kind: "ipv4" },
  "100,000 IPv4": { clients: 100_000, kind: "ipv4" },
  "1,000,000 IPv4, skewed": { clients: 1_000_000, kind: "ipv4", skewed: true },
  "10,000,000 IPv4": { clients: 10_000_000, kind: "ipv4" },
  "ever-new IPv4": { clients: 1, kind: "ipv4", everNew: true },
  "10,000 of 1 to 3 characters": { clients: 10_000, kind: "short" },
  "10,000 of 256 characters": { clients: 10_000, kind: "token" },
  "10,000 Cyrillic": { clients: 10_000, kind: "unicode" },
};
const NAMES: LimiterName[] = ["headgate", "hitlimit", "limiter"];

printTable(
  "allow(key) at 100 a minute, ns a call",
  ["Keys", ...NAMES, "v. the faster peer"],
  Object.entries(INPUTS).map(([label, input]) => {
    const times = NAMES.map((name) =>
      timeNs("../allow/by-key.ts", { ...input, name, allowance: PER_MINUTE }),
    );
    return [
      label,
      ...times.map((ns) => ns.toFixed(0)),
      `${(Math.min(...times.slice(1)) / times[0]).toFixed(2)}×`,
    ];
  }),
);
