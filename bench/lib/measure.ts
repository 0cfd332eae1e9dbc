import { Bench } from "tinybench";

/** Calls in one timed sample, which puts tinybench's own clock reads out of sight. */
export const BLOCK = 2048;

export interface Timing {
  ns: number;
  admittedShare: number;
}

/** Mean time of one of the `BLOCK` calls that `block` makes. It returns how many were admitted. */
export async function measure(
  block: () => number | Promise<number>,
  prepare: () => void = () => {},
  warmupTime = 1200,
): Promise<Timing> {
  let admitted = 0;
  let calls = 0;
  const count = (more: number): void => {
    admitted += more;
    calls += BLOCK;
  };
  prepare();
  const probe = block();
  const isAsync = probe instanceof Promise;
  await probe;
  const bench = new Bench({ time: 600, warmupTime, iterations: 8, warmupIterations: 2, throws: true });
  bench.add("calls", isAsync ? async () => count(await block()) : () => count(block() as number), {
    async: isAsync,
    beforeAll: () => {
      admitted = calls = 0;
    },
    beforeEach: prepare,
  });
  const [{ result }] = await bench.run();
  if (result.state !== "completed") throw new Error(`The benchmark ended as ${result.state}`);
  return { ns: (result.latency.mean * 1e6) / BLOCK, admittedShare: admitted / calls };
}
