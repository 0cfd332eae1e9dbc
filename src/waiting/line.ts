import type { Alarm } from "./alarms.js";
import { Heap, type Ranked } from "./heap.js";
import type { Queue } from "./queue.js";
import type { Waiter } from "./waiter.js";

/** One key's share of a charge and, while that waits, its place in the key's line. */
export class Part<Host> {
  waiter: Waiter<Host> | undefined = undefined;
  /** Lower goes first. */
  rank = 0;
  lane: Lane<Host> | undefined = undefined;
  previous: Part<Host> | undefined = undefined;
  next: Part<Host> | undefined = undefined;

  constructor(
    readonly queue: Queue<Host>,
    readonly key: string,
    public cost: number,
  ) {}
}

/** The parts of one priority, in order of arrival. */
interface Lane<Host> extends Ranked {
  readonly line: Line<Host>;
  first: Part<Host> | undefined;
  last: Part<Host> | undefined;
}

/** Everyone who waits on one key. As an alarm, the time to try its leader again. */
export class Line<Host> implements Alarm {
  rank = Infinity;
  order = 0;
  index = -1;
  size = 0;
  totalCost = 0;
  /** The largest cost that is known to fit the policy. */
  fittingCost = 0;
  /** No one in the line has a higher rank than this. */
  lastRank = -Infinity;
  /** While a remote decision is under way. */
  busy = false;
  private readonly lanes = new Heap<Lane<Host>>();
  /** Made when there is a second priority. */
  private lanesByRank: Map<number, Lane<Host>> | undefined = undefined;

  constructor(
    readonly queue: Queue<Host>,
    readonly key: string,
    /** Until someone has to wait, the line only lets its callers' code finish, and priority plays no part. */
    public untried: boolean,
  ) {}

  /** Someone has to wait, so those still here are put in order of priority. */
  startWaiting(): void {
    if (!this.untried) return;
    this.untried = false;
    const leader = this.leader();
    const parts: Part<Host>[] = [];
    for (let part = leader; part; part = part.next) if (part.rank !== 0) parts.push(part);
    for (const part of parts) {
      this.remove(part);
      this.add(part);
    }
    if (this.leader() !== leader) this.ring();
  }

  leader(): Part<Host> | undefined {
    return this.lanes.items[0]?.first;
  }

  add(part: Part<Host>): void {
    const rank = this.untried ? 0 : part.rank;
    let lane: Lane<Host> | undefined = this.lanes.items[0];
    if (lane && lane.rank !== rank) {
      this.lanesByRank ??= new Map([[lane.rank, lane]]);
      lane = this.lanesByRank.get(rank);
    }
    if (!lane) {
      lane = { rank, order: 0, index: -1, line: this, first: part, last: undefined };
      this.lanes.add(lane);
      this.lanesByRank?.set(rank, lane);
    }
    if (lane.last) lane.last.next = part;
    part.previous = lane.last;
    part.lane = lane;
    lane.last = part;
    this.size++;
    this.totalCost += part.cost;
    this.lastRank = Math.max(this.lastRank, part.rank);
  }

  remove(part: Part<Host>): void {
    const { previous, next } = part;
    const lane = part.lane as Lane<Host>;
    if (previous) previous.next = next;
    else lane.first = next;
    if (next) next.previous = previous;
    else lane.last = previous;
    part.lane = part.previous = part.next = undefined;
    if (!lane.first) {
      this.lanes.remove(lane);
      this.lanesByRank?.delete(lane.rank);
    }
    this.size--;
    // A large cost can swallow small ones in the sum, and 0 would mean that no one waits.
    this.totalCost = Math.max(this.totalCost - part.cost, this.leader()?.cost ?? 0);
  }

  ring(): void {
    this.queue.agenda.add(this);
  }

  run(): void {
    this.leader()?.waiter?.tryRelease(this);
  }
}
