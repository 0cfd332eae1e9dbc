import type { Decision } from "../../types.js";
import { checkFunction } from "../../validate.js";
import { Gate, type Verdict } from "../inbound/gate.js";
import type { InboundOptions } from "../inbound/options.js";
import { clientFinder, type ProxyOptions } from "../inbound/proxy-trust.js";
import { after, attempt, type MaybePromise } from "../maybe-promise.js";
import { checkRules } from "../option-rules.js";
import { peerAddress, problemResponse, WEB_RULES, webDisconnection, withHeaders } from "./web-response.js";

export interface RateLimitOptions extends InboundOptions<Request>, ProxyOptions {
  /** The peer's address, from the handler's arguments. Default: as @hono/node-server, Deno or Bun gives it. */
  address?(request: Request, ...rest: unknown[]): string | null | undefined;
  /** Makes the response to a refused request. The rate-limit headers are added to it. */
  refuse?: (request: Request, decision: Decision) => MaybePromise<Response>;
}

type Handler<Rest extends unknown[]> = (request: Request, ...rest: Rest) => Response | Promise<Response>;

/** Wraps a Fetch handler, which then sees only admitted requests. */
export function rateLimit<Rest extends unknown[]>(
  options: RateLimitOptions,
  handler: Handler<Rest>,
): Handler<Rest> {
  checkRules("rateLimit", options, WEB_RULES);
  checkFunction("handler", handler);
  const { address, refuse } = options;
  const gate = new Gate<Request, Rest>(options, {
    address: clientFinder(
      options,
      (request, rest) => (address ? (address(request, ...rest) ?? undefined) : peerAddress(request, rest[0])),
      (request) => request.headers.get("x-forwarded-for"),
    ),
    disconnection: (request, rest) => webDisconnection(request, rest[0]),
  });

  function respond(
    { decision, problem, settle }: Verdict,
    request: Request,
    rest: Rest,
  ): MaybePromise<Response> {
    if (problem !== undefined)
      return refuse && decision ? refuse(request, decision) : problemResponse(problem);
    if (settle === undefined) return handler(request, ...rest);
    const outcome = attempt(
      () => handler(request, ...rest),
      (error) => {
        settle(500);
        throw error;
      },
    );
    // Awaited, since an edge runtime may drop work that outlives the response.
    return after(outcome, (response) => after(settle(response?.status), () => response));
  }

  return (request, ...rest) =>
    after(gate.judge(request, rest), (verdict) =>
      after(respond(verdict, request, rest), (response) => withHeaders(gate, verdict, response)),
    ) as Response | Promise<Response>;
}
