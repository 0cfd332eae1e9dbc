import { isLimiter } from "./limiter.js";

/** What an option must be, in words and as a test. */
export type Rule = readonly [expected: string, accepts: (value: unknown) => boolean];

export const isAmount = (value: unknown): value is number =>
  typeof value === "number" && value >= 0 && value < Infinity;

export const FUNCTION: Rule = ["a function", (value) => typeof value === "function"];
export const BOOLEAN: Rule = ["true or false", (value) => typeof value === "boolean"];
export const DURATION: Rule = ["a number of at least 0", (value) => isAmount(value) || value === Infinity];
export const LIMITER: Rule = ["a RateLimiter or RedisRateLimiter", isLimiter];
export const COST = orFunction(["a number of at least 0", isAmount]);

export function orFunction([expected, accepts]: Rule): Rule {
  return [`${expected}, or a function`, (value) => typeof value === "function" || accepts(value)];
}

export function checkValue(name: string, value: unknown, [expected, accepts]: Rule): void {
  if (!accepts(value)) throw new TypeError(`${name} must be ${expected}, got ${String(value)}`);
}

/** Every option but `limiter` may be left out. */
export function checkOptions(options: object, rules: Readonly<Record<string, Rule>>): void {
  const given = Object.entries({ limiter: undefined, ...options });
  for (const [name] of given) {
    if (!Object.hasOwn(rules, name)) {
      throw new TypeError(`Unknown option "${name}". Known options: ${Object.keys(rules).join(", ")}`);
    }
  }
  for (const [name, value] of given) {
    if (value !== undefined || name === "limiter") checkValue(name, value, rules[name]);
  }
}
