/** The core multiplies by either part of a fraction, and needs it no larger than this. */
const MAX_PART = 2n ** 52n;

/**
 * `value / divisor` as a reduced fraction, where `value` is read as the simplest fraction that it
 * stands for: 2.34 is 117/50, and `100 / 60` is 5/3. If that is too fine to hold, a little less.
 */
export function simplestFraction(value: number, divisor: number): [numerator: number, denominator: number] {
  // Euclid's algorithm on the exact binary value gives its convergents, from below and above in turn.
  let dividend = BigInt(Math.floor(value * 2 ** 200));
  let rest = 2n ** 200n;
  let [previousTop, top, previousBottom, bottom] = [0n, 1n, 1n, 0n];
  let best = [0n, 1n];
  for (let below = true; rest > 0n; below = !below) {
    const term = dividend / rest;
    [dividend, rest] = [rest, dividend % rest];
    [previousTop, top] = [top, term * top + previousTop];
    [previousBottom, bottom] = [bottom, term * bottom + previousBottom];
    if (top > MAX_PART || bottom * BigInt(divisor) > MAX_PART) break;
    const matches = Math.abs(Number(top) / Number(bottom) - value) <= value * Number.EPSILON;
    if (below || matches) best = [top, bottom];
    if (matches) break;
  }
  let [common, other] = [Number(best[0]), divisor];
  while (other > 0) [common, other] = [other, common % other];
  return [Number(best[0]) / common, (Number(best[1]) * divisor) / common];
}
