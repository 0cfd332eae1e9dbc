// Copies keys and policies into a thread's slot, in the forms that the core reads.
import { Kind, Limit, Policy, Shortcut, Size, Slot } from "../../assembly/layout.js";
import type { Machine } from "../engine/machine.js";
import { parseRepeated } from "../policy/clients.js";
import type { ParsedPolicy } from "../policy/parse.js";

/** By the kinds of a policy's limits. */
const SHORTCUTS: Record<string, Shortcut> = {
  [Kind.Bucket]: Shortcut.Bucket,
  [Kind.Window]: Shortcut.Window,
  [`${Kind.Bucket},${Kind.Window}`]: Shortcut.Bucket | Shortcut.Window,
};

function stageWideKey(words: Int32Array, key: string): number {
  for (let index = 0; index < key.length; index += 2) {
    words[(Slot.Key >> 2) + (index >> 1)] = key.charCodeAt(index) | (key.charCodeAt(index + 1) << 16);
  }
  return (key.length << 2) | 1;
}

/**
 * Returns the key's shape, as assembly/key.ts defines it. The last word holds the last three characters
 * even where it repeats some, so that keys of similar length take the same branches.
 */
export function stageKey(words: Int32Array, key: string): number {
  const { length } = key;
  let allBits = 0;
  let at: number = Slot.Key >> 2;
  words[(Slot.Key >> 2) + 1] = words[(Slot.Key >> 2) + 2] = words[Slot.Key >> 2] = 0;
  for (let index = 3; index < length; index += 4) {
    const a = key.charCodeAt(index - 3);
    const b = key.charCodeAt(index - 2);
    const c = key.charCodeAt(index - 1);
    const d = key.charCodeAt(index);
    allBits |= a | b | c | d;
    words[at++] = a | (b << 8) | (c << 16) | (d << 24);
  }
  const x = length > 2 ? key.charCodeAt(length - 3) : 0;
  const y = length > 1 ? key.charCodeAt(length - 2) : 0;
  const z = length > 0 ? key.charCodeAt(length - 1) : 0;
  if ((allBits | x | y | z) > 255) return stageWideKey(words, key);
  const tail = x | (y << 8) | (z << 16);
  if (length > Size.InlineKeyBytes) {
    words[at] = tail;
    return length << 1;
  }
  words[(Slot.Key >> 2) + 3] = tail | (length << 24);
  return 0;
}

export function stagePolicy({ memory, slot }: Machine, { scale, rules, json }: ParsedPolicy): void {
  const limitsEnd = Policy.Limits + rules.length * Limit.Bytes;
  const bytes = new Uint8Array(memory.buffer, slot + Slot.StagedPolicy, limitsEnd + ((json.length + 3) & ~3));
  const view = new DataView(bytes.fill(0).buffer, bytes.byteOffset);
  const shortcut = SHORTCUTS[rules.map(({ kind }) => kind).join()] ?? 0;
  let cellBytes: number = shortcut === Shortcut.Window ? Shortcut.WindowCell : 0;
  for (const [index, rule] of rules.entries()) {
    const limit = Policy.Limits + index * Limit.Bytes;
    view.setInt32(limit + Limit.Kind, rule.kind, true);
    view.setInt32(limit + Limit.Cell, cellBytes, true);
    for (const [field, value] of rule.numbers.entries()) {
      view.setFloat64(limit + Limit.Capacity + field * 8, value, true);
    }
    cellBytes += rule.cellBytes;
  }
  view.setFloat64(Policy.Scale, scale, true);
  view.setFloat64(Policy.MaxAmount, Math.min(...rules.map(({ numbers }) => numbers[0])), true);
  view.setInt32(Policy.LimitsEnd, limitsEnd, true);
  view.setInt32(Policy.CellBytes, cellBytes, true);
  view.setInt32(Policy.Shortcut, shortcut, true);
  view.setInt32(Policy.Bytes, bytes.length, true);
  bytes.set(new TextEncoder().encode(json.padEnd(bytes.length - limitsEnd)), limitsEnd);
}

/** The policy at `address`, which any thread may have put there. */
export function readPolicy({ memory, allWords }: Machine, address: number): ParsedPolicy {
  const start = address + allWords[(address + Policy.LimitsEnd) >> 2];
  const end = address + allWords[(address + Policy.Bytes) >> 2];
  // Copied, since a browser decodes no shared memory.
  return parseRepeated(JSON.parse(new TextDecoder().decode(new Uint8Array(memory.buffer).slice(start, end))));
}
