import type { DecimalMark } from "./decimal-mark.js";
import type { TimeUnit } from "./time.js";

/** Where requests go. `client` is `""` when the input names none. */
export interface RequestSink {
  add(timeUs: number, client: string, cost: number): void;
}

export interface FormatOptions {
  timeColumn?: string;
  /** `""` ignores a column that would have been found by its name; so too for the cost. */
  clientColumn?: string;
  costColumn?: string;
  timeUnit?: TimeUnit;
  decimalMark?: DecimalMark;
}

/** Reads the lines of one file. */
export interface Format {
  /** Says how the file was understood. */
  readonly description: string;
  /**
   * Takes one record that is not blank, or throws `BadLine`. Returns false if the record goes on in the
   * next line, after which `endsRecord` tells when to try again.
   */
  read(record: string): boolean;
  endsRecord?(line: string): boolean;
}
