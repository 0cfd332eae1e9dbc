// Validates a policy and turns it into the whole numbers that the core works with.
import { BucketCell, Kind, Size } from "../../assembly/layout.js";
import type { Limit, LimitOptions, Policy } from "../types.js";
import { checkChoice, checkEither, checkNumber, checkOptions, misuse, TimeMs, toUs } from "../validate.js";
import { simplestFraction } from "./fraction.js";

const MAX_AMOUNT = 1e15;
const MAX_SPAN_MS = 3660 * 86_400_000;
const BUCKET_OPTIONS = ["rate", "burst", "warmUpMs", "warmUpFraction"] as const;
const WINDOW_OPTIONS = ["limit", "windowMs", "windowSeconds", "resolutionMs", "align", "offsetMs"] as const;
const LIMIT_OPTIONS = ["name", ...BUCKET_OPTIONS, ...WINDOW_OPTIONS] as const;
export const POLICY_OPTIONS: readonly string[] = [...LIMIT_OPTIONS, "limits", "marginMs"];

/** One limit, for the core. */
export interface Rule {
  kind: Kind;
  /** Its capacity, then the fields of `Bucket` or `Window` in assembly/layout.ts. */
  numbers: number[];
  cellBytes: number;
}

export interface ParsedPolicy {
  /** Amounts a unit. */
  scale: number;
  limits: readonly Limit[];
  rules: Rule[];
  /** ASCII, and parses to this policy again. */
  json: string;
}

/** A limit whose rule awaits the scale, which depends on all of them. */
interface Draft extends Omit<Limit, "name"> {
  name: string | undefined;
  toRule(capacity: number, scale: number): Rule;
}

function draftBucket(path: string, options: LimitOptions, marginUs: number): Draft {
  const { warmUpMs = 0, warmUpFraction = 1 / 3 } = options;
  const rate = checkNumber(`${path}rate`, options.rate, 0, 1e9);
  const burst = checkNumber(`${path}burst`, options.burst, 0, MAX_AMOUNT);
  const warmUpUs = toUs(checkNumber(`${path}warmUpMs`, warmUpMs, 0, MAX_SPAN_MS));
  const slowdown = Math.round(1e6 - checkNumber(`${path}warmUpFraction`, warmUpFraction, 0, 1) * 1e6);
  if (options.warmUpFraction !== undefined) checkNumber(`${path}warmUpMs`, options.warmUpMs, 0, MAX_SPAN_MS);
  return {
    name: options.name,
    kind: "bucket",
    capacity: burst,
    windowMs: rate > 0 ? toUs((burst / rate) * 1000) / 1000 : Infinity,
    toRule(capacity, scale) {
      const [refill, divisor] = simplestFraction(rate, 1e6 / scale);
      const margin = Number((BigInt(marginUs) * BigInt(refill) + BigInt(divisor - 1)) / BigInt(divisor));
      if (margin > MAX_AMOUNT) misuse("marginMs", "shorter at this rate", marginUs / 1000, RangeError);
      return warmUpUs > 0 || (capacity + margin) * divisor > MAX_AMOUNT
        ? {
            kind: Kind.WideBucket,
            numbers: [capacity, 1, refill, divisor, margin, warmUpUs, slowdown],
            cellBytes: BucketCell.WideBytes,
          }
        : {
            kind: Kind.Bucket,
            numbers: [capacity, divisor, refill, 1, margin * divisor, 0, 0],
            cellBytes: 8,
          };
    },
  };
}

function draftWindow(path: string, options: LimitOptions, marginUs: number, bucket?: Draft): Draft {
  const { name, align, resolutionMs, offsetMs = 0 } = options;
  const spanUs = toUs(
    checkEither(options, "windowMs", "windowSeconds")
      ? checkNumber(`${path}windowMs`, options.windowMs, 0.001, MAX_SPAN_MS)
      : checkNumber(`${path}windowSeconds`, options.windowSeconds, 1e-6, MAX_SPAN_MS / 1000) * 1000,
  );
  const { limit = bucket && Math.max(bucket.capacity, ((options.rate as number) * spanUs) / 1e6) } = options;
  if (align !== undefined) checkChoice(`${path}align`, align, ["clock", "first"]);
  if (options.offsetMs !== undefined) checkChoice(`with offsetMs, ${path}align`, align, ["clock"]);

  const lifeUs = spanUs + marginUs;
  let timing = [0, 0, lifeUs, spanUs, lifeUs];
  if (resolutionMs !== undefined) {
    if (align !== undefined) misuse(`${path}align`, "left out with resolutionMs", align);
    const stepUs = toUs(checkNumber(`${path}resolutionMs`, resolutionMs, 0.001, spanUs / 1000));
    timing = [lifeUs + stepUs - 1, stepUs, 0, spanUs, lifeUs];
  } else if (align === "clock") {
    const offsetUs = toUs(checkNumber(`${path}offsetMs`, offsetMs, -TimeMs.Max, TimeMs.Max)) % spanUs;
    // A message within the margin of a boundary may land on either side, so it counts on both.
    timing = [offsetUs + marginUs, spanUs, lifeUs - offsetUs, spanUs, 2 * marginUs + 1];
  }
  // Under jitter nobody can tell which message opens the receiver's window; only sliding is safe then.
  const opened = align === "first" && marginUs === 0;
  if (opened) timing[4] = 1;
  return {
    name: bucket && name !== undefined ? `${name}-window` : name,
    kind: "window",
    capacity: checkNumber(`${path}limit`, limit, 0, MAX_AMOUNT),
    windowMs: spanUs / 1000,
    toRule: (capacity) => ({
      kind: opened ? Kind.OpenedWindow : Kind.Window,
      numbers: [capacity, ...timing, 0],
      cellBytes: 8,
    }),
  };
}

