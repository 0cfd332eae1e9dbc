import { UsageError } from "./errors.js";
import { DECIMAL, scaleDecimal } from "./read/decimal.js";
import { quote } from "./text.js";

const UNITS_MS: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

export function parseDurationMs(flag: string, text: string): number {
  const [, amount, unit] = /^([\d.]+) ?(ms|s|m|h|d)$/.exec(text) ?? [];
  if (amount === undefined || !DECIMAL.test(amount)) {
    throw new UsageError(
      `${flag} needs a number and a unit, as in 500ms, 60s, 5m, 1h or 1d; got ${quote(text)}`,
    );
  }
  // Through whole millionths, so that 1.1h is 3,960,000 ms and not a hair more.
  return (scaleDecimal(amount, 6) * UNITS_MS[unit]) / 1e6;
}

/** Whole milliseconds in the largest unit that divides them. */
export function formatDuration(ms: number): string {
  const [unit, unitMs] = Object.entries(UNITS_MS).find(([, length]) => ms % length === 0) as [string, number];
  return `${ms / unitMs}${unit}`;
}
