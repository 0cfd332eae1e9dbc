import { fork } from "node:child_process";
import { once } from "node:events";
import autocannon from "autocannon";
import type { Contestant, Framework } from "../http/apps.js";
import { percentile } from "../lib/contestant.js";
import { compile } from "../lib/harness.js";

interface Load {
  requestsPerSecond: number;
  /** The server's own CPU time, which a slow load generator cannot hide. */
  cpuNs: number;
}

const WARM_UP_ROUNDS = 3;
const ROUNDS = 15;
const REQUESTS_PER_ROUND = 10_000;
/** Requests a connection has in flight, so that the kernel's share does not drown the middleware's. */
const PIPELINING = 10;

async function startServer(framework: Framework, contestant: Contestant) {
  const setup = JSON.stringify({ framework, contestant, traffic: "admitted" });
  const child = fork(compile(new URL("server.ts", import.meta.url)), [setup], { execArgv: [] });
  const [port] = await once(child, "message");

  async function cpuMicros(): Promise<number> {
    child.send("cpu");
    return (await once(child, "message"))[0];
  }

  async function load(): Promise<Load> {
    const startMicros = await cpuMicros();
    const startMs = performance.now();
    const url = `http://127.0.0.1:${port}`;
    const result = await autocannon({
      url,
      connections: 10,
      pipelining: PIPELINING,
      amount: REQUESTS_PER_ROUND,
      sampleInt: 5,
    });
    const seconds = (performance.now() - startMs) / 1000;
    if (result.non2xx + result.errors > 0) throw new Error(`${framework}, ${contestant}: requests failed`);
    return {
      requestsPerSecond: result["2xx"] / seconds,
      cpuNs: (((await cpuMicros()) - startMicros) * 1000) / result["2xx"],
    };
  }
  return { load, loads: [] as Load[], stop: () => child.disconnect() };
}

/** Loads one server process per contestant in turn, and gives each one's medians. */
export async function overLoopback(framework: Framework, contestants: Contestant[]): Promise<Load[]> {
  const servers = await Promise.all(contestants.map((contestant) => startServer(framework, contestant)));
  try {
    for (let round = 0; round < WARM_UP_ROUNDS + ROUNDS; round++) {
      for (const server of servers) server.loads.push(await server.load());
    }
  } finally {
    for (const server of servers) server.stop();
  }
  return servers.map(({ loads }) => {
    const median = (field: keyof Load): number =>
      percentile(
        loads.slice(WARM_UP_ROUNDS).map((load) => load[field]),
        0.5,
      );
    return { requestsPerSecond: median("requestsPerSecond"), cpuNs: median("cpuNs") };
  });
}
