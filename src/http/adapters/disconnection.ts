import type { IncomingMessage, ServerResponse } from "node:http";

/** Aborts when the connection that a Node request came on closes. */
export function disconnection(request: IncomingMessage, response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  const abortIfGone = (): void => {
    if (request.socket.destroyed) controller.abort();
  };
  response.once("close", abortIfGone);
  // A pipelined request's response has no socket yet, so it hears of no close.
  request.once("close", abortIfGone);
  abortIfGone();
  return controller.signal;
}
