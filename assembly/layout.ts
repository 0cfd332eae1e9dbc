// The map of linear memory: the Slot of an unshared limiter, Header, the shards, in shared memory one
// Slot a thread, then the heap.
// Offsets are in bytes. Times are whole microseconds and amounts whole 1/scale units, both held in f64.

/** Times and amounts stay below this, which leaves sums of them exact. */
export const MAX_EXACT: f64 = 8e15;
export const TWO_TO_53: f64 = 9007199254740992;
export const LONG_AGO: f64 = -Infinity;
/** The most entries that a refund or a cancel will walk. */
export const LONGEST_WALK: i32 = 256;

export const enum Header {
  Format = 18432,
  MaxClients = 18440,
  MaxBytes = 18444,
  EvictsLeastUsed = 18448,
  AsksForPolicy = 18452,
  /** Whether threads publish their readings. A monotonic clock has no need. */
  SharesTime = 18456,
  HeapStart = 18460,
  /** Changes when a record that a handle points at is removed. */
  HandleEpoch = 18464,
  LatestUs = 18472,
  /** Random, to know the same memory when it is posted again. */
  Id = 18488,
  /** Until then, some log holds entries that were merged for want of memory. */
  MergedUntilUs = 18480,
  /** Four random odd numbers, for hashing. */
  Secrets = 18496,
  TopLock = 18560,
  Top = 18564,
  /** One word a thread, kept by src/threads/presence.ts. */
  Presence = 18688,
  Shards = 19456,
}

/** A part of the client table with its own allocator and lock. An unshared limiter has one. */
export const enum Shard {
  Lock = 0,
  Clients = 4,
  FreeRecord = 8,
  FirstSlab = 12,
  SweepCursor = 16,
  Records = 20,
  /** New records start no earlier, since an evicted client was idle only from then on. */
  FloorUs = 24,
  ChainRoom = 32,
  /** Records in all slabs, free or not. */
  Places = 36,
  /** The hash of one evicted key, and when to pick another. If that key returns, eviction is too eager. */
  Watched = 40,
  WatchedUntilUs = 48,
  PatientUntilUs = 56,
  // Read without the lock, so kept off its cache line.
  Policy = 128,
  Chains = 132,
  Segments = 136,
  FreeBlocks = 384,
  PolicyCache = 512,
  Bytes = 1024,
  CountWhenShared = 16,
}

/** One thread's arguments, results and scratch space. */
export const enum Slot {
  ReadingMs = 0,
  /** These four lie where a `Finding` says. */
  NowUs = 8,
  GrantUs = 16,
  WholeUs = 24,
  Remaining = 32,
  Cost = 40,
  Argument = 48,
  Amount = 56,
  Remainder = 64,
  LastId = 72,
  Evictions = 80,
  /** One count an `Outcome`, up to `Unavailable`. */
  Tallies = 88,
  /** The address of the limit that refused, or has the least left. */
  Blamed = 152,
  Policy = 156,
  Record = 160,
  JournalBytes = 164,
  HeldBytes = 168,
  FreedBytes = 172,
  /** A `Used`, `WholeUs` pair for each limit. */
  Usage = 176,
  Receipt = 304,
  PolicyId = 568,
  Key = 576,
  NewCells = 8832,
  Held = 9024,
  Freed = 9536,
  /** A record and its `Extra`, standing in for a key that has none. */
  Blank = 10240,
  BlankExtra = 10288,
  StagedPolicy = 10752,
  BatchRecords = 14336,
  BatchCosts = 15360,
  BatchResults = 17408,
  /** A shared limiter has the first of these, an unshared one the second. */
  Journal = 17664,
  Deferred = 17664,
  BytesShared = 163840,
}

/** Where the numbers of a decision are, among a slot's floats and in an answer from Redis. */
export const enum Finding {
  NowUs = 1,
  GrantUs = 2,
  WholeUs = 3,
  Remaining = 4,
}

export const enum Size {
  KeyUnits = 4096,
  InlineKeyBytes = 15,
  Batch = 256,
  Limits = 8,
  Threads = 127,
  Charges = 32,
}

/** What `cancel` needs to know of a reservation. All f64. */
export const enum Receipt {
  Generation = 0,
  Serial = 8,
  GrantUs = 16,
  Amount = 24,
  PreviousUs = 32,
  /** `Returned` bits. */
  Returned = 40,
  SavedCount = 48,
  /** The buckets' cells before the charge. */
  Saved = 56,
}

export const enum Returned {
  Windows = 1,
  Buckets = 2,
}

/** A client. Records never move and their memory is never put to other use, so a stale pointer is safe. */
export const enum Client {
  /** Up to 15 ASCII characters and their count, or a `LongKey`. */
  Key = 0,
  Next = 16,
  Meta = 20,
  /** The latest grant time. Bucket debts and inline window amounts date from it. */
  TimeUs = 24,
  /** The limits' state or, with `Meta.Extended`, the address of an `Extra`. */
  Cells = 32,
  CellBytes = 16,
  Bytes = 48,
}

export const enum LongKey {
  Hash = 0,
  Shape = 4,
  Block = 8,
  /** -1, which no inline key ends in. */
  Tag = 12,
  /** In the block, characters start past the word that the allocator inspects. */
  Text = 8,
}

