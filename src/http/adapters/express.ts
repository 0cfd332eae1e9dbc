import type { Request, RequestHandler, Response } from "express";
import { Gate } from "../inbound/gate.js";
import { INBOUND_RULES, type InboundOptions } from "../inbound/options.js";
import { checkRules } from "../option-rules.js";
import { disconnection } from "./disconnection.js";

import { middleware, NODE_RESPONDER, type Refuse } from "./node-response.js";

export interface RateLimitOptions extends InboundOptions<Request> {
  /** Ends a refused request's response, whose status and headers are already set. */
  refuse?: Refuse<Request, Response>;
}

/** Express middleware. The client's address is `request.ip`, which follows `trust proxy`. */
export function rateLimit(options: RateLimitOptions): RequestHandler {
  checkRules("rateLimit", options, INBOUND_RULES);
  const gate = new Gate<Request, Response>(options, { address: (request) => request.ip, disconnection });
  return middleware<Request, Response>(gate, NODE_RESPONDER, options.refuse);
}
