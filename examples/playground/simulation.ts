// Drives a real limiter on a manual clock, so that requests keep their timing between frames.
import { ManualClock, RateLimitError, RateLimiter, type Usage } from "headgate";
import { PATTERNS } from "./traffic.js";

export const HISTORY_MS = 20_000;
const SAMPLE_EVERY_MS = 20;
const KEY = "visitor";

export interface Settings {
  policy: { rate: number; burst: number; limit: number; windowSeconds: number };
  pattern: string;
  load: number;
  maxDelayMs: number;
}

export type Outcome = "admitted" | "delayed" | "refused";

export interface Request {
  number: number;
  arrivedMs: number;
  /** Both absent while it waits. */
  outcome?: Outcome;
  settledMs?: number;
}

export interface Sample {
  atMs: number;
  bucket: Usage;
  window: Usage;
}

export class Simulation {
  readonly clock = new ManualClock();
  readonly limiter: RateLimiter;
  readonly totals: Record<Outcome, number> = { admitted: 0, delayed: 0, refused: 0 };
  requests: Request[] = [];
  samples: Sample[] = [];
  private sent = 0;

  constructor(private settings: Settings) {
    this.limiter = new RateLimiter({ ...settings.policy, clock: this.clock });
  }

  change(settings: Settings): void {
    this.settings = settings;
    this.limiter.setPolicy(settings.policy);
  }

  async send(): Promise<void> {
    const request: Request = { number: this.sent++, arrivedMs: this.clock.now() };
    this.requests.push(request);
    try {
      const { atMs } = await this.limiter.wait(KEY, 1, { maxDelayMs: this.settings.maxDelayMs });
      request.outcome = atMs > request.arrivedMs ? "delayed" : "admitted";
      request.settledMs = atMs;
    } catch (error) {
      if (!(error instanceof RateLimitError)) throw error;
      request.outcome = "refused";
      request.settledMs = request.arrivedMs;
    }
    this.totals[request.outcome]++;
  }

  runUntil(endMs: number): void {
    const { pattern, load } = this.settings;
    for (let ms = this.clock.now() + 1; ms <= endMs; ms++) {
      this.clock.set(ms);
      for (let count = PATTERNS[pattern](ms, load); count > 0; count--) this.send();
      if (ms % SAMPLE_EVERY_MS === 0) {
        const [bucket, window] = this.limiter.usage(KEY);
        this.samples.push({ atMs: ms, bucket, window });
      }
    }
    const oldestMs = endMs - HISTORY_MS;
    this.requests = this.requests.filter(({ settledMs = endMs }) => settledMs >= oldestMs);
    this.samples = this.samples.filter(({ atMs }) => atMs >= oldestMs);
  }
}
