import Papa from "papaparse";
import { BadLine, UsageError } from "../errors.js";
import { counted, quote } from "../text.js";
import { findColumn, NO_COLUMN, unitInName } from "./columns.js";
import { DECIMAL } from "./decimal.js";
import { plainNumbers } from "./decimal-mark.js";
import type { Format, FormatOptions, RequestSink } from "./format.js";
import { parseTimeUs, type TimeUnit } from "./time.js";

const DELIMITERS = [",", ";", "\t", "|"];
const MAX_COST = 1e15;

const isBlank = (field: string): boolean => field.trim() === "";

/** Fed a record at a time, since Papa Parse's streaming neither numbers lines nor bounds them. */
function parseRecord(parser: Papa.Parser, record: string): Papa.ParseResult<string[]> {
  return parser.parse(record, 0, false);
}

/** Without quotes there is nothing to parse, and this is several times faster than `split`. */
function splitUnquoted(record: string, delimiter: string): string[] {
  const fields: string[] = [];
  let start = 0;
  for (let end = record.indexOf(delimiter); end >= 0; end = record.indexOf(delimiter, start)) {
    fields.push(record.slice(start, end));
    start = end + 1;
  }
  fields.push(record.slice(start));
  return fields;
}

function parseCost(text: string): number {
  const cost = Number(text);
  if (DECIMAL.test(text) && cost <= MAX_COST) return cost;
  const hint = /\d[.,\s]\d/.test(text) ? "; for grouped digits or a decimal comma, set --decimal-mark" : "";
  throw new BadLine(`cost ${quote(text)} is not a number from 0 to 1e15${hint}`);
}

class CsvFormat implements Format {
  readonly description: string;
  private readonly parser: Papa.Parser;
  private readonly client: number;
  private readonly cost: number;
  private readonly timeUnit: TimeUnit;
  private readonly plain: (text: string) => string;

  constructor(
    private readonly delimiter: string,
    private readonly header: string[],
    private readonly time: number,
    private readonly sink: RequestSink,
    options: FormatOptions,
  ) {
    this.parser = new Papa.Parser({ delimiter });
    this.client = this.optionalColumn("client", options.clientColumn);
    this.cost = this.optionalColumn("cost", options.costColumn);
    this.timeUnit = options.timeUnit ?? unitInName(header[time]) ?? "s";
    this.plain = plainNumbers(options.decimalMark, delimiter);
    const name = (column: number): string => (column === NO_COLUMN ? "none" : header[column]);
    this.description = `CSV (time: ${name(time)}, client: ${name(this.client)}, cost: ${name(this.cost)})`;
  }

  read(record: string): boolean {
    const fields = record.includes('"') ? this.parseQuoted(record) : splitUnquoted(record, this.delimiter);
    if (fields === undefined) return false;
    if (fields.every(isBlank) || this.repeatsHeader(fields)) return true;
    const width = this.header.length;
    if (fields.length !== width && (fields.length < width || !fields.slice(width).every(isBlank))) {
      throw new BadLine(`${counted(fields.length, "field")} where the header has ${width}: ${quote(record)}`);
    }
    const timeUs = parseTimeUs(this.plain(fields[this.time].trim()), this.timeUnit);
    const client = this.client === NO_COLUMN ? "" : fields[this.client].trim();
    if (client === "" && this.client !== NO_COLUMN) throw new BadLine(`no client: ${quote(record)}`);
    this.sink.add(
      timeUs,
      client,
      this.cost === NO_COLUMN ? 1 : parseCost(this.plain(fields[this.cost].trim())),
    );
    return true;
  }

  /** The line starts inside quotes, so it is parsed alone behind one: a long record stays linear. */
  endsRecord(line: string): boolean {
    return parseRecord(this.parser, `"${line}`).errors[0]?.code !== "MissingQuotes";
  }

  /** `undefined` while a quote is open. */
  private parseQuoted(record: string): string[] | undefined {
    const { data, errors } = parseRecord(this.parser, record);
    if (errors.length === 0) return data[0];
    if (errors[0].code === "MissingQuotes") return undefined;
    throw new BadLine(`text follows a closing quote: ${quote(record)}`);
  }

  /** As it does in files joined by `cat`. */
  private repeatsHeader(fields: string[]): boolean {
    return this.header.every((name, column) => fields[column]?.trim() === name);
  }

  private optionalColumn(role: "client" | "cost", asked?: string): number {
    const column = findColumn(this.header, role, asked);
    if (column !== NO_COLUMN || !asked) return column;
    throw new UsageError(`--${role}-column ${quote(asked)} is not among ${quote(this.header.join(", "))}`);
  }
}

/** The delimiter is the first that shows a time column in the header. */
export function csvFormat(headerLine: string, sink: RequestSink, options: FormatOptions): Format | undefined {
  for (const delimiter of DELIMITERS) {
    const { data, errors } = parseRecord(new Papa.Parser({ delimiter }), headerLine);
    if (errors.length > 0) continue;
    const header = data[0].map((name) => name.trim());
    if (header.length === 1 && DELIMITERS.some((other) => headerLine.includes(other))) continue;
    while (header.at(-1) === "") header.pop();
    const time = findColumn(header, "time", options.timeColumn);
    if (time !== NO_COLUMN) return new CsvFormat(delimiter, header, time, sink, options);
  }
  return undefined;
}
