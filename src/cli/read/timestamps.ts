import { plainNumbers } from "./decimal-mark.js";
import type { Format, FormatOptions, RequestSink } from "./format.js";
import { isTime, parseTimeUs } from "./time.js";

/** As a spreadsheet saves a single column: quoted, or with empty cells after it. */
const SAVED_CELL = /^"?([^"]{1,64}?)"?[,;]*$/;

export function timestampsFormat(
  firstLine: string,
  sink: RequestSink,
  { timeUnit = "s", decimalMark }: FormatOptions,
): Format | undefined {
  const plain = plainNumbers(decimalMark);
  const timeIn = (line: string): string => {
    const text = line.trim();
    const last = text[text.length - 1];
    return plain(last === '"' || last === "," || last === ";" ? text.replace(SAVED_CELL, "$1") : text);
  };
  if (!isTime(timeIn(firstLine))) return undefined;
  return {
    description: "timestamps",
    read(line) {
      sink.add(parseTimeUs(timeIn(line), timeUnit), "", 1);
      return true;
    },
  };
}
