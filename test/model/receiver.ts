// What a server at the other end would count, by the definitions of the limits and nothing else.
import assert from "node:assert/strict";
import { splitLimits } from "./limits.js";
import { capacityAmount, floorDiv, microseconds, NEVER, refillFraction } from "./numbers.js";

/** Asserts that `arrivals`, each `{ atUs, amount }`, keep every limit of `policy` in every interval. */
export function assertWithinLimits(policy, scale, arrivals) {
  const ordered = arrivals.toSorted((a, b) => Number(a.atUs - b.atUs));
  for (const [index, limit] of splitLimits(policy).entries()) {
    const capacity = capacityAmount(limit.units, scale);
    const [refill, divisor] = refillFraction(limit.kind === "bucket" ? limit.rate : 0, scale);
    const spanUs = microseconds(limit.windowMs ?? 0);
    const windowOf = (atUs) => floorDiv(atUs + microseconds(limit.offsetMs ?? 0), spanUs);
    let closesUs = -NEVER;
    for (const [first, { atUs: fromUs }] of ordered.entries()) {
      if (limit.kind === "window" && limit.align === "first") {
        if (fromUs < closesUs) continue;
        closesUs = fromUs + spanUs;
      }
      let total = 0n;
      for (const { atUs, amount } of ordered.slice(first)) {
        if (limit.kind === "window") {
          if (limit.align === "clock" ? windowOf(atUs) > windowOf(fromUs) : atUs >= fromUs + spanUs) break;
        }
        total += amount;
        assert.ok(
          (total - capacity) * divisor <= refill * (atUs - fromUs),
          `limit ${index} saw ${total} from ${fromUs} to ${atUs} µs`,
        );
      }
    }
  }
}
