/** A non-negative number as programs print it. `Number` alone would also take "", "0x10" and "Infinity". */
export const DECIMAL = /^\+?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d{1,3})?$/i;

export const ZERO = 48;

/**
 * A `DECIMAL` × 10^`shift`, rounded half up. It works on the digits, since a double cannot hold
 * 1700000000.0000005 closely enough to round it to the right microsecond.
 */
export function scaleDecimal(text: string, shift: number): number {
  const start = text[0] === "+" ? 1 : 0;
  const exponentAt = Math.max(text.indexOf("e"), text.indexOf("E"));
  const end = exponentAt < 0 ? text.length : exponentAt;
  const pointAt = text.indexOf(".");
  const exponent = exponentAt < 0 ? 0 : Number(text.slice(exponentAt + 1));
  let wanted = (pointAt < 0 ? end : pointAt) - start + exponent + shift;
  let value = 0;
  for (let at = start; at < end && wanted >= 0; at++) {
    if (at === pointAt) continue;
    const digit = text.charCodeAt(at) - ZERO;
    if (wanted-- === 0) return digit >= 5 ? value + 1 : value;
    value = value * 10 + digit;
  }
  for (; wanted > 0; wanted--) value *= 10;
  return value;
}
