import { type IncomingHttpHeaders, type RequestListener, request as sendRequest } from "node:http";
import { pipeline } from "node:stream";

const HOP_BY_HOP = ["connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

// Node reframes each body by its Content-Length or Transfer-Encoding, so those two pass.
function endToEnd(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !HOP_BY_HOP.includes(name)));
}

/** Streams each request to `upstream` and its response back. */
export function forwardTo(upstream: URL): RequestListener {
  return (request, response) => {
    // This proxy is the edge, so whatever the client says of its address is replaced.
    const headers = {
      ...endToEnd(request.headers),
      "x-forwarded-for": request.socket.remoteAddress ?? "unknown",
    };
    const outgoing = sendRequest(
      upstream,
      { method: request.method, path: request.url, headers },
      (answer) => {
        response.writeHead(answer.statusCode ?? 502, endToEnd(answer.headers));
        pipeline(answer, response, () => {});
      },
    );
    outgoing.on("error", () => {
      if (response.headersSent) response.destroy();
      else response.writeHead(502).end("The upstream server did not answer.\n");
    });
    response.on("close", () => outgoing.destroy());
    request.pipe(outgoing);
  };
}
