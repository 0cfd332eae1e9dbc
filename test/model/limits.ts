// One client's buckets and windows. Times are microseconds and amounts are whole, all BigInt.
import {
  capacityAmount,
  ceilDiv,
  floorDiv,
  max,
  microseconds,
  min,
  NEVER,
  refillFraction,
  sum,
} from "./numbers.js";

/** Thrown where use is so far above capacity that the rules let it stop growing. */
export class Saturated extends Error {}

const CEILING = 8n * 10n ** 15n;

class Bucket {
  kind = "bucket";
  /** As the last charge left it; debt is in 1 / `divisor` of an amount. Replaced, never changed. */
  state = { atUs: -NEVER, debt: 0n, warmthUs: 0n };

  constructor({ rate, burst, warmUpMs = 0, warmUpFraction = 1 / 3 }, scale, marginUs) {
    this.capacity = capacityAmount(burst, scale);
    [this.refill, this.divisor] = refillFraction(rate, scale);
    this.marginDebt = ceilDiv(marginUs * this.refill, this.divisor) * this.divisor;
    this.warmUpUs = microseconds(warmUpMs);
    this.slowdown = BigInt(Math.round((1 - warmUpFraction) * 1e6));
  }

  forgoneUs(warmthUs) {
    const leftUs = this.warmUpUs - warmthUs;
    return leftUs > 0n ? (((leftUs * leftUs) / (2n * this.warmUpUs)) * this.slowdown) / 1_000_000n : 0n;
  }

  debtAt(atUs) {
    const { debt, warmthUs } = this.state;
    const elapsedUs = atUs - this.state.atUs;
    const refillUs = elapsedUs - this.forgoneUs(warmthUs) + this.forgoneUs(warmthUs + elapsedUs);
    return max(0n, debt - refillUs * this.refill);
  }

  usedAt(atUs) {
    return ceilDiv(this.debtAt(atUs), this.divisor);
  }

  readyUs(fromUs, amount) {
    const fits = (atUs) => this.usedAt(atUs) + amount <= this.capacity;
    if (fits(fromUs)) return fromUs;
    if (this.refill === 0n) return NEVER;
    let [earlyUs, lateUs] = [fromUs, fromUs + this.warmUpUs + ceilDiv(this.state.debt, this.refill)];
    while (lateUs - earlyUs > 1n) {
      const middleUs = floorDiv(earlyUs + lateUs, 2n);
      if (fits(middleUs)) lateUs = middleUs;
      else earlyUs = middleUs;
    }
    return lateUs;
  }

  wholeUs(nowUs) {
    return this.state.debt > 0n ? max(nowUs, this.readyUs(this.state.atUs, this.capacity)) : nowUs;
  }

  isColdAt(atUs) {
    const { debt, warmthUs } = this.state;
    const earlierUs = atUs - this.warmUpUs;
    return (
      (debt === 0n && warmthUs === 0n) || (earlierUs >= this.state.atUs && this.debtAt(earlierUs) === 0n)
    );
  }

  warmthAt(atUs) {
    return this.isColdAt(atUs) ? 0n : min(this.warmUpUs, this.state.warmthUs + atUs - this.state.atUs);
  }

  isIdle(nowUs) {
    return this.isColdAt(nowUs);
  }

  set(atUs, debt, warmthUs) {
    if (debt > max(CEILING, 8n * this.capacity * this.divisor)) throw new Saturated();
    this.state = { atUs, debt, warmthUs };
  }

  charge(atUs, amount) {
    const debt = max(this.debtAt(atUs), amount > 0n ? this.marginDebt : 0n);
    this.set(atUs, debt + amount * this.divisor, this.warmthAt(atUs));
  }

  less(state, amount) {
    return { ...state, debt: max(0n, state.debt - amount * this.divisor) };
  }
}

class Window {
  kind = "window";
  /** One for each expiry, in order. */
  entries = [];

  constructor(options, scale, marginUs) {
    this.capacity = capacityAmount(options.limit, scale);
    this.spanUs = microseconds(options.windowMs);
    this.marginUs = marginUs;
    this.stepUs = microseconds(options.resolutionMs ?? 0.001);
    this.aligned = options.align === "clock";
    this.opened = options.align === "first" && marginUs === 0n;
    this.offsetUs = microseconds(options.offsetMs ?? 0) % this.spanUs;
    this.timing = [this.spanUs, marginUs, this.stepUs, this.aligned, this.opened, this.offsetUs].join();
  }

