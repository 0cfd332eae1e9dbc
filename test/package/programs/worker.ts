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
  "/share": () => {
    try {
      return Response.json(new headgate.RateLimiter({ rate: 1, burst: 1, shared: true }).engine);
    } catch (error) {
      return Response.json(error.message);
    }
  },
  "/wait": async (request) => Response.json((await paced.wait(keyOf(request))).atMs),
  "/abandon": (request) => {
    paced.charge(keyOf(request));
    paced.wait(keyOf(request));
    return Response.json(paced.queueDepth(keyOf(request)));
  },
  "/allow": (request) => Response.json(paced.allow(keyOf(request))),
};

export default { fetch: (request) => routes[new URL(request.url).pathname](request) };
