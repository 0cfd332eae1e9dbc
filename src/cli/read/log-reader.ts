import { BadLine, UsageError } from "../errors.js";
import { grouped, quote } from "../text.js";
import { accessLogFormat } from "./access-log.js";
import { csvFormat } from "./csv.js";
import type { Format, FormatOptions, RequestSink } from "./format.js";
import { type LineSink, MAX_LINE_LENGTH } from "./lines.js";
import { timestampsFormat } from "./timestamps.js";

export interface ReadOptions extends FormatOptions {
  skipBadLines?: boolean;
}

export interface Source {
  name: string;
  format: string;
  skipped: number;
  /** The first skipped line's number and fault. */
  firstSkipped?: string;
}

const EXCEL_SEPARATOR_HINT = /^sep=.$/;
const NOT_TEXT = /[\0\ufffd]/;
const TOO_LONG = `longer than the limit of ${grouped(MAX_LINE_LENGTH)} characters`;

/** Reads one file's lines in the format that its first readable line shows, and accounts for each. */
export class LogReader implements LineSink {
  private readonly source: Source;
  private format: Format | undefined = undefined;
  private lineNumber = 0;
  /** Where the record being read began. */
  private recordLineNumber = 0;
  private unfinishedRecord: string | undefined = undefined;

  constructor(
    name: string,
    private readonly sink: RequestSink,
    private readonly options: ReadOptions,
  ) {
    this.source = { name, format: "empty", skipped: 0 };
  }

  line(text: string): void {
    this.countLine();
    try {
      if (this.unfinishedRecord !== undefined) this.continueRecord(text);
      else if (text.trim() === "") return;
      else if (this.format === undefined) this.detectFormat(text);
      else if (!this.format.read(text)) this.unfinishedRecord = text;
    } catch (error) {
      if (!(error instanceof BadLine)) throw error;
      this.reject(NOT_TEXT.test(text) ? `${error.why} (not UTF-8? see --encoding)` : error.why);
    }
  }

  longLine(): void {
    this.countLine();
    this.reject(TOO_LONG);
  }

  end(): Source {
    if (this.unfinishedRecord !== undefined) this.reject("a quote is never closed");
    return this.source;
  }

  private countLine(): void {
    this.lineNumber++;
    if (this.unfinishedRecord === undefined) this.recordLineNumber = this.lineNumber;
  }

  private continueRecord(line: string): void {
    const record = `${this.unfinishedRecord}\n${line}`;
    if (record.length > MAX_LINE_LENGTH) throw new BadLine(`a quote opens a record ${TOO_LONG}`);
    const ended = this.format?.endsRecord?.(line) && this.format.read(record);
    this.unfinishedRecord = ended ? undefined : record;
  }

  private detectFormat(line: string): void {
    if (EXCEL_SEPARATOR_HINT.test(line)) return;
    const { sink, options } = this;
    const headerless = accessLogFormat(line, sink) ?? timestampsFormat(line, sink, options);
    this.format = headerless ?? csvFormat(line, sink, options);
    if (this.format === undefined) throw new BadLine(this.whyUnknown(line));
    this.source.format = this.format.description;
    if (headerless === undefined) return;
    if (options.timeColumn || options.clientColumn || options.costColumn) {
      throw new UsageError(`column flags need CSV with a header, but ${this.source.name} has none`);
    }
    headerless.read(line);
  }

  private whyUnknown(line: string): string {
    const { timeColumn } = this.options;
    if (timeColumn !== undefined) return `no column ${quote(timeColumn)} in the header ${quote(line)}`;
    return `not an access log entry, a time, or a CSV header with a time column (see --time-column): ${quote(line)}`;
  }

  private reject(why: string): void {
    const { source } = this;
    if (!this.options.skipBadLines) {
      const hint = "Pass --skip-bad-lines to skip and count such lines.";
      throw new Error(`${source.name}, line ${this.recordLineNumber}: ${why}\n${hint}`);
    }
    source.firstSkipped ??= `line ${this.recordLineNumber}: ${why}`;
    source.skipped += this.lineNumber - this.recordLineNumber + 1;
    this.unfinishedRecord = undefined;
  }
}
