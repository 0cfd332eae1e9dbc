// Queues `waiters` calls behind a full window, and runs until the last is released.
import { answer, job } from "../lib/contestant.js";
import { PACERS } from "./pacers.js";

export interface BacklogJob {
  pacer: string;
  waiters: number;
  limit: number;
  windowMs: number;
  capMs: number;
}

export interface BacklogResult {
  /** Fewer than asked for if the cap was reached. */
  released: number;
  cpuMs: number;
  wallMs: number;
  peakMiB: number;
}

const { pacer, waiters, limit, windowMs, capMs } = job<BacklogJob>();
let released = -limit;
let finished = false;

function finish(): void {
  if (finished) return;
  finished = true;
  const { user, system } = process.cpuUsage(cpuBefore);
  answer({
    released: Math.max(0, released),
    cpuMs: (user + system) / 1000,
    wallMs: performance.now() - startMs,
    peakMiB: process.resourceUsage().maxRSS / 1024,
  } satisfies BacklogResult);
}

const submit = PACERS[pacer](limit, windowMs, () => {
  if (++released === waiters) finish();
});
for (let call = 0; call < limit; call++) submit();

const startMs = performance.now();
const cpuBefore = process.cpuUsage();
setTimeout(finish, capMs);
for (let call = 0; call < waiters; call++) submit();
