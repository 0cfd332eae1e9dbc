import type { Requests } from "./requests.js";

const RADIX = 1 << 14;

/** A stable counting sort of every request in `from` into `to`. Returns where each group ends. */
export function sortByGroup(
  from: Uint32Array,
  to: Uint32Array,
  groupOf: Uint16Array,
  groups: number,
): Uint32Array {
  const next = new Uint32Array(groups + 1);
  for (let request = 0; request < groupOf.length; request++) next[groupOf[request] + 1]++;
  for (let group = 1; group < groups; group++) next[group] += next[group - 1];
  for (let index = 0; index < from.length; index++) to[next[groupOf[from[index]]]++] = from[index];
  return next.subarray(0, groups);
}

/** Request numbers by time, ties in input order. A radix sort, so no input is slow. */
export function timeOrder({ count, timesUs, firstUs, lastUs, inTimeOrder }: Requests): Uint32Array {
  let order = new Uint32Array(count);
  for (let request = 0; request < count; request++) order[request] = request;
  if (inTimeOrder) return order;
  let spare = new Uint32Array(count);
  const digits = new Uint16Array(count);
  for (let place = 1; place <= lastUs - firstUs; place *= RADIX) {
    for (let request = 0; request < count; request++) {
      digits[request] = ((timesUs.get(request) - firstUs) / place) & (RADIX - 1);
    }
    sortByGroup(order, spare, digits, RADIX);
    [order, spare] = [spare, order];
  }
  return order;
}
