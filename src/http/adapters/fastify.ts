import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { checkChoice, checkObject } from "../../validate.js";
import { type Framework, Gate } from "../inbound/gate.js";
import { INBOUND_RULES, type InboundOptions } from "../inbound/options.js";
import { PROBLEM_CONTENT_TYPE } from "../inbound/problems.js";
import { after } from "../maybe-promise.js";
import { checkRules } from "../option-rules.js";
import { disconnection } from "./disconnection.js";
import { middleware, type Next, type Refuse, type Responder } from "./node-response.js";

export interface RateLimitOptions extends InboundOptions<FastifyRequest> {
  /** Answers a refused request as a route handler would. Status and headers are already set. */
  refuse?: Refuse<FastifyRequest, FastifyReply>;
}

const HOOKS = ["onRequest", "preValidation", "preHandler"] as const;

export interface PluginOptions extends RateLimitOptions {
  /** Default `"onRequest"`. The later ones can see the body. */
  hook?: (typeof HOOKS)[number];
}

declare module "fastify" {
  interface FastifyContextConfig {
    /** Options that replace the plugin's for this route, or `false` for no limit. */
    rateLimit?: Partial<RateLimitOptions> | false;
  }
}

type Hook = (request: FastifyRequest, reply: FastifyReply, done: Next) => void;

const FASTIFY: Framework<FastifyRequest, FastifyReply> = {
  address: (request) => request.ip,
  disconnection: (request, reply) => disconnection(request.raw, reply.raw),
};

const RESPONDER: Responder<FastifyReply> = {
  headers: {
    get: (reply, name) => reply.getHeader(name),
    set(reply, name, value) {
      reply.header(name, value);
    },
  },
  raw: (reply) => reply.raw,
  sendProblem(reply, problem) {
    reply.code(problem.status).type(PROBLEM_CONTENT_TYPE).send(problem.body);
  },
};

function sendingResult(refuse: Refuse<FastifyRequest, FastifyReply>): typeof refuse {
  return (request, reply, decision) =>
    after(refuse(request, reply, decision), (payload) => {
      if (payload !== undefined) reply.send(payload);
    });
}

/** A hook for single routes. The client's address is `request.ip`, which follows `trustProxy`. */
export function rateLimit(options: RateLimitOptions): Hook {
  checkRules("rateLimit", options, INBOUND_RULES);
  return middleware(new Gate(options, FASTIFY), RESPONDER, options.refuse && sendingResult(options.refuse));
}

/** Requests that their route's own limiter has seen, however many times the plugin is registered. */
const seenByRouteLimiter = new WeakSet<FastifyRequest>();

/** Limits every request in the scope it is registered in, unknown paths included. */
export default async function headgate(app: FastifyInstance, pluginOptions: PluginOptions): Promise<void> {
  const { hook = "onRequest", ...options } = pluginOptions;
  checkChoice("hook", hook, HOOKS);
  const defaultHook = rateLimit(options);
  const routeHooks = new WeakMap<object, Hook>();

  function hookFor(config: Partial<RateLimitOptions>): Hook {
    let routeHook = routeHooks.get(config);
    if (routeHook === undefined) {
      routeHook = rateLimit({ ...options, ...checkObject("config.rateLimit", config) });
      routeHooks.set(config, routeHook);
    }
    return routeHook;
  }

  // Only to fail at start-up. `onRoute` misses routes added before the plugin loads, so it cannot do the limiting.
  app.addHook("onRoute", ({ config }) => {
    if (config?.rateLimit !== undefined && config.rateLimit !== false) hookFor(config.rateLimit);
  });

  app.addHook(hook as "onRequest", (request, reply, done) => {
    const config = request.routeOptions.config?.rateLimit;
    if (config === undefined) return defaultHook(request, reply, done);
    if (config === false || seenByRouteLimiter.has(request)) return done();
    if (config?.limiter !== undefined) seenByRouteLimiter.add(request);
    hookFor(config)(request, reply, done);
  });
}

// Fastify's documented way to let a plugin's hooks reach the scope that registers it.
Object.assign(headgate, { [Symbol.for("skip-override")]: true });
