// A Cloudflare Worker. Its limiters are made at global scope, and so outlive each request.
import * as headgate from "headgate";
import { rateLimit } from "headgate/fetch";
import { scenario } from "./scenario.js";

const paced = new headgate.RateLimiter({ limit: 1, windowMs: 100 });
const limiter = new headgate.RateLimiter({ limit: 2, windowSeconds: 600 });

const keyOf = (request) => new URL(request.url).search;

const routes = {
  "/scenario": async () => Response.json(await scenario(headgate)),
  "/limited": rateLimit({ limiter, key: () => "everyone" }, () => new Response(limiter.engine)),
  "/wait": async (request) => Response.json((await paced.wait(keyOf(request))).atMs),
  "/depth": () => Response.json(paced.queueDepth()),
  "/pause": (request) => {
    const untilMs = paced.now() + 60_000;
    paced.pause(keyOf(request), { untilMs });
    return Response.json(untilMs);
  },
  "/resume": (request) => new Response(paced.reset(keyOf(request))),
};

export default { fetch: (request) => routes[new URL(request.url).pathname](request) };
