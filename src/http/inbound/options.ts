import type { Decision, Key } from "../../types.js";
import { checkChoice, checkFunction, checkMaxDelayUs, checkWhole } from "../../validate.js";
import type { HttpLimiter } from "../limiter.js";
import type { MaybePromise } from "../maybe-promise.js";
import { checkAmount, checkLimiter, orFunction, type Rule } from "../option-rules.js";
import { HEADER_FORMATS, type HeaderFormat } from "./headers.js";

/** The options of every adapter. `Request` is the framework's request, or Hono's context. */
export interface InboundOptions<Request> {
  /** A function picks one per request, such as by route. */
  limiter: HttpLimiter | ((request: Request) => HttpLimiter);
  /** Default: `address()`, the client's address as a key. Anything but a key is answered with 400. */
  key?: (request: Request, address: () => string) => MaybePromise<Key | readonly string[] | null | undefined>;
  /** Default 1. */
  cost?: number | ((request: Request) => MaybePromise<number>);
  /** Lets a request through uncounted. */
  skip?: (request: Request) => MaybePromise<boolean>;
  /** Gives the cost back once the response's status is known. */
  refund?: (status: number, request: Request) => MaybePromise<boolean>;
  /** Holds a request up to this long before refusing it. Default 0. */
  maxDelayMs?: number;
  /** Counts and calls `onDecision`, but never changes a response. */
  reportOnly?: boolean;
  /** Default `"draft-12"`. `false` sends only `Retry-After`. */
  headers?: HeaderFormat | readonly HeaderFormat[] | false;
  /** How many leading bits of an IPv6 address identify a client. Default 56. */
  ipv6Prefix?: number;
  /** Sees every decision, before the request goes on or is refused. */
  onDecision?: (request: Request, decision: Decision, key: Key) => unknown;
  /** Sees errors that the framework cannot, such as a failed refund. Default: `console.error`. */
  onError?: (error: unknown, request: Request) => void;
}

export const logError = (error: unknown): void => console.error(error);

function checkHeaders(name: string, value: unknown): void {
  if (value === false) return;
  for (const format of [value].flat()) checkChoice(name, format, Object.keys(HEADER_FORMATS));
}

export const INBOUND_RULES: Readonly<Record<keyof InboundOptions<unknown> | "refuse", Rule>> = {
  limiter: orFunction(checkLimiter),
  key: checkFunction,
  cost: orFunction(checkAmount),
  skip: checkFunction,
  refund: checkFunction,
  maxDelayMs: (_name, value) => checkMaxDelayUs(value),
  reportOnly: (name, value) => checkChoice(name, value, [true, false]),
  headers: checkHeaders,
  ipv6Prefix: (name, value) => checkWhole(name, value, 1, 128),
  onDecision: checkFunction,
  onError: checkFunction,
  refuse: checkFunction,
};