function draftLimits(path: string, options: LimitOptions, marginUs: number): Draft[] {
  const { name } = options;
  if (name !== undefined && (typeof name !== "string" || !/^[\w.-]{1,64}$/.test(name))) {
    misuse(`${path}name`, "1 to 64 letters, digits, _ . or -", name);
  }
  const given = (option: keyof LimitOptions): boolean => options[option] !== undefined;
  const drafts = BUCKET_OPTIONS.some(given) ? [draftBucket(path, options, marginUs)] : [];
  if (WINDOW_OPTIONS.some(given)) drafts.push(draftWindow(path, options, marginUs, drafts[0]));
  if (drafts.length === 0)
    throw new TypeError(`give ${path}rate and burst, or limit and windowMs, or limits`);
  return drafts;
}

function nameLimits(drafts: Draft[]): readonly Limit[] {
  // Header fields compare names without regard to case.
  const taken = new Set<string>();
  for (const { name } of drafts) {
    if (name === undefined) continue;
    if (taken.has(name.toLowerCase())) misuse("name", "unique in its policy", name, RangeError);
    taken.add(name.toLowerCase());
  }
  const limits = drafts.map(({ name, kind, capacity, windowMs }) => {
    if (name === undefined) {
      const stem = kind === "bucket" ? "rate" : "window";
      name = stem;
      for (let number = 2; taken.has(name); number++) name = stem + number;
      taken.add(name);
    }
    return Object.freeze({ name, kind, capacity, windowMs });
  });
  return Object.freeze(limits);
}

/** Rounds down, so a limit is never raised, but reads 0.29 × 100 as 29. */
function toCapacity(units: number, scale: number): number {
  const scaled = units * scale;
  const nearest = Math.round(scaled);
  return nearest - scaled > scaled * 1e-15 ? nearest - 1 : nearest;
}

/** `otherOptions` names what else may stand beside the policy, for the caller to check. */
export function parsePolicy(
  policy: Policy,
  label = "policy",
  otherOptions: readonly string[] = [],
): ParsedPolicy {
  const { limits: list, marginMs = 0 } = checkOptions(label, policy, [...POLICY_OPTIONS, ...otherOptions]);
  // Among many clients' policies, an error must say which.
  const path = label.endsWith("]") ? `${label}.` : "";
  const marginUs = toUs(checkNumber(`${path}marginMs`, marginMs, 0, MAX_SPAN_MS));
  let drafts: Draft[];
  if (list === undefined) {
    drafts = draftLimits(path, policy, marginUs);
  } else {
    if (!Array.isArray(list)) misuse("limits", "an array", list);
    const stray = LIMIT_OPTIONS.find((option) => policy[option] !== undefined);
    if (stray) misuse(stray, "inside limits, not beside it", policy[stray]);
    drafts = Array.from(list).flatMap((options, index) =>
      draftLimits(
        `${path}limits[${index}].`,
        checkOptions(`${path}limits[${index}]`, options, LIMIT_OPTIONS),
        marginUs,
      ),
    );
    checkNumber("the number of limits", drafts.length, 1, Size.Limits);
  }
  let scale = 1e6;
  while (drafts.some(({ capacity }) => capacity * scale > MAX_AMOUNT)) scale /= 10;
  return {
    scale,
    limits: nameLimits(drafts),
    rules: drafts.map((draft) => draft.toRule(toCapacity(draft.capacity, scale), scale)),
    json: JSON.stringify(policy, POLICY_OPTIONS as string[]),
  };
}
