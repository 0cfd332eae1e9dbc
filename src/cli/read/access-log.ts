import { BadLine } from "../errors.js";
import { quote } from "../text.js";
import type { Format, RequestSink } from "./format.js";
import { parseDateUs } from "./time.js";

/**
 * `[vhost:port] client ident user [time] "request" status ...`. A user may hold spaces only after the
 * ident `-`, or else the first word of any prefix, such as syslog's, would pass for the client.
 */
const ENTRY =
  /^\s*(?:\S+:\d+ )??(\S+) (?:- .*?|\S+ \S+) \[([^\]]{20,40})\] "[^"\\]*(?:\\.[^"\\]*)*" (?:\d{3}|-)(?: |$)/s;

export function accessLogFormat(firstLine: string, sink: RequestSink): Format | undefined {
  if (!ENTRY.test(firstLine)) return undefined;
  return {
    description: "access log",
    read(line) {
      const entry = ENTRY.exec(line);
      if (entry === null) throw new BadLine(`not in the common or combined log format: ${quote(line)}`);
      sink.add(parseDateUs(entry[2]), entry[1], 1);
      return true;
    },
  };
}
