// Policies live in the shard of the clients that use them, counted by reference. A replaced default
// points at its successor, and clients follow that chain when next touched.
import { ceilLog2, larger, nowUs } from "./arithmetic";
import { allocate, release } from "./heap";
import { addI32, setF64, setI32 } from "./journal";
import { hashText, sameWords } from "./key";
import { Policy, Shard, Slot } from "./layout";
import { lockIfShared } from "./lock";
import { copyBytes, getF64, getI32, putF64, putI32, SLOT } from "./machine";
import { newId } from "./record";

function policyOrder(policy: i32): i32 {
  return ceilLog2(getI32(policy + Policy.Bytes) | 511);
}

function cacheEntry(shard: i32, policy: i32): i32 {
  return shard + Shard.PolicyCache + ((getI32(policy + Policy.Hash) & 127) << 2);
}

function copyStaged(shard: i32, forNewClient: bool): i32 {
  const staged: i32 = SLOT + Slot.StagedPolicy;
  const policy: i32 = allocate(shard, policyOrder(staged), forNewClient);
  if (policy) {
    copyBytes(policy, staged, getI32(staged + Policy.Bytes));
    putF64(policy + Policy.Id, newId());
  }
  return policy;
}

/** A counted reference to `policy`, which is copied into the shard if staged. 0 at the memory cap. */
export function retainPolicy(shard: i32, policy: i32, forNewClient: bool): i32 {
  lockIfShared(shard + Shard.Lock);
  const staged: i32 = SLOT + Slot.StagedPolicy;
  if (policy === staged) {
    // Clients with equal policies share one copy.
    const bytes: i32 = getI32(staged + Policy.Bytes) - Policy.Limits;
    putI32(staged + Policy.Hash, hashText(staged + Policy.Limits, bytes << 1));
    policy = getI32(cacheEntry(shard, staged));
    if (
      !policy ||
      getI32(policy + Policy.Bytes) !== getI32(staged + Policy.Bytes) ||
      !sameWords(policy + Policy.Limits, staged + Policy.Limits, bytes)
    ) {
      policy = copyStaged(shard, forNewClient);
      if (!policy) return 0;
      setI32(cacheEntry(shard, staged), policy);
    }
  }
  addI32(policy + Policy.References, 1);
  return policy;
}

export function releasePolicy(shard: i32, policy: i32): void {
  lockIfShared(shard + Shard.Lock);
  addI32(policy + Policy.References, -1);
  if (getI32(policy + Policy.References)) return;
  if (getI32(cacheEntry(shard, policy)) === policy) setI32(cacheEntry(shard, policy), 0);
  // Whoever leaves a replaced policy holds its successor first, so this goes no further.
  const successor: i32 = getI32(policy + Policy.Successor);
  if (successor) addI32(successor + Policy.References, -1);
  release(shard, policy, policyOrder(policy));
}

/** Makes the staged policy the shard's default. False at the memory cap. */
export function replaceDefault(shard: i32): bool {
  const policy: i32 = copyStaged(shard, false);
  if (!policy) return false;
  const old: i32 = getI32(shard + Shard.Policy);
  putI32(policy + Policy.References, old ? 2 : 1);
  setI32(shard + Shard.Policy, policy);
  if (old) {
    setF64(shard + Shard.FloorUs, larger(getF64(shard + Shard.FloorUs), nowUs()));
    setF64(old + Policy.ReplacedUs, getF64(shard + Shard.FloorUs));
    setI32(old + Policy.Successor, policy);
    setI32(old + Policy.Shortcut, 0);
    releasePolicy(shard, old);
  }
  return true;
}
