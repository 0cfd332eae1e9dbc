// Policies to and from the form that the core reads.
import { Kind, Limit, Policy, Shortcut, Slot } from "../../assembly/layout.js";
import type { Machine } from "../engine/machine.js";
import { parseRepeated } from "../policy/clients.js";
import type { ParsedPolicy } from "../policy/parse.js";

/** By the kinds of a policy's limits. */
const SHORTCUTS: Record<string, Shortcut> = {
  [Kind.Bucket]: Shortcut.Bucket,
  [Kind.Window]: Shortcut.Window,
  [`${Kind.Bucket},${Kind.Window}`]: Shortcut.Bucket | Shortcut.Window,
};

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
