// Handing a limiter's memory to another thread, and taking a place in it there.
import { Header, LONG_AGO, Slot } from "../../assembly/layout.js";
import { systemClock } from "../clock.js";
import type { Memory } from "../engine/core.js";
import { Machine } from "../engine/machine.js";
import { FORMAT } from "../generated/format.js";
import type { Clock } from "../types.js";
import { misuse } from "../validate.js";
import { Presence } from "./presence.js";

/** What `share()` gives, to be posted to a worker as it is. */
export interface SharedLimiter {
  readonly format: number;
  readonly memory: unknown;
  /** The default policy as JSON, for describing a refusal when the memory cannot be read. */
  readonly policy: string;
  /** Absent where the clock is injected. */
  readonly time?: { readonly originMs: number; readonly aheadOfDateMs: number };
}

type Seat = [Machine, Presence];

export function checkCanShare(): void {
  if (globalThis.crossOriginIsolated === false || !globalThis.SharedArrayBuffer || !Atomics.waitAsync) {
    throw new Error(
      "shared: true needs SharedArrayBuffer and Atomics.waitAsync. A page gets shared memory with the headers " +
        "Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp",
    );
  }
}

// A thread takes one slot in a memory however often it attaches, as a pool's worker does for each task.
const seats = new Map<number, [WeakRef<Machine>, Presence]>();
let collected: FinalizationRegistry<() => void> | undefined;

export function takeSeat(memory: Memory): Seat {
  const id = new Float64Array(memory.buffer)[Header.Id >> 3];
  const [reference, known] = seats.get(id) ?? [];
  const seated = reference?.deref();
  if (seated && known) return [seated, known];

  const presence = Presence.join(new Int32Array(memory.buffer));
  const machine = new Machine(memory, true, presence.thread);
  machine.rollBack();
  machine.slotFloats[Slot.NowUs >> 3] = LONG_AGO;
  seats.set(id, [new WeakRef(machine), presence]);
  collected ??= new FinalizationRegistry((leave) => leave());
  collected.register(machine, () => {
    if (seats.get(id)?.[1] === presence) seats.delete(id);
    presence.leave();
  });
  return [machine, presence];
}

/** The largest of a few, since `Date.now()` rounds down and a pause between the two readings only lowers it. */
function aheadOfDateMs(clock: Clock): number {
  return Math.max(...[0, 0, 0].map(() => clock.now() - Date.now()));
}

export function toShared(memory: Memory, policy: string, clock: Clock, injected: boolean): SharedLimiter {
  const originMs = clock === systemClock ? performance.timeOrigin : Number.NaN;
  return {
    format: FORMAT,
    memory,
    policy,
    time: injected ? undefined : { originMs, aheadOfDateMs: aheadOfDateMs(clock) },
  };
}

export function checkShared(shared: SharedLimiter): Memory {
  const memory = shared?.memory as Memory | undefined;
  if (!memory?.buffer) misuse("shared", "the result of share()", shared);
  if (shared.format !== FORMAT || new Int32Array(memory.buffer)[Header.Format >> 2] !== FORMAT) {
    throw new TypeError("shared comes from another version of headgate");
  }
  return memory;
}

/**
 * The default clock, in step with the sharing thread's. Threads with different origins anchor them to
 * the system date, so they differ if the date was set, or the machine slept, between their starts.
 */
export function alignedClock({ time }: SharedLimiter): Clock {
  if (!time) misuse("clock", "given, as the shared limiter has an injected one", undefined);
  const behindMs =
    time.originMs === performance.timeOrigin ? 0 : time.aheadOfDateMs - aheadOfDateMs(systemClock);
  return Math.abs(behindMs) < 2 ? systemClock : { now: () => systemClock.now() + behindMs };
}
