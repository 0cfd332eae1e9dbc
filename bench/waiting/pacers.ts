import Bottleneck from "bottleneck";
import { RateLimiter } from "headgate";
import PQueue from "p-queue";
import pThrottle from "p-throttle";

/** Makes a function that runs `task` when its turn comes, at `limit` turns in `windowMs`. */
type Pacer = (limit: number, windowMs: number, task: () => void) => () => unknown;

const pQueue =
  (strict: boolean): Pacer =>
  (intervalCap, interval, task) => {
    const queue = new PQueue({ intervalCap, interval, strict });
    return () => queue.add(task);
  };

export const OURS = {
  "Headgate wait": (limit, windowMs, task) => {
    const limiter = new RateLimiter({ limit, windowMs });
    return () => limiter.wait("venue").then(task);
  },
  "Headgate throttle": (limit, windowMs, task) => new RateLimiter({ limit, windowMs }).throttle(task),
} satisfies Record<string, Pacer>;

export const PEERS = {
  // Once it has a backlog it releases at most one call a millisecond, whatever the limit.
  "p-throttle (strict)": (limit, interval, task) => pThrottle({ limit, interval, strict: true })(task),
  "p-queue (strict)": pQueue(true),
  "p-queue (fixed window)": pQueue(false),
  // Its reservoir refreshes at most every 250 ms, so an even spacing is its nearest rule.
  bottleneck: (limit, windowMs, task) => {
    const limiter = new Bottleneck({ minTime: windowMs / limit });
    return () => limiter.schedule(task as () => Promise<void>);
  },
} satisfies Record<string, Pacer>;

/** What any pacer must pay: a pending promise for each call. It keeps no limit worth the name. */
const promisesAlone: Pacer = (limit, windowMs, task) => {
  const resolvers: (() => void)[] = [];
  setInterval(() => {
    for (const resolve of resolvers.splice(0, limit)) resolve();
  }, windowMs);
  return () => new Promise<void>((resolve) => resolvers.push(resolve)).then(task);
};

export const PACERS: Record<string, Pacer> = { ...OURS, ...PEERS, "promises alone": promisesAlone };
