// The pure-TS twin of assembly/machine.ts. The build bundles the core over this file, inside a
// function of `host` and `memory`, so each limiter gets its own copy of the variables here.
import type { Host, ScriptMemory } from "./core.js";

declare const host: Host;
declare const memory: ScriptMemory;

export const SHARED: boolean = host.SHARED === 1;
export const THREAD: number = host.THREAD;
export const SLOT: number = host.SLOT;
export const retreat: Host["retreat"] = host.retreat;
export const multiply: (a: number, b: number) => number = Math.imul;
export const leadingZeros: (value: number) => number = Math.clz32;

let bytes = new Uint8Array(memory.buffer);
let words = new Int32Array(memory.buffer);
let floats = new Float64Array(memory.buffer);

export function extend(length: number): boolean {
  if (length <= bytes.length) return true;
  if (!host.extend(length)) return false;
  bytes = new Uint8Array(memory.buffer);
  words = new Int32Array(memory.buffer);
  floats = new Float64Array(memory.buffer);
  return true;
}

export function getI32(address: number): number {
  return words[address >> 2];
}

export function getF64(address: number): number {
  return floats[address >> 3];
}

export function putByte(address: number, value: number): void {
  bytes[address] = value;
}

export function putI32(address: number, value: number): void {
  words[address >> 2] = value;
}

export function putF64(address: number, value: number): void {
  floats[address >> 3] = value;
}

export function getAtomic(address: number): number {
  return Atomics.load(words, address >> 2);
}

export function putAtomic(address: number, value: number): void {
  Atomics.store(words, address >> 2, value);
}

export function addAtomic(address: number, value: number): void {
  Atomics.add(words, address >> 2, value);
}

export function swapIf(address: number, expected: number, replacement: number): boolean {
  return Atomics.compareExchange(words, address >> 2, expected, replacement) === expected;
}

export function copyBytes(to: number, from: number, length: number): void {
  bytes.copyWithin(to, from, from + length);
}

export function clearBytes(address: number, length: number): void {
  bytes.fill(0, address, address + length);
}

export function toI32(value: number): number {
  return value | 0;
}
