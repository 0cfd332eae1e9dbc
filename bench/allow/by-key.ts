// One limiter, asked by key.
import { answer, job } from "../lib/contestant.js";
import { type KeyKind, KeySource, randomSource } from "../lib/keys.js";
import { type Allowance, LIMITERS, type LimiterName } from "../lib/limiters.js";
import { BLOCK, measure } from "../lib/measure.js";

export interface ByKey {
  name: LimiterName | "clock";
  allowance: Allowance;
  clients: number;
  kind: KeyKind;
  reused?: boolean;
  /** Zipf-like: each tenfold range of ranks gets an equal share. */
  skewed?: boolean;
}

const { name, allowance, clients, kind, reused, skewed } = job<ByKey>();
const clock = performance;
const decide = name === "clock" ? () => clock.now() > 0 : await LIMITERS[name](allowance);
const source = new KeySource(kind, clients);
const kept = reused ? Array.from({ length: clients }, (_, index) => source.parse(index)) : undefined;
const keyAt = (index: number): string => kept?.[index] ?? source.parse(index);

let isAsync = false;
for (let index = 0; index < clients; index++) {
  const result = decide(keyAt(index));
  isAsync = result instanceof Promise;
  if (isAsync) await result;
}

const random = randomSource();
const keys: string[] = new Array(BLOCK).fill("");
function prepare(): void {
  for (let index = 0; index < BLOCK; index++) {
    keys[index] = keyAt(Math.floor(skewed ? clients ** random() - 1 : clients * random()));
  }
}

function block(): number {
  let admitted = 0;
  for (let index = 0; index < BLOCK; index++) if (decide(keys[index])) admitted++;
  return admitted;
}

async function asyncBlock(): Promise<number> {
  let admitted = 0;
  for (let index = 0; index < BLOCK; index++) if (await decide(keys[index])) admitted++;
  return admitted;
}

// Only a log needs a whole window to reach its steady state.
answer(await measure(isAsync ? asyncBlock : block, prepare, name.startsWith("headgate") ? 1500 : 400));
