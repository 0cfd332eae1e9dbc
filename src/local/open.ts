// Makes the ledger for a new limiter, or for one that another thread has shared.
import { Header, LONG_AGO, Operation, Outcome, Shard, Size, Slot } from "../../assembly/layout.js";
import { systemClock } from "../clock.js";
import { Machine, slotAddress } from "../engine/machine.js";
import { createMemory } from "../engine/memory.js";
import { FORMAT } from "../generated/format.js";
import { parseClients } from "../policy/clients.js";
import { parsePolicy } from "../policy/parse.js";
import {
  alignedClock,
  checkCanShare,
  checkShared,
  type SharedLimiter,
  takeSeat,
} from "../threads/sharing.js";
import type { AttachOptions, RateLimiterOptions } from "../types.js";
import { checkChoice, checkOptions, checkWhole, misuse } from "../validate.js";
import { COMMON_OPTIONS } from "../waiting/limiter.js";
import { Ledger } from "./ledger.js";
import { SharedLedger } from "./shared-ledger.js";

const MIB = 2 ** 20;
const OPTIONS = ["engine", "clients", "maxClients", "maxMemoryBytes", "whenFull", "shared"];

export function openLedger(options: RateLimiterOptions): Ledger {
  const policy = parsePolicy(options, "options", [...OPTIONS, ...COMMON_OPTIONS]);
  const { engine, clock = systemClock, policyFor, shared = false, whenFull = "refuse" } = options;
  const { maxClients = 4_000_000, maxMemoryBytes = (shared ? 256 : 1024) * MIB } = options;
  if (engine !== undefined) checkChoice("engine", engine, ["wasm", "ts"]);
  checkChoice("whenFull", whenFull, ["refuse", "evict"]);
  checkWhole("maxClients", maxClients, 1);
  checkWhole("maxMemoryBytes", maxMemoryBytes, shared ? MIB : MIB / 16, 1792 * MIB);
  const clients = parseClients(options.clients);
  if (checkChoice("shared", shared, [true, false])) checkCanShare();

  // The threads' slots come on top of the cap: they are address space, and barely touched.
  const heapStart = shared ? slotAddress(true, Size.Threads + 1) : Header.Shards + Shard.Bytes;
  const maxBytes = Math.min((shared ? heapStart : 0) + maxMemoryBytes, 1792 * MIB) & -4096;
  const memory = createMemory(engine, maxBytes, shared);
  const words = new Int32Array(memory.buffer);
  const floats = new Float64Array(memory.buffer);
  words[Header.Format >> 2] = FORMAT;
  for (let index = 0; index < 4; index++)
    words[(Header.Secrets >> 2) + index] = (Math.random() * 2 ** 32) | 1;
  words[Header.MaxClients >> 2] = Math.min(maxClients, 2 ** 31 - 1);
  words[Header.MaxBytes >> 2] = maxBytes;
  words[Header.EvictsLeastUsed >> 2] = +(whenFull === "evict");
  words[Header.AsksForPolicy >> 2] = +(policyFor !== undefined);
  words[Header.SharesTime >> 2] = +(clock !== systemClock);
  words[Header.HeapStart >> 2] = words[Header.Top >> 2] = heapStart;
  if (shared) floats[Header.Id >> 3] = Number(crypto.getRandomValues(new BigUint64Array(1))[0]);
  floats[Header.LatestUs >> 3] = floats[Header.MergedUntilUs >> 3] = LONG_AGO;

  let ledger: Ledger;
  if (shared) {
    const [machine, presence] = takeSeat(memory);
    ledger = new SharedLedger(machine, clock, policyFor, policy, presence);
  } else {
    ledger = new Ledger(new Machine(memory, false, 1), clock, policyFor, policy);
    ledger.machine.slotFloats[Slot.NowUs >> 3] = LONG_AGO;
  }
  const fits =
    ledger.setDefaultPolicy(policy) === Outcome.Allowed &&
    clients.every(([key, own]) => ledger.perform(key, Operation.Pin, 0, 0, own) === Outcome.Allowed);
  if (!fits) misuse("maxMemoryBytes", "enough for the policies given", maxMemoryBytes, RangeError);
  return ledger;
}

export function attachLedger(shared: SharedLimiter, options: AttachOptions): Ledger {
  const { clock, policyFor } = checkOptions("options", options, COMMON_OPTIONS);
  const memory = checkShared(shared);
  const words = new Int32Array(memory.buffer);
  if (words[Header.AsksForPolicy >> 2] !== +(policyFor !== undefined)) {
    misuse("policyFor", "given in every thread or in none", policyFor);
  }
  const ownClock = clock ?? alignedClock(shared);
  if (clock) words[Header.SharesTime >> 2] = 1;
  const [machine, presence] = takeSeat(memory);
  return new SharedLedger(machine, ownClock, policyFor, parsePolicy(JSON.parse(shared.policy)), presence);
}
