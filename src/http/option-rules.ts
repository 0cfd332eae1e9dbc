import { checkCost, checkOptions, misuse } from "../validate.js";
import type { HttpLimiter } from "./limiter.js";

/** Throws unless the value suits the option. */
export type Rule = (name: string, value: unknown) => unknown;

export const isAmount = (value: unknown): value is number =>
  typeof value === "number" && value >= 0 && value < Infinity;

export const checkAmount: Rule = (name, value) => checkCost(value, name);

const LIMITER_METHODS = ["consume", "peek", "wait", "refund", "pause"] as const;

export function checkLimiter(name: string, value: unknown): HttpLimiter {
  const limiter = value as HttpLimiter;
  const fits = LIMITER_METHODS.every((method) => typeof limiter?.[method] === "function");
  return fits ? limiter : misuse(name, "a RateLimiter or RedisRateLimiter", value);
}

export function orFunction(rule: Rule): Rule {
  return (name, value) => typeof value === "function" || rule(name, value);
}

/** Every option but `limiter` may be left out. */
export function checkRules(caller: string, options: object, rules: Readonly<Record<string, Rule>>): void {
  checkOptions(caller, options, Object.keys(rules));
  for (const [name, rule] of Object.entries(rules)) {
    const value = (options as Record<string, unknown>)[name];
    if (value !== undefined || name === "limiter") rule(name, value);
  }
}
