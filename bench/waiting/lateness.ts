// At one call a window, each is due a window after the one before it ran.
import { answer, job, percentile } from "../lib/contestant.js";
import { PACERS } from "./pacers.js";

export interface LatenessJob {
  pacer: string;
  releases: number;
  windowMs: number;
}

export interface LatenessResult {
  leastMs: number;
  p50Ms: number;
  p99Ms: number;
  early: number;
}

const WARM_UP_RELEASES = 20;

const { pacer, releases, windowMs } = job<LatenessJob>();
const ranMs: number[] = [];
const submit = PACERS[pacer](1, windowMs, () => void ranMs.push(performance.now()));
await Promise.all(Array.from({ length: WARM_UP_RELEASES + releases }, () => submit()));

const lateMs = ranMs.map((ms, index) => ms - ranMs[index - 1] - windowMs).slice(WARM_UP_RELEASES);
answer({
  leastMs: percentile(lateMs, 0),
  p50Ms: percentile(lateMs, 0.5),
  p99Ms: percentile(lateMs, 0.99),
  early: lateMs.filter((ms) => ms < 0).length,
} satisfies LatenessResult);
