// Tells a dead thread from a slow one, without a time-out.
//
// A thread leaves a stock of `Atomics.waitAsync` waiters on a cell of its own. The runtime removes
// them when, and only when, the thread is destroyed. `Atomics.notify` returns how many it woke, so
// waking one that should be there either finds it (alive) or does not (dead). Each probe uses one up.
//
// A thread's status word holds a generation, which picks the cell, over 1 + the waiters in stock;
// 0 there marks a free slot. The stock rises after a waiter is added and falls before one is woken,
// so it never overstates, and a living thread is never found dead.
import { Header, Size, Slot } from "../../assembly/layout.js";
import { slotAddress } from "../engine/machine.js";

const enum Status {
  Stock = 0xff,
  Full = 65,
  Generation = 0x100,
  Generations = 0x7fff00,
}

export class Presence {
  private readonly index: number;

  constructor(
    private readonly words: Int32Array,
    readonly thread: number,
  ) {
    this.index = (Header.Presence >> 2) + thread;
  }

  /** A free slot or, failing that, one whose thread has died. */
  static join(words: Int32Array): Presence {
    for (const probes of [false, true]) {
      for (let thread = 1; thread <= Size.Threads; thread++) {
        const presence = new Presence(words, thread);
        const status = presence.status();
        const stock = status & Status.Stock;
        // Half the stock is kept for when that thread holds a lock.
        if (
          probes && stock > Status.Full / 2
            ? presence.takeIfDead(status)
            : stock === 0 && presence.take(status)
        ) {
          return presence;
        }
      }
    }
    throw new RangeError(`at most ${Size.Threads} threads can use one shared limiter at a time`);
  }

  status(): number {
    return Atomics.load(this.words, this.index);
  }

  /** How long a thread may stand still before the next probe. It grows, so the stock lasts for hours. */
  static patienceMs(status: number): number {
    return 2 ** (1 + (Status.Full - (status & Status.Stock)) / 3);
  }

  private cell(status: number): number {
    // Only the address matters, so the journal's will do.
    return ((slotAddress(true, this.thread) + Slot.Journal) >> 2) + (status >> 8);
  }

  private addWaiter(status: number): void {
    const cell = this.cell(status);
    while (!Atomics.waitAsync(this.words, cell, this.words[cell]).async);
  }

  private take(status: number): boolean {
    const next = ((status + Status.Generation) & Status.Generations) + 2;
    this.addWaiter(next);
    return Atomics.compareExchange(this.words, this.index, status, next) === status;
  }

  /** Probes the slot's thread. If it is dead, the slot becomes the caller's, with whatever was left in it. */
  takeIfDead(status: number): boolean {
    return (
      (status & Status.Stock) > 1 &&
      Atomics.compareExchange(this.words, this.index, status, status - 1) === status &&
      Atomics.notify(this.words, this.cell(status), 1) === 0 &&
      this.take(status - 1)
    );
  }

  /** Comes before taking any lock. */
  restock(): void {
    while ((this.words[this.index] & Status.Stock) < Status.Full) {
      this.addWaiter(this.status());
      Atomics.add(this.words, this.index, 1);
    }
  }

  leave(): void {
    const status = Atomics.and(this.words, this.index, Status.Generations);
    Atomics.notify(this.words, this.cell(status));
  }
}
