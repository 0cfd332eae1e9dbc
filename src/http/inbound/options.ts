import type { Decision, Key } from "../../types.js";
import type { HttpLimiter } from "../limiter.js";
import type { MaybePromise } from "../maybe-promise.js";
import { BOOLEAN, COST, DURATION, FUNCTION, LIMITER, orFunction, type Rule } from "../option-rules.js";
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

const formatNames = Object.keys(HEADER_FORMATS);

export const INBOUND_RULES: Readonly<Record<keyof InboundOptions<unknown> | "refuse", Rule>> = {
  limiter: orFunction(LIMITER),
  key: FUNCTION,
  cost: COST,
  skip: FUNCTION,
  refund: FUNCTION,
  maxDelayMs: DURATION,
  reportOnly: BOOLEAN,
  headers: [
    `false, or one or more of ${formatNames.join(", ")}`,
    (value) => value === false || [value].flat().every((name) => formatNames.includes(name as string)),
  ],
  ipv6Prefix: [
    "a whole number from 1 to 128",
    (value) => Number.isInteger(value) && Number(value) >= 1 && Number(value) <= 128,
  ],
  onDecision: FUNCTION,
  onError: FUNCTION,
  refuse: FUNCTION,
};