  /** For an opened window, that of a charge which opens it. */
  expiryUs(atUs) {
    const { spanUs, marginUs, offsetUs, stepUs } = this;
    if (!this.aligned) return ceilDiv(atUs + spanUs + marginUs, stepUs) * stepUs;
    return (floorDiv(atUs + marginUs + offsetUs, spanUs) + 1n) * spanUs - offsetUs + marginUs;
  }

  latestChargeUs(expiryUs) {
    if (this.aligned || this.opened) return expiryUs - 2n * this.marginUs - 1n;
    return expiryUs - this.spanUs - this.marginUs;
  }

  liveAt(atUs) {
    return this.entries.filter(({ expiryUs }) => expiryUs > atUs);
  }

  usedAt(atUs) {
    return sum(this.liveAt(atUs).map(({ amount }) => amount));
  }

  readyUs(fromUs, amount) {
    const times = [fromUs, ...this.liveAt(fromUs).map(({ expiryUs }) => expiryUs)];
    return times.find((atUs) => this.usedAt(atUs) + amount <= this.capacity);
  }

  wholeUs(nowUs) {
    const held = this.entries.findLast(({ amount }) => amount > 0n || this.opened);
    return max(nowUs, held?.expiryUs ?? nowUs);
  }

  isIdle(nowUs) {
    return this.wholeUs(nowUs) === nowUs;
  }

  add(expiryUs, amount) {
    let entry = this.entries.find((other) => other.expiryUs === expiryUs);
    if (!entry) {
      entry = { expiryUs, amount: 0n };
      this.entries.push(entry);
      this.entries.sort((a, b) => Number(a.expiryUs - b.expiryUs));
    }
    entry.amount += amount;
    if (this.usedAt(-NEVER) > CEILING) throw new Saturated();
    return entry;
  }

  /** Returns the entry charged. */
  charge(atUs, amount, nowUs) {
    if (amount === 0n) return undefined;
    this.entries = this.liveAt(nowUs);
    const open = this.opened ? this.liveAt(atUs).at(-1) : undefined;
    return this.add(open?.expiryUs ?? this.expiryUs(atUs), amount);
  }

  refund(nowUs, amount, chargedUs) {
    let entries = this.liveAt(nowUs);
    if (chargedUs !== undefined) {
      const ownUs = this.expiryUs(chargedUs);
      const shares = ({ expiryUs }) =>
        this.opened ? expiryUs > chargedUs && expiryUs <= ownUs : expiryUs === ownUs;
      entries = entries.filter(shares).slice(-1);
    }
    for (const entry of entries) {
      const taken = min(amount, entry.amount);
      entry.amount -= taken;
      amount -= taken;
    }
  }

  /** `entry` is gone only if a refund emptied it. The units then come from whatever has taken its place. */
  unsend(entry, amount, grantUs) {
    if (this.entries.includes(entry)) entry.amount -= min(amount, entry.amount);
    else this.refund(grantUs, amount, grantUs);
    while (this.entries.at(-1)?.amount === 0n) this.entries.pop();
  }
}

/** A policy's limits, one object each: a hybrid gives its bucket, then its window. */
export function splitLimits(policy) {
  return (policy.limits ?? [policy]).flatMap((options) => {
    const { rate, burst, windowSeconds, windowMs = windowSeconds && windowSeconds * 1000 } = options;
    const { limit = Math.max(burst, (rate * Number(microseconds(windowMs ?? 0))) / 1e6) } = options;
    return [
      ...(rate === undefined ? [] : [{ ...options, kind: "bucket", units: burst }]),
      ...(windowMs === undefined ? [] : [{ ...options, kind: "window", units: limit, limit, windowMs }]),
    ];
  });
}

/** The limits of a new client, and its amounts a unit. */
export function freshLimits(policy) {
  const split = splitLimits(policy);
  const largest = Math.max(...split.map(({ units }) => units));
  const digitsLost = [9, 10, 11, 12, 13, 14].filter((power) => largest > 10 ** power).length;
  const scale = 10n ** BigInt(6 - digitsLost);
  const marginUs = microseconds(policy.marginMs ?? 0);
  const limits = split.map(
    (options) => new (options.kind === "bucket" ? Bucket : Window)(options, scale, marginUs),
  );
  return { scale, limits };
}
