// Per-client policies, as every kind of limiter takes them.
import type { Limit, Policy, PolicyFor, ReportedUsage } from "../types.js";
import { checkChoice, checkCost, checkEither, checkKey, checkObject, checkOptions } from "../validate.js";
import { type ParsedPolicy, parsePolicy } from "./parse.js";

const CACHED_POLICIES = 1024;
const parsed = new Map<string, ParsedPolicy>();

/** For policies that come by the million, but in few varieties. */
export function parseRepeated(policy: Policy, label?: string): ParsedPolicy {
  // Keyed by content, so an object that is changed and handed in again is read anew.
  const content = `${Object.keys(checkObject(label ?? "policy", policy))}${JSON.stringify(policy)}`;
  let result = parsed.get(content);
  if (!result) {
    result = parsePolicy(policy, label);
    if (parsed.size === CACHED_POLICIES) parsed.clear();
    // An object whose options are inherited or hidden says too little of itself to be a key.
    if (Object.getPrototypeOf(policy) === Object.prototype) parsed.set(content, result);
  }
  return result;
}

export function parseClients(clients: Readonly<Record<string, Policy>> = {}): [string, ParsedPolicy][] {
  return Object.entries(checkObject("clients", clients)).map(([key, policy]) => [
    checkKey(key),
    parseRepeated(policy, `clients[${JSON.stringify(key)}]`),
  ]);
}

export function askPolicy(policyFor: PolicyFor | undefined, key: string): ParsedPolicy | undefined {
  const policy = policyFor?.(key);
  return policy === undefined ? undefined : parseRepeated(policy, "the result of policyFor");
}

/** Which of `limits` a server's report is about, and the units that it says are used. */
export function checkReport(report: ReportedUsage, limits: readonly Limit[]): [index: number, used: number] {
  const options = checkOptions("adoptUsage", report, ["used", "remaining", "name"]) as Record<
    string,
    unknown
  >;
  const names = limits.map(({ name }) => name);
  const index = names.indexOf(
    checkChoice("name", report.name ?? (names.length > 1 ? undefined : names[0]), names) as string,
  );
  return [
    index,
    checkEither(options, "used", "remaining")
      ? checkCost(options.used, "used")
      : Math.max(0, limits[index].capacity - checkCost(options.remaining, "remaining")),
  ];
}
