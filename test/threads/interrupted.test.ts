// Stops a call at each of its writes, and at each of its locks, without relying on chance.
import { RateLimiter } from "headgate";
import { describe, expect, test } from "vitest";
import { Header, Slot } from "../../assembly/layout.js";
import { slotAddress } from "../../src/engine/machine.js";
import { bundle } from "./bundle.js";
import { bytesInUse, forget, lockHolders, wordsOf } from "./memory.js";

const hooks = {};

/** Gives the pure-TS core arrays and atomics that call `hooks` before they write. */
function watch(hooks, host) {
  const watched = (Type) =>
    new Proxy(Type, {
      construct: (_, args) =>
        new Proxy(new Type(...args), {
          get: (view, key) =>
            key === "view"
              ? view
              : typeof view[key] === "function"
                ? writing(view[key].bind(view))
                : view[key],
          set: writing((view, key, value) => Reflect.set(view, key, value)),
        }),
    });
  function writing(write) {
    return (...args) => {
      hooks.beforeWrite?.();
      return write(...args);
    };
  }
  const atomic =
    (name) =>
    ({ view }, ...args) => {
      if (name === "compareExchange" && hooks.contested?.()) host.retreat(args[0] * 4);
      if (name !== "load") hooks.beforeWrite?.();
      return Atomics[name](view, ...args);
    };
  const atomics = Object.fromEntries(
    ["load", "store", "add", "compareExchange"].map((name) => [name, atomic(name)]),
  );
  return [...[Uint8Array, Int32Array, Float64Array].map(watched), atomics];
}

const script = (await bundle('export * from "headgate"', { globalName: "headgate" })).replace(
  "function createScriptCore(host, memory) {",
  "$& const [Uint8Array, Int32Array, Float64Array, Atomics] = watch(hooks, host);",
);
const Watched = new Function("watch", "hooks", `${script}; return headgate`)(watch, hooks).RateLimiter;

const LONG = "a key too long to be held inline";
const KEYS = ["ring", "inline", "idle", "pinned", "reserved", "new", LONG, `${LONG} too`];
const POLICY = { rate: 1, burst: 50, limit: 100, windowMs: 60_000 };
const WIDER = { limits: [POLICY, { limit: 70, windowMs: 90_000 }] };

function prepare() {
  const clock = { ms: 0, now: () => clock.ms };
  const limiter = new Watched({ ...POLICY, engine: "ts", shared: true, maxMemoryBytes: 2 ** 20, clock });
  limiter.allow("idle");
  limiter.setClientPolicy("pinned", WIDER);
  for (clock.ms = 70_000; clock.ms < 70_004; clock.ms++) limiter.allowMany(["ring", "pinned", LONG]);
  limiter.allow("inline");
  const reservation = limiter.reserve("reserved", 50);
  const handle = limiter.client("ring");
  handle.peek();
  return { limiter, clock, reservation, handle };
}

const CALLS = {
  "allow, on a new key": ({ limiter }) => limiter.allow("new"),
  "allow, on a new long key": ({ limiter }) => limiter.allow(`${LONG} too`),
  "allow, starting a ring": ({ limiter, clock }) => {
    clock.ms++;
    return limiter.allow("inline");
  },
  "allow, growing a ring": ({ handle }) => handle.allow(),
  "allow, with room in the ring": ({ limiter }) => limiter.allow("inline"),
  allowAll: ({ limiter }) => limiter.allowAll([{ key: "ring" }, { key: "new" }, { key: "pinned", cost: 2 }]),
  take: ({ limiter }) => limiter.take("ring", 80),
  reserve: ({ limiter }) => limiter.reserve("ring", 50).delayMs,
  cancel: ({ reservation }) => reservation.cancel(),
  refund: ({ limiter }) => limiter.refund("ring", 1, { chargedAtMs: 70_001 }),
  pause: ({ limiter }) => limiter.pause("ring", { forMs: 5000 }),
  adoptUsage: ({ handle }) => handle.adoptUsage({ name: "window", used: 30 }),
  reset: ({ limiter }) => limiter.reset(LONG),
  sweep: ({ limiter }) => limiter.sweep(),
  setPolicy: ({ limiter }) => limiter.setPolicy(WIDER),
  "setClientPolicy, on a client": ({ limiter }) => limiter.setClientPolicy("ring", WIDER),
  "setClientPolicy, on a new key": ({ limiter }) => limiter.setClientPolicy("new", WIDER),
  "setClientPolicy, taken away": ({ limiter }) => limiter.setClientPolicy("pinned", undefined),
};

/** How every client would be treated, and what is left once all are forgotten. */
function outcome(limiter) {
  const clients = KEYS.map((key) => [limiter.usage(key), limiter.peek(key, 48).retryAfterMs]);
  limiter.setPolicy(POLICY);
  forget(limiter, KEYS);
  return JSON.stringify([clients, limiter.size, bytesInUse(limiter)]);
}

/** Returns a function that copies the memory as it is that instant, recovers the copy and looks at it. */
function coroner(limiter, clock) {
  const words = wordsOf(limiter);
  const copy = new Int32Array(new SharedArrayBuffer(words.byteLength));
  const copyRange = (from, to) => copy.set(words.subarray(from >> 2, to >> 2), from >> 2);
  copyRange(0, Header.Shards);
  new Float64Array(copy.buffer)[Header.Id >> 3] = Math.random();
  const survivor = RateLimiter.attach({ ...limiter.share(), memory: { buffer: copy.buffer } }, { clock });
  const slot = slotAddress(true, 1);
  return () => {
    copyRange(Header.Top, Header.Top + 4);
    copyRange(Header.Shards, slot + Slot.BytesShared);
    copyRange(words[Header.HeapStart >> 2], words[Header.Top >> 2]);
    survivor.ledger.machine.core.rollBack(slot, 1);
    return lockHolders(survivor).length > 0 ? "still locked" : outcome(survivor);
  };
}

describe.each(Object.entries(CALLS))("%s", (name, call) => {
  test("happens wholly or not at all if its thread dies at any write", () => {
    const scene = prepare();
    const examine = coroner(scene.limiter, scene.clock);
    const seen = [];
    hooks.beforeWrite = () => seen.push(examine());
    call(scene);
    hooks.beforeWrite = undefined;
    const after = examine();
    expect(seen.length).toBeGreaterThan(5);
    expect(seen.filter((state, index) => state !== seen[index - 1])).toEqual(
      name === "sweep" ? [after] : [seen[0], after],
    );
  });

  test("ends the same after a retreat from any of its locks", () => {
    const ends = [];
    for (let contested = 0, locks = 0; contested <= locks; contested++) {
      const scene = prepare();
      locks = 0;
      hooks.contested = () => ++locks === contested;
      const result = call(scene);
      hooks.contested = undefined;
      ends.push(`${result} ${outcome(scene.limiter)}`);
    }
    expect(ends.length).toBeGreaterThan(1);
    expect(new Set(ends).size).toBe(1);
  });
});
