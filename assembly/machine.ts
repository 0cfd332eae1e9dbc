// The only file that differs between the engines: src/engine/script-machine.ts is its twin.

/** Whether other threads use this memory. */
export declare const SHARED: bool;
/** This thread's mark in a lock word, from 1. */
export declare const THREAD: i32;
/** The address of this thread's `Slot`. */
export declare const SLOT: i32;
/** Makes the memory at least this long. */
export declare function extend(bytes: i32): bool;
/** Gives up the transaction by throwing; the wrapper rolls back, waits for the lock and retries. */
export declare function retreat(lockWord: i32): void;

/** @inline */
export function getI32(address: i32): i32 {
  return load<i32>(address);
}

/** @inline */
export function getF64(address: i32): f64 {
  return load<f64>(address);
}

/** @inline */
export function putByte(address: i32, value: i32): void {
  store<u8>(address, value);
}

/** @inline */
export function putI32(address: i32, value: i32): void {
  store<i32>(address, value);
}

/** @inline */
export function putF64(address: i32, value: f64): void {
  store<f64>(address, value);
}

/** @inline */
export function getAtomic(address: i32): i32 {
  return atomic.load<i32>(address);
}

/** @inline */
export function putAtomic(address: i32, value: i32): void {
  atomic.store<i32>(address, value);
}

/** @inline */
export function addAtomic(address: i32, value: i32): void {
  atomic.add<i32>(address, value);
}

/** @inline */
export function swapIf(address: i32, expected: i32, replacement: i32): bool {
  return atomic.cmpxchg<i32>(address, expected, replacement) === expected;
}

/** @inline */
export function copyBytes(to: i32, from: i32, bytes: i32): void {
  memory.copy(to, from, bytes);
}

/** @inline */
export function clearBytes(address: i32, bytes: i32): void {
  memory.fill(address, 0, bytes);
}

/** @inline */
export function multiply(a: i32, b: i32): i32 {
  return a * b;
}

/** @inline */
export function leadingZeros(value: i32): i32 {
  return clz<i32>(value);
}

/** @inline */
export function toI32(value: f64): i32 {
  return i32(value);
}
