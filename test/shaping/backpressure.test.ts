import { RateLimitError } from "headgate";
import { expect, it } from "vitest";
import { flush, onBothEngines } from "../support/limiter.js";

const EACH_SECOND = { limit: 1, windowMs: 1000 };

onBothEngines("backpressure", (make) => {
  it("rejects overflow with a typed error, for one key and for all", async () => {
    const { limiter } = make({ ...EACH_SECOND, maxQueue: 3, maxQueuePerClient: 2 });
    for (const key of "aaa") limiter.wait(key);
    const error = await limiter.wait("a").catch((reason) => reason);
    expect(error).toBeInstanceOf(RateLimitError);
    expect(error).toMatchObject({ code: "overflow", reason: "queued", retryAfterMs: 3000 });
    for (const key of "bb") limiter.wait(key);
    await expect(limiter.wait("b")).rejects.toMatchObject({ code: "overflow" });
    await expect(limiter.wait("needs no queue")).resolves.toMatchObject({ allowed: true });
    expect([limiter.queueDepth("a"), limiter.queueDepth("c"), limiter.queueDepth()]).toEqual([2, 0, 3]);
    expect(limiter.stats()).toMatchObject({ queueDepth: 3, admitted: 3, refused: { queued: 2 } });
  });

  it("reports a refusal by any call, until unsubscribed", async () => {
    const { limiter } = make(EACH_SECOND);
    const refusals = [];
    const unsubscribe = limiter.on("refused", (refusal) => refusals.push(refusal));
    const handle = limiter.client(7);
    handle.allow();
    limiter.peek(7);
    const calls = [
      () => limiter.allow(7),
      () => limiter.consume(7),
      () => handle.allow(),
      () => limiter.allowMany([handle]),
      () => limiter.allowAll([{ key: 7 }]),
      () => limiter.take(7, 1),
      () => limiter.reserve(7, 1, { maxDelayMs: 0 }),
      () => expect(limiter.wait(7, 1, { maxDelayMs: 0 })).rejects.toThrow(RateLimitError),
    ];
    for (const call of calls) await call();
    unsubscribe();
    limiter.allow(7);
    await flush();
    expect(refusals).toEqual(calls.map(() => ({ key: "7", cost: 1, reason: "window", retryAfterMs: 1000 })));
    expect(limiter.stats().refused.window).toBe(calls.length + 1);
  });

  it("says saturated at the high-water mark and drained when empty, once each time", async () => {
    const { limiter, clock } = make({ ...EACH_SECOND, highWaterMark: 2 });
    const events = [];
    for (const event of ["saturated", "drained"]) {
      limiter.on(event, ({ queueDepth }) => events.push(`${event} ${queueDepth} at ${clock.now()}`));
    }
    limiter.allow("a");
    for (const waiters of [3, 1, 2]) {
      for (let count = 0; count < waiters; count++) limiter.wait("a");
      await flush();
      for (; limiter.queueDepth() > 0; await flush()) clock.advance(1000);
    }
    expect(events).toEqual([
      "saturated 2 at 0",
      "drained 0 at 3000",
      "saturated 2 at 4000",
      "drained 0 at 6000",
    ]);
  });
});
