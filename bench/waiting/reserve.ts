// Nanoseconds for one `allow` or `reserve`: hybrid policy, default clock, reused keys.
import { RateLimiter } from "headgate";
import { answer, job, percentile } from "../lib/contestant.js";

export interface ReserveJob {
  call: "allow" | "reserve";
  clients: number;
  /** Whether the limits are spent, so that `allow` refuses and `reserve` grants a later time. */
  spent: boolean;
}

const ROUNDS = 15;
const CALLS_A_ROUND = 200_000;

const { call, clients, spent } = job<ReserveJob>();
const limiter = new RateLimiter(
  spent ? { rate: 1, burst: 2, limit: 50, windowSeconds: 60 } : { rate: 1e8, burst: 1e8, windowMs: 100 },
);
const keys = Array.from({ length: clients }, (_, index) => `account-${index}`);
const goesNow =
  call === "allow"
    ? (key: string): boolean => limiter.allow(key)
    : (key: string): boolean => limiter.reserve(key).delayMs === 0;

let wentNow = 0;
function roundNs(): number {
  const startMs = performance.now();
  for (let index = 0; index < CALLS_A_ROUND; index++) if (goesNow(keys[index % clients])) wentNow++;
  return ((performance.now() - startMs) * 1e6) / CALLS_A_ROUND;
}

const medianNs = percentile(Array.from({ length: ROUNDS }, roundNs), 0.5);
const share = wentNow / (ROUNDS * CALLS_A_ROUND);
if (spent ? share > 0.1 : share < 1) throw new Error(`${share} of the calls went at once`);
answer(medianNs);
