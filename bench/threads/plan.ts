export const WARM_UP_MS = 300;
export const MEASURE_MS = 600;

export const TRAFFIC = {
  admitted: { rate: 1e8, burst: 1e8, limit: 1e8, windowMs: 10 },
  refused: { rate: 10, burst: 10, limit: 100, windowMs: 60_000 },
};

export interface Job {
  threads: number;
  shared: boolean;
  keyCount: number;
  sameKeys?: boolean;
  traffic: keyof typeof TRAFFIC;
  timesCalls?: boolean;
}

export interface Result {
  perSecond: number;
  /** The median, p99.9 and maximum, if calls were timed. */
  percentilesUs: number[];
  unavailable: number;
}

export function keysFor(thread: number, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `10.${thread}.${index >> 8}.${index & 255}`);
}
