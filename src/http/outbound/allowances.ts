import { parseDictionary, parseList } from "structured-headers";
import { isAmount } from "../option-rules.js";
import { parseAmount, retryAfterMs } from "./retry-after.js";

/** A server's word that it will take at most `requests` more during the next `forMs`. */
export interface Allowance {
  requests: number;
  forMs: number;
}

/** For a server that says to stop but not for how long. */
const UNSTATED_MS = 1000;
/** Room for dozens of policies. */
const LONGEST_FIELD = 4096;

type Reading = [remaining: unknown, seconds: unknown];

/** Drafts 8 to 12: `"minute";a=412;w=37`, with `r` and `t` before draft 12. */
function readList(field: string): Reading[] {
  return parseList(field).map(([, values]) =>
    values.has("a") ? [values.get("a"), values.get("w")] : [values.get("r"), values.get("t")],
  );
}

/** Draft 7: `limit=600, remaining=412, reset=37`. */
function readDictionary(field: string): Reading[] {
  const values = parseDictionary(field);
  return [[values.get("remaining")?.[0], values.get("reset")?.[0]]];
}

function readField(field: string | null): Reading[] {
  if (field === null || field.length > LONGEST_FIELD) return [];
  try {
    return /^[a-z]+=/.test(field) ? readDictionary(field) : readList(field);
  } catch {
    // The drafts say to ignore a malformed field.
    return [];
  }
}

function advertisedAllowances(headers: Headers): Allowance[] {
  const cameFromCache = Number(headers.get("age")) > 0;
  if (cameFromCache) return [];
  const draft6: Reading = [
    parseAmount(headers.get("ratelimit-remaining")),
    parseAmount(headers.get("ratelimit-reset")),
  ];
  return [...readField(headers.get("ratelimit")), draft6].flatMap(([remaining, seconds]) =>
    isAmount(remaining)
      ? { requests: Math.floor(remaining), forMs: isAmount(seconds) ? seconds * 1000 : UNSTATED_MS }
      : [],
  );
}

/** Everything that a response says about what may be sent next. */
export function readAllowances({ status, headers }: Response, nowMs: number): Allowance[] {
  const askedMs = status === 429 || status === 503 ? retryAfterMs(headers, nowMs) : undefined;
  if (askedMs !== undefined) return [{ requests: 0, forMs: askedMs }];
  const allowances = advertisedAllowances(headers);
  if (status === 429 && allowances.every(({ requests }) => requests > 0)) {
    allowances.push({ requests: 0, forMs: UNSTATED_MS });
  }
  return allowances;
}
