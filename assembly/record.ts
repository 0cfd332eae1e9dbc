// Reading and reshaping one client's record.
import { ceilLog2, nowUs } from "./arithmetic";
import { allocate, release } from "./heap";
import { setF64, setI32 } from "./journal";
import { shardOf } from "./key";
import { Client, Extra, ExtraFlag, LONG_AGO, Meta, Policy, Slot } from "./layout";
import { clearBytes, copyBytes, getF64, getI32, putF64, putI32, SLOT, THREAD } from "./machine";

/** Policies are aligned to 512 bytes and lie below 2 GiB, so 22 bits hold the address. @inline */
export function policyOf(record: i32): i32 {
  return (getI32(record + Client.Meta) >>> 10) << 9;
}

export function setPolicyOf(record: i32, policy: i32): void {
  setI32(record + Client.Meta, (getI32(record + Client.Meta) & Meta.Flags) | (policy << 1));
}

export function setFlag(record: i32, flag: i32): void {
  setI32(record + Client.Meta, getI32(record + Client.Meta) | flag);
}

/** @inline */
export function limitsEnd(policy: i32): i32 {
  return policy + getI32(policy + Policy.LimitsEnd);
}

/** 0 where the record has none. @inline */
export function extraOf(record: i32): i32 {
  return getI32(record + Client.Meta) & Meta.Extended ? getI32(record + Client.Cells) : 0;
}

/** @inline */
export function cellsOf(record: i32): i32 {
  const extra: i32 = extraOf(record);
  return extra ? extra + Extra.Cells : record + Client.Cells;
}

/** @inline */
export function hasExtraFlag(record: i32, flag: i32): bool {
  const extra: i32 = extraOf(record);
  return extra !== 0 && (getI32(extra + Extra.Flags) & flag) !== 0;
}

export function setExtraFlag(record: i32, flag: i32, on: bool): void {
  const flags: i32 = extraOf(record) + Extra.Flags;
  setI32(flags, on ? getI32(flags) | flag : getI32(flags) & ~flag);
}

/** Unique among all threads for the life of the memory. */
export function newId(): f64 {
  const count: f64 = getF64(SLOT + Slot.LastId) + 1;
  putF64(SLOT + Slot.LastId, count);
  return count * 128 + THREAD;
}

export function releaseExtra(shard: i32, extra: i32): void {
  release(shard, extra, getI32(extra + Extra.Flags) & ExtraFlag.Order);
}

export function allocateExtra(shard: i32, cellBytes: i32, forNewClient: bool): i32 {
  const order: i32 = ceilLog2(Extra.Cells + cellBytes);
  const extra: i32 = allocate(shard, order, forNewClient);
  if (!extra) return 0;
  clearBytes(extra, 1 << order);
  putF64(extra + Extra.PausedUntilUs, LONG_AGO);
  putF64(extra + Extra.SeenUs, LONG_AGO);
  putF64(extra + Extra.Generation, newId());
  putI32(extra + Extra.Flags, order);
  return extra;
}

export function attachExtra(record: i32, extra: i32): void {
  setI32(record + Client.Cells, extra);
  setFlag(record, Meta.Extended);
}

/** Gives the record an `Extra` with room for `cellBytes`, keeping its state. False at the memory cap. */
export function ensureExtra(record: i32, cellBytes: i32): bool {
  const old: i32 = extraOf(record);
  const oldOrder: i32 = old ? getI32(old + Extra.Flags) & ExtraFlag.Order : 0;
  if (Extra.Cells + cellBytes <= 1 << oldOrder) return true;
  const shard: i32 = shardOf(record);
  const extra: i32 = allocateExtra(shard, cellBytes, false);
  if (!extra) return false;
  if (old) {
    const flags: i32 = getI32(old + Extra.Flags) - oldOrder + getI32(extra + Extra.Flags);
    copyBytes(extra, old, 1 << oldOrder);
    putI32(extra + Extra.Flags, flags);
    releaseExtra(shard, old);
  } else {
    putF64(extra + Extra.SeenUs, getF64(record + Client.TimeUs));
    copyBytes(extra + Extra.Cells, record + Client.Cells, Client.CellBytes);
  }
  attachExtra(record, extra);
  return true;
}

/** The latest clock reading that any thread has acted on for this client. @inline */
export function seenUs(record: i32): f64 {
  const extra: i32 = extraOf(record);
  return getF64(extra ? extra + Extra.SeenUs : record + Client.TimeUs);
}

/** Marks a change that older receipts must not undo. @inline */
export function noteChange(extra: i32): void {
  setF64(extra + Extra.SeenUs, nowUs());
  setI32(extra + Extra.Serial, (getI32(extra + Extra.Serial) + 1) | 0);
}
