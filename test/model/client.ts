// One client, by docs/rules.md. Naive on purpose: plain lists, searches and snapshots.
import { freshLimits } from "./limits.js";
import { ceilDiv, costAmount, max, milliseconds, min, NEVER } from "./numbers.js";

const LONGEST_WALK = 256;

export class ModelClient {
  lastGrantUs = -NEVER;
  pausedUntilUs = -NEVER;
  /** Since the oldest reservation that may still be cancelled, each with the buckets as it found them. */
  changes = [];

  constructor(policy) {
    Object.assign(this, freshLimits(policy));
  }

  get buckets() {
    return this.limits.filter(({ kind }) => kind === "bucket");
  }

  get windows() {
    return this.limits.filter(({ kind }) => kind === "window");
  }

  amount(cost) {
    return costAmount(cost, this.scale);
  }

  units(amount) {
    return Number(amount) / Number(this.scale);
  }

  startUs(nowUs) {
    return max(nowUs, this.lastGrantUs);
  }

  resumeUs(nowUs) {
    return max(this.startUs(nowUs), this.pausedUntilUs);
  }

  isIdle(nowUs) {
    return this.resumeUs(nowUs) === nowUs && this.limits.every((limit) => limit.isIdle(nowUs));
  }

  plan(nowUs, amount) {
    if (amount === 0n) return { grantUs: nowUs };
    const tooSmall = this.limits.findIndex(({ capacity }) => capacity < amount);
    if (tooSmall >= 0) return { grantUs: NEVER, reason: "cost", limit: tooSmall };
    const resumeUs = this.resumeUs(nowUs);
    const readyUs = this.limits.map((limit) => limit.readyUs(resumeUs, amount));
    const grantUs = max(...readyUs);
    if (grantUs === nowUs) return { grantUs };
    if (grantUs === resumeUs) return { grantUs, reason: this.pausedUntilUs > nowUs ? "paused" : "queued" };
    const limit = readyUs.indexOf(grantUs);
    return { grantUs, reason: this.limits[limit].kind === "bucket" ? "rate" : "window", limit };
  }

  left(nowUs) {
    return this.limits.map((limit) => limit.capacity - limit.usedAt(this.startUs(nowUs)));
  }

  remaining(nowUs) {
    return this.resumeUs(nowUs) > nowUs ? 0n : max(0n, min(...this.left(nowUs)));
  }

  /** `limit` is an index into the policy. */
  decision(nowUs, { grantUs, reason, limit }) {
    const left = this.left(nowUs);
    const wholeUs = max(this.resumeUs(nowUs), ...this.limits.map((each) => each.wholeUs(nowUs)));
    return {
      allowed: reason === undefined,
      remaining: this.units(this.remaining(nowUs)),
      retryAfterMs: milliseconds(grantUs - nowUs),
      resetMs: milliseconds(wholeUs - nowUs),
      reason,
      atMs: milliseconds(nowUs),
      limit: limit ?? left.indexOf(min(...left)),
    };
  }

  usage(nowUs) {
    return this.left(nowUs).map((left, index) => ({
      used: this.units(this.limits[index].capacity - left),
      remaining: this.units(max(0n, left)),
      resetMs: milliseconds(this.limits[index].wholeUs(nowUs) - nowUs),
    }));
  }

  noteChange(nowUs, grantUs) {
    while (this.changes[0]?.grantUs < nowUs) this.changes.shift();
    const change = { grantUs, lastGrantUs: this.lastGrantUs, states: this.buckets.map(({ state }) => state) };
    this.changes.push(change);
    return change;
  }

  /** Charges every limit, or `only` one, and returns what `cancel` needs. */
  charge(nowUs, grantUs, amount, only) {
    if (amount <= 0n) return undefined;
    const change = this.noteChange(nowUs, grantUs);
    const share = (limit) => (!only || only === limit ? amount : 0n);
    for (const bucket of this.buckets) bucket.charge(grantUs, share(bucket));
    const sent = this.windows.map((window) => window.charge(grantUs, share(window), nowUs));
    this.lastGrantUs = grantUs;
    return Object.assign(change, { amount, sent });
  }

  refund(nowUs, amount, chargedUs) {
    if (amount === 0n) return;
    this.noteChange(nowUs, nowUs);
    for (const window of this.windows) window.refund(nowUs, amount, chargedUs);
    if (this.lastGrantUs > nowUs) return;
    for (const bucket of this.buckets) bucket.state = bucket.less(bucket.state, amount);
  }

  cancel(nowUs, change) {
    if (!this.changes.includes(change) || nowUs > change.grantUs) return;
    change.cancelled = true;
    const later = this.changes.slice(this.changes.indexOf(change) + 1);
    const sameInstant = change.grantUs === this.lastGrantUs;
    if (sameInstant || later.length < LONGEST_WALK) {
      for (const [index, sent] of change.sent.splice(0).entries())
        this.windows[index].unsend(sent, change.amount, change.grantUs);
    }
    if (later.length === 0) {
      for (const [index, bucket] of this.buckets.entries()) bucket.state = change.states[index];
      this.lastGrantUs = change.lastGrantUs;
      this.changes.pop();
      if (this.changes.at(-1)?.cancelled) this.cancel(nowUs, this.changes.at(-1));
    } else if (sameInstant) {
      for (const [index, bucket] of this.buckets.entries()) {
        bucket.state = bucket.less(bucket.state, change.amount);
        for (const { states } of later) states[index] = bucket.less(states[index], change.amount);
      }
    }
  }

  sourceFor(target, rank) {
    if (target.kind === "bucket") return this.buckets[rank] ?? this.buckets.at(-1) ?? this.limits[0];
    const longEnough = this.windows.filter(({ spanUs }) => spanUs >= target.spanUs);
    const spans = (windows) => windows.map(({ spanUs }) => spanUs);
    const wantedUs = longEnough.length > 0 ? min(...spans(longEnough)) : max(0n, ...spans(this.windows));
    return this.windows.find(({ spanUs }) => spanUs === wantedUs) ?? this.limits[0];
  }

  /** This client's use, carried over to `policy`. */
  under(nowUs, policy) {
    const next = new ModelClient(policy);
    if (this.isIdle(nowUs)) return next;
    const atUs = this.startUs(nowUs);
    next.lastGrantUs = atUs;
    next.pausedUntilUs = this.pausedUntilUs;
    const rescale = (amount) => ceilDiv(amount * next.scale, this.scale);
    for (const [rank, bucket] of next.buckets.entries()) {
      const source = this.sourceFor(bucket, rank);
      const used = rescale(source.usedAt(atUs));
      const debt = source.kind === "bucket" ? used : min(used, bucket.capacity);
      const warming = source.warmUpUs > 0n && source.warmthAt(atUs) < source.warmUpUs;
      bucket.set(atUs, debt * bucket.divisor, min(warming ? source.warmthAt(atUs) : NEVER, bucket.warmUpUs));
    }
    for (const window of next.windows) {
      const source = this.sourceFor(window);
      if (source.kind === "bucket") {
        window.charge(atUs, rescale(source.usedAt(atUs)), nowUs);
        continue;
      }
      const sameTiming = window.timing === source.timing;
      let left = source.usedAt(nowUs);
      for (const { expiryUs, amount } of source.liveAt(nowUs)) {
        const share = rescale(left) - rescale(left - amount);
        left -= amount;
        if (sameTiming) window.add(expiryUs, share);
        else if (share > 0n) window.add(window.expiryUs(min(source.latestChargeUs(expiryUs), atUs)), share);
      }
    }
    return next;
  }
}
