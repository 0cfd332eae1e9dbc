import type { Decision, Reason } from "../../types.js";

/** A response that ends a request: RFC 9457 problem details. */
export interface Problem {
  readonly type?: string;
  readonly title: string;
  readonly status: 400 | 429 | 500 | 503;
  readonly detail: string;
  readonly "violated-policies"?: readonly string[];
}

export const PROBLEM_CONTENT_TYPE = "application/problem+json";

const DETAILS: Readonly<Record<Reason, string>> = {
  rate: "Requests are arriving too fast.",
  window: "The quota for this period is used up.",
  cost: "This request costs more than the quota can ever allow.",
  queued: "Earlier requests are still waiting for the quota.",
  paused: "Requests from this client are paused.",
  capacity: "The server cannot take on more clients now.",
  unavailable: "The server cannot check the quota now.",
};

export function refusalProblem({ reason = "unavailable", limit }: Decision): Problem {
  if (reason === "capacity" || reason === "unavailable") {
    return {
      type: "https://iana.org/assignments/http-problem-types#temporary-reduced-capacity",
      title: "Service Unavailable",
      status: 503,
      detail: DETAILS[reason],
    };
  }
  return {
    type: "https://iana.org/assignments/http-problem-types#quota-exceeded",
    title: "Too Many Requests",
    status: 429,
    detail: DETAILS[reason],
    "violated-policies": [limit.name],
  };
}

export const badRequest = (detail: string): Problem => ({ title: "Bad Request", status: 400, detail });

export const INTERNAL_ERROR: Problem = {
  title: "Internal Server Error",
  status: 500,
  detail: "The rate limit could not be applied to this request.",
};
