// What every runtime is asked to do. It imports nothing, so each loads the package in its own way.

/** Mixed traffic from enough clients to make the memory grow. */
export function decisions({ RateLimiter, ManualClock }, engine?) {
  const clock = new ManualClock(1_800_000_000_000);
  const limiter = new RateLimiter({ rate: 2.34, burst: 5, limit: 8, windowMs: 3000, clock, engine });
  const totals = { allowed: 0, rate: 0, window: 0, retryAfterMs: 0, remaining: 0 };
  let seed = 1;
  const below = (bound) => {
    seed = (seed * 48271) % 2147483647;
    return seed % bound;
  };
  for (let call = 0; call < 20_000; call++) {
    clock.advance(below(1000) / 1000);
    const decision = limiter.consume(`clïent-${below(below(2) ? 20 : 5000)}`, (1 + below(6)) / 4);
    totals[decision.reason ?? "allowed"]++;
    totals.retryAfterMs += decision.retryAfterMs;
    totals.remaining += decision.remaining;
  }
  return { ...totals, batch: Array.from(limiter.allowMany(["a", "a", limiter.client("a")], 2)) };
}

function demandWasm({ RateLimiter }) {
  try {
    return new RateLimiter({ rate: 1, burst: 1, engine: "wasm" }).engine;
  } catch (error) {
    return error.message;
  }
}

export async function scenario(headgate) {
  const limiter = new headgate.RateLimiter({ limit: 1, windowMs: 30 });
  const [first, second] = await Promise.all([limiter.wait("key"), limiter.wait("key")]);
  const error = await limiter.wait("key", 2).catch((refusal) => refusal);
  return {
    engine: limiter.engine,
    demandedWasm: demandWasm(headgate),
    decisions: decisions(headgate),
    waited: Math.round((second.atMs - first.atMs) * 1000) >= 30_000,
    refusal: error instanceof headgate.RateLimitError && error.reason,
  };
}
