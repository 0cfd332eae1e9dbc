import { BadLine } from "../errors.js";
import { quote } from "../text.js";

export const DECIMAL_MARKS = [".", ","] as const;
export type DecimalMark = (typeof DECIMAL_MARKS)[number];

const WITH_MARK = {
  ".": /^(?:\d+|[1-9]\d{0,2}(?:[,\s]\d{3})+)(?:\.\d+)?$/,
  ",": /^(?:\d+|[1-9]\d{0,2}(?:[.\s]\d{3})+)(?:,\d+)?$/,
};
const POINT_OR_THOUSANDS = /^[1-9]\d{0,2}\.\d{3}$/;

/**
 * Gives a function that rewrites a spreadsheet's numbers as programs write them, and leaves other text
 * alone. With no `mark` it changes nothing, but doubts 1.234 where a semicolon hints at a decimal comma.
 */
export function plainNumbers(mark: DecimalMark | undefined, delimiter?: string): (text: string) => string {
  if (mark !== undefined) {
    const grouping = mark === "." ? /[,\s]/g : /[.\s]/g;
    return (text) => (WITH_MARK[mark].test(text) ? text.replace(grouping, "").replace(",", ".") : text);
  }
  return (text) => {
    if (delimiter !== ";" || !POINT_OR_THOUSANDS.test(text)) return text;
    throw new BadLine(
      `the point in ${quote(text)} may mark decimals or thousands; set --decimal-mark to . or ,`,
    );
  };
}
