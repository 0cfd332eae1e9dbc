// A key as the four words that the core takes; assembly/key.ts describes them.
import { Operation, type Outcome, Size, Slot } from "../../assembly/layout.js";
import type { Machine } from "../engine/machine.js";

/** From here one call of the runtime's encoder is quicker than reading the characters. */
const ENCODED_LENGTH = 32;

let encoder: TextEncoder | undefined;

/** Four characters, or -1 if any is not ASCII. */
function wordAt(key: string, index: number): number {
  const a = key.charCodeAt(index);
  const b = key.charCodeAt(index + 1);
  const c = key.charCodeAt(index + 2);
  const d = key.charCodeAt(index + 3);
  return a | (b << 8) | (c << 16) | (d << 24) | ((127 - (a | b | c | d)) >> 31);
}

/** The last three characters, even where a word has them too, so that similar lengths take the same branches. */
function tailOf(key: string, length: number): number {
  const a = length > 2 ? key.charCodeAt(length - 3) : 0;
  const b = length > 1 ? key.charCodeAt(length - 2) : 0;
  const c = length > 0 ? key.charCodeAt(length - 1) : 0;
  return a | (b << 8) | (c << 16) | ((127 - (a | b | c)) >> 31);
}

function stageAscii({ slotWords, keyBytes, shared }: Machine, key: string): boolean {
  const { length } = key;
  const last = (Slot.Key + length) >> 2;
  // Browsers encode nothing into shared memory.
  if (length >= ENCODED_LENGTH && !shared) {
    slotWords[last] = 0;
    encoder ??= new TextEncoder();
    return encoder.encodeInto(key, keyBytes).written === length;
  }
  for (let at = Slot.Key >> 2; at < last; at++) {
    const word = wordAt(key, (at << 2) - Slot.Key);
    if (word < 0) return false;
    slotWords[at] = word;
  }
  slotWords[last] = tailOf(key, length);
  return slotWords[last] >= 0;
}

/** Copies a key that is not inline to `Slot.Key`, and returns its shape. */
function stageText(machine: Machine, key: string): number {
  const { length } = key;
  if (key.charCodeAt(0) < 128 && stageAscii(machine, key)) return length << 1;
  const { slotWords } = machine;
  for (let index = 0; index < length; index += 2) {
    const next = index + 1 < length ? key.charCodeAt(index + 1) : 0;
    slotWords[(Slot.Key >> 2) + (index >> 1)] = key.charCodeAt(index) | (next << 16);
  }
  return (length << 2) | 1;
}

/** Puts the key's four words at `at`, and tells whether it is inline. */
export function stageInline(words: Int32Array, at: number, key: string): boolean {
  const { length } = key;
  if (length > Size.InlineKeyBytes) return false;
  for (let word = 0; word < 3; word++) words[at + word] = length >> 2 > word ? wordAt(key, word << 2) : 0;
  words[at + 3] = tailOf(key, length) | (length << 24);
  return (words[at] | words[at + 1] | words[at + 2] | words[at + 3]) >= 0;
}

interface Caller {
  readonly machine: Machine;
  readClock(): void;
}

/** Makes a `Request`. For `Operation.Allow` it reads the clock as well. */
export function callWithKey(caller: Caller, key: string, cost: number, request: number): Outcome {
  const { length } = key;
  if (length <= Size.InlineKeyBytes) {
    const a = length > 3 ? wordAt(key, 0) : 0;
    const b = length > 7 ? wordAt(key, 4) : 0;
    const c = length > 11 ? wordAt(key, 8) : 0;
    const d = tailOf(key, length) | (length << 24);
    if ((a | b | c | d) >= 0) {
      // Only now, since a reading waits for the last call's cache misses and reading the key need not.
      if (request === Operation.Allow) caller.readClock();
      return caller.machine.core.onKey(a, b, c, d, cost, request);
    }
  }
  if (request === Operation.Allow) caller.readClock();
  return caller.machine.core.onKey(0, stageText(caller.machine, key), 0, -1, cost, request);
}
