import { hasRedis, LIBRARIES, startCluster, startRedis } from "../../test/support/redis.js";
import { percentile } from "../lib/contestant.js";
import { printTable, runAlone, verdict } from "../lib/harness.js";
import type { Job, Result } from "./contestant.js";
import { printSizes } from "./sizes.js";

const CONTESTANT = new URL("contestant.ts", import.meta.url);
const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 3);
const PARTS = (process.env.BENCH_PARTS ?? "ioredis,node-redis,windows,cluster,sizes").split(",");
const PEER = { contestant: "rate-limiter-flexible" } as const;
// Every call is admitted, and no client falls idle between two.
const BUCKET = { rate: 1, burst: 1e6 };
const HYBRID = { ...BUCKET, limit: 1e6, windowMs: 60_000 };
const CASES: [string, Partial<Job>][] = [
  ["fixed window, as the peer's", { policy: { limit: 1e9, windowMs: 60_000, align: "first" } }],
  ["bucket", { policy: BUCKET }],
  ["hybrid, exact log", { policy: HYBRID }],
  ["hybrid, `consume`", { policy: HYBRID, contestant: "consume" }],
];
const FLOOR: [string, Partial<Job>] = ["three commands, no decision", { contestant: "floor" }];

const whole = (value: number): string => Math.round(value).toLocaleString("en-US");

/** The median of each job, taken in turns so that all see the same machine. */
async function compare(common: Partial<Job>, jobs: Partial<Job>[], clear: () => unknown): Promise<Result[]> {
  const samples: Result[][] = jobs.map(() => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, job] of jobs.entries()) {
      await clear();
      const settings = {
        contestant: "allow",
        library: "ioredis",
        keyCount: 10_000,
        measureMs: 800,
        ...common,
        ...job,
      };
      samples[index].push(runAlone(CONTESTANT, settings));
    }
  }
  return samples.map((results) => ({
    perSecond: percentile(
      results.map(({ perSecond }) => perSecond),
      0.5,
    ),
    serverUs: percentile(
      results.map(({ serverUs }) => serverUs),
      0.5,
    ),
  }));
}

async function besidePeer(
  title: string,
  common: Partial<Job>,
  target: number,
  clear: () => unknown,
  cases = CASES,
) {
  const [peer, ...own] = await compare(common, [PEER, ...cases.map(([, job]) => job)], clear);
  const cells = ({ perSecond, serverUs }: Result): string[] => [
    whole(perSecond),
    serverUs ? serverUs.toFixed(1) : "",
  ];
  printTable(
    title,
    ["Case", "Decisions a second", "Server µs each", "Against the peer"],
    [
      [PEER.contestant, ...cells(peer), ""],
      ...own.map((result, index) => [
        cases[index][0],
        ...cells(result),
        verdict(result.perSecond / peer.perSecond, target),
      ]),
    ],
  );
}

async function onOneServer(): Promise<void> {
  const server = await startRedis();
  const { port } = server;
  const admin = await server.connect();
  const clear = (): unknown => admin.flushall();
  for (const library of LIBRARIES.filter((name) => PARTS.includes(name))) {
    await besidePeer(
      `Redis, ${library}: 256 in flight over 10,000 keys`,
      { port, library, inFlight: 256 },
      3,
      clear,
    );
    await besidePeer(`Redis, ${library}: one in flight`, { port, library, inFlight: 1 }, 0.9, clear, [
      ...CASES.slice(0, 3),
      ...(library === "ioredis" ? [FLOOR] : []),
    ]);
  }
  if (PARTS.includes("windows")) {
    const rows: string[][] = [];
    for (const inFlight of [256, 1]) {
      const [short, long] = await compare(
        { port, inFlight, keyCount: 1 },
        [{ entries: 10 }, { entries: 100_000 }],
        clear,
      );
      const times = [short, long].map(({ perSecond }) => (1e6 / perSecond).toFixed(1));
      rows.push([`${inFlight}`, ...times, verdict(short.perSecond / long.perSecond, 2, true)]);
    }
    printTable(
      "Redis: a full window that rolls, µs a decision",
      ["In flight", "10 entries", "100,000 entries", "Ratio"],
      rows,
    );
  }
  if (PARTS.includes("sizes")) await printSizes(admin);
  await server.stop();
}

async function onCluster(): Promise<void> {
  const cluster = await startCluster();
  const clear = (): unknown => Promise.all(cluster.admins.map((admin) => admin.flushall()));
  await besidePeer(
    "Redis Cluster, ioredis: 256 in flight",
    { port: cluster.nodes[0].port, isCluster: true, inFlight: 256 },
    1,
    clear,
    [
      ["bucket, keys in every slot", { policy: BUCKET }],
      ["bucket, keys under 12 tags", { policy: BUCKET, tagCount: 12 }],
    ],
  );
  await cluster.stop();
}

if (hasRedis) {
  await onOneServer();
  if (PARTS.includes("cluster")) await onCluster();
}
