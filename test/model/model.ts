// The calls of `RateLimiter` that do not wait, written from docs/rules.md. It imports nothing of the product.
import { ModelClient } from "./client.js";
import { splitLimits } from "./limits.js";
import { max, microseconds, milliseconds, min, NEVER } from "./numbers.js";

const LAST_US = 8n * 10n ** 15n;

export class ModelLimiter {
  clients = new Map();
  latestUs = -NEVER;

  constructor({ clock, clients = {}, policyFor, ...policy }) {
    Object.assign(this, { clock, policyFor, policy, pinned: new Map(Object.entries(clients)) });
  }

  nowUs() {
    this.latestUs = max(this.latestUs, microseconds(this.clock.now()));
    return this.latestUs;
  }

  ownPolicy(key) {
    return this.pinned.get(`${key}`) ?? this.policyFor?.(`${key}`);
  }

  limitsOf(key) {
    return splitLimits(this.ownPolicy(key) ?? this.policy);
  }

  find(key) {
    if (!this.clients.has(`${key}`))
      this.clients.set(`${key}`, new ModelClient(this.ownPolicy(key) ?? this.policy));
    return this.clients.get(`${key}`);
  }

  start(key, cost) {
    const client = this.find(key);
    return { client, nowUs: this.nowUs(), amount: client.amount(cost) };
  }

  peek(key, cost = 1) {
    const { client, nowUs, amount } = this.start(key, cost);
    return client.decision(nowUs, client.plan(nowUs, amount));
  }

  consume(key, cost = 1) {
    const { client, nowUs, amount } = this.start(key, cost);
    const plan = client.plan(nowUs, amount);
    if (!plan.reason) client.charge(nowUs, nowUs, amount);
    return client.decision(nowUs, plan);
  }

  allow(key, cost) {
    return this.consume(key, cost).allowed;
  }

  retryAfter(key, cost = 1) {
    const { client, nowUs, amount } = this.start(key, cost);
    const { grantUs } = client.plan(nowUs, amount);
    return grantUs === NEVER ? Infinity : Number(grantUs - nowUs) / 1e6;
  }

  usage(key) {
    return this.find(key).usage(this.nowUs());
  }

  allowMany(keys, costs = 1) {
    return Uint8Array.from(keys, (key, index) => +this.allow(key, costs[index] ?? costs));
  }

  consumeAll(charges) {
    const parts = [];
    for (const { key, cost = 1, limiter = this } of charges) {
      const same = parts.find((part) => part.limiter === limiter && part.key === `${key}`);
      if (same) same.cost += cost;
      else parts.push({ limiter, key: `${key}`, cost });
    }
    const refusals = parts
      .map(({ limiter, key, cost }) => limiter.peek(key, cost))
      .filter(({ allowed }) => !allowed);
    if (refusals.length > 0) return refusals.reduce((a, b) => (b.retryAfterMs > a.retryAfterMs ? b : a));
    return parts
      .map(({ limiter, key, cost }) => limiter.consume(key, cost))
      .reduce((a, b) => (b.remaining < a.remaining ? b : a));
  }

  allowAll(charges) {
    return this.consumeAll(charges).allowed;
  }

  reserve(key, cost = 1, { maxDelayMs = Infinity } = {}) {
    const { client, nowUs, amount } = this.start(key, cost);
    const { grantUs, reason } = client.plan(nowUs, amount);
    const ok = grantUs <= LAST_US && grantUs - nowUs <= microseconds(maxDelayMs);
    let change = ok ? client.charge(nowUs, grantUs, amount) : undefined;
    const cancel = () => {
      if (change) this.find(key).cancel(this.nowUs(), change);
      change = undefined;
    };
    return { ok, delayMs: milliseconds(grantUs - nowUs), reason: ok ? undefined : reason, cancel };
  }

  take(key, count, cost = 1) {
    const { client, nowUs, amount } = this.start(key, cost);
    if (amount === 0n) return count;
    const granted = min(BigInt(count), client.remaining(nowUs) / amount);
    client.charge(nowUs, nowUs, granted * amount);
    return Number(granted);
  }

  charge(key, cost = 1) {
    const { client, nowUs, amount } = this.start(key, cost);
    client.charge(nowUs, client.startUs(nowUs), amount);
  }

  refund(key, cost = 1, { chargedAtMs } = {}) {
    const { client, nowUs, amount } = this.start(key, cost);
    client.refund(nowUs, amount, chargedAtMs === undefined ? undefined : microseconds(chargedAtMs));
  }

  pause(key, { forMs, untilMs }) {
    const { client, nowUs } = this.start(key, 0);
    const untilUs = forMs === undefined ? microseconds(untilMs) : nowUs + microseconds(forMs);
    client.pausedUntilUs = max(client.pausedUntilUs, min(untilUs, LAST_US));
  }

  /** The report names its limit by `index` in the policy. */
  adoptUsage(key, { index, remaining, used = Math.max(0, this.limitsOf(key)[index].units - remaining) }) {
    const { client, nowUs, amount } = this.start(key, used);
    const [limit, atUs] = [client.limits[index], client.startUs(nowUs)];
    client.charge(nowUs, atUs, amount - limit.usedAt(atUs), limit);
  }

  setPolicy(policy) {
    const nowUs = this.nowUs();
    this.policy = policy;
    for (const [key, client] of this.clients) {
      if (!this.ownPolicy(key)) this.clients.set(key, client.under(nowUs, policy));
    }
  }

  setClientPolicy(key, policy) {
    const client = this.find(key);
    this.pinned.set(`${key}`, policy);
    this.clients.set(`${key}`, client.under(this.nowUs(), this.ownPolicy(key) ?? this.policy));
  }

  reset(key) {
    this.nowUs();
    this.clients.delete(`${key}`);
  }

  sweep() {
    const nowUs = this.nowUs();
    for (const [key, client] of this.clients) if (client.isIdle(nowUs)) this.clients.delete(key);
  }

  get size() {
    return this.clients.size;
  }
}