/** A lock, flags, and above them the policy's address. Free records have no policy. */
export const enum Meta {
  Lock = 127,
  Extended = 128,
  Handled = 256,
  Merged = 512,
  Flags = 1023,
}

/** The state that most clients do without. */
export const enum Extra {
  PausedUntilUs = 0,
  /** The clock at the latest charge; `Client.TimeUs` is ahead of it while a reservation is pending. */
  SeenUs = 8,
  /** Renewed when the state is rebuilt, which voids older receipts. */
  Generation = 16,
  /** Counts changes, so a receipt can tell that it is still the latest. */
  Serial = 24,
  Flags = 28,
  Cells = 32,
}

export const enum ExtraFlag {
  Order = 31,
  /** Has a policy of its own, so eviction empties the record and leaves it in the table. */
  Pinned = 32,
  /** Not counted as a client: the blank, or an emptied pinned record. */
  Vacant = 64,
}

export const enum Policy {
  Scale = 0,
  /** The smallest capacity: a larger amount can never fit. */
  MaxAmount = 8,
  LimitsEnd = 16,
  CellBytes = 20,
  Bytes = 24,
  Hash = 28,
  Id = 32,
  ReplacedUs = 40,
  Successor = 48,
  References = 52,
  /** `Shortcut` bits; 0 if the policy has none, or has been replaced. */
  Shortcut = 56,
  /** The limits, then the options as JSON so that any thread can describe them. */
  Limits = 64,
}

export const enum Shortcut {
  Window = 1,
  /** Doubles as the window's distance from the first limit. */
  Bucket = 64,
  /** Where the window's cell is, with or without a bucket before it. */
  WindowCell = 8,
}

export const enum Limit {
  Kind = 0,
  Cell = 4,
  Capacity = 8,
  Bytes = 64,
}

export const enum Kind {
  /** A bucket whose debt fits one number. */
  Bucket = 0,
  /** A bucket that also keeps a remainder and its warmth. */
  WideBucket = 1,
  Window = 2,
  /** A window that its first message opens. */
  OpenedWindow = 3,
}

/** Debt is in ticks, and falls by Refill / Divisor ticks a microsecond. */
export const enum Bucket {
  TicksPerAmount = 16,
  Refill = 24,
  Divisor = 32,
  MarginTicks = 40,
  WarmUpUs = 48,
  /** The share of the rate that a cold client lacks, in millionths. */
  Slowdown = 56,
}

export const enum BucketCell {
  Debt = 0,
  Carry = 8,
  WarmthUs = 16,
  WideBytes = 24,
}

/** A charge at t expires at floor((t + Lead) / Step) × Step + Lag, or t + Lag where Step is 0. */
export const enum Window {
  LeadUs = 16,
  StepUs = 24,
  LagUs = 32,
  SpanUs = 40,
  ShortestLifeUs = 48,
}

export const enum Outcome {
  Allowed = 0,
  Rate = 1,
  Window = 2,
  Cost = 3,
  Queued = 4,
  Paused = 5,
  Capacity = 6,
  Unavailable = 7,
  /** The key is unknown, and `policyFor` has yet to be asked. */
  NeedsPolicy = 8,
  /** Nothing was decided: the handle is stale, a lock was taken, or the shortcut does not apply. */
  Undecided = 9,
}

/** The policy for a key that turns out to be new. */
export const enum Choice {
  NotAsked = 0,
  Default = 16,
  Staged = 32,
}

/** The bits of what the wrapper asks. */
export const enum Request {
  Operation = 15,
  Choice = 48,
  /** Fills in the slot's results too. */
  Describes = 64,
}

export const enum Operation {
  Peek = 0,
  Consume = 1,
  /** Peeks and, on a pass, locks the client and readies it for `Charge`. */
  Hold = 2,
  /** Argument: how many are wanted. Leaves the number granted there. */
  Take = 3,
  /** Argument: the longest delay, in µs. */
  Reserve = 4,
  /** This and those after it go ahead whatever the limits say. */
  Charge = 5,
  /** Argument: when the charge was made, or `LONG_AGO`. */
  Refund = 6,
  /** Argument: until when. */
  Pause = 7,
  /** Cost: the reported use. Argument: the limit's offset in the policy. */
  Adopt = 8,
  Cancel = 9,
  /** Like `Peek`, for a call that comes last. Argument: the cost of those before it. */
  Forecast = 10,
  Reset = 11,
  /** Gives the client the staged policy for good. */
  Pin = 12,
  /** Gives it back the chosen one. */
  Unpin = 13,
  /** A whole `allow`: takes the reading, does upkeep, decides, counts and commits. */
  Allow = 14,
  /** The same for a batch, whose `tick` has taken the reading and done the upkeep. */
  AllowAgain = 15,
}

/** The argument of `Operation.Charge`. */
export const enum Charging {
  /** Follows a `Hold`, and keeps to the policy that it saw: catching up would commit the charges so far. */
  Held = 1,
}

/** Numbered apart from `Outcome`, since a cancel can end in either. */
export const enum Cancellation {
  Expired = 10,
  /** Later grants stand in the way of a whole undo. */
  Buried = 11,
  Undone = 12,
}
