// Doubles to exact integers and back, by docs/rules.md.

/** Later than any finite time. */
export const NEVER = 10n ** 60n;

const ascending = (values) => values.sort((a, b) => Number(a - b));
export const max = (...values) => ascending(values).at(-1);
export const min = (...values) => ascending(values)[0];
export const sum = (values) => values.reduce((a, b) => a + b, 0n);
export const floorDiv = (a, b) => (a - (((a % b) + b) % b)) / b;
export const ceilDiv = (a, b) => -floorDiv(-a, b);

/** The exact value of a double, as [numerator, denominator]. */
function exactly(value) {
  let denominator = 1n;
  for (; !Number.isInteger(value); value *= 2) denominator *= 2n;
  return [BigInt(value), denominator];
}

export function microseconds(ms) {
  if (ms === Infinity) return NEVER;
  const [top, bottom] = exactly(ms);
  return floorDiv(2000n * top + bottom, 2n * bottom);
}

export const milliseconds = (us) => (us > NEVER / 2n ? Infinity : Number(us) / 1000);

const isNoise = (error, value) => error * 10n ** 15n <= value;

export function costAmount(units, scale) {
  const [top, bottom] = exactly(units * Number(scale));
  return isNoise(top % bottom, top) ? top / bottom : ceilDiv(top, bottom);
}

export function capacityAmount(units, scale) {
  const [top, bottom] = exactly(units * Number(scale));
  const shortfall = ceilDiv(top, bottom) * bottom - top;
  return isNoise(shortfall, top) && 2n * shortfall <= bottom ? ceilDiv(top, bottom) : top / bottom;
}

/** The fraction with the smallest denominator from a / b to c / d. */
function simplestBetween(a, b, c, d) {
  if (ceilDiv(a, b) * d <= c) return [ceilDiv(a, b), 1n];
  const whole = a / b;
  const [top, bottom] = simplestBetween(d, c - whole * d, b, a - whole * b);
  return [whole * top + bottom, top];
}

/** Amounts a microsecond, in lowest terms. */
export function refillFraction(rate, scale) {
  const [top, bottom] = exactly(rate);
  const ulps = 2n ** 52n;
  const [units, seconds] = simplestBetween(
    top * (ulps - 1n),
    bottom * ulps,
    top * (ulps + 1n),
    bottom * ulps,
  );
  const gcd = (a, b) => (b ? gcd(b, a % b) : a);
  const common = gcd(units * scale, seconds * 1_000_000n);
  return [(units * scale) / common, (seconds * 1_000_000n) / common];
}
