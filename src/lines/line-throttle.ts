import type { Key, WaitOptions } from "../types.js";
import { checkChoice, checkFunction, checkKey, checkOptions, misuse } from "../validate.js";

/** A `RateLimiter`, shared between threads or not, or a `RedisRateLimiter`. */
interface LineLimiter {
  take(key: Key, count: number): number | Promise<number>;
  wait(key: Key, cost: number, options: WaitOptions): Promise<unknown>;
}

export interface LineThrottleOptions {
  /** Each line costs 1. */
  limiter: LineLimiter;
  /** Default `""`. */
  key?: Key;
  /** What happens to a line over the limit. Default `"drop"`. */
  mode?: "drop" | "delay";
  /** Told how many lines were dropped since its last call: within a second of a drop, and at the end. */
  onSuppressed?: (lines: number) => void;
}

export type Chunk = Uint8Array | string;

const LINE_FEED = 10;
const REPORT_AFTER_MS = 1000;

/** The index after the line feed that ends the line at `from`, or 0 if the chunk ends first. */
function lineEnd(chunk: Chunk, from: number): number {
  return (typeof chunk === "string" ? chunk.indexOf("\n", from) : chunk.indexOf(LINE_FEED, from)) + 1;
}

function skipLines(chunk: Chunk, from: number, lines: number): number {
  let at = from;
  for (let line = 0; line < lines; line++) at = lineEnd(chunk, at) || chunk.length;
  return at;
}

function countLines(chunk: Chunk, from: number): number {
  let lines = 0;
  for (let at = from; at < chunk.length; at = lineEnd(chunk, at) || chunk.length) lines++;
  return lines;
}

function slice<Piece extends Chunk>(chunk: Piece, start: number, end: number): Piece {
  return (typeof chunk === "string" ? chunk.slice(start, end) : chunk.subarray(start, end)) as Piece;
}

function validate(options: LineThrottleOptions): void {
  checkOptions("options", options, ["limiter", "key", "mode", "onSuppressed"]);
  const { limiter, key = "", mode = "drop", onSuppressed } = options;
  if (typeof limiter?.take !== "function" || typeof limiter.wait !== "function") {
    misuse("limiter", "a RateLimiter or a RedisRateLimiter", limiter);
  }
  checkKey(key);
  checkChoice("mode", mode, ["drop", "delay"]);
  if (onSuppressed !== undefined) checkFunction("onSuppressed", onSuppressed);
}

/** Decides each line at its first byte, and the rest of it follows: nothing is buffered, however long. */
export class LineThrottle {
  suppressed = 0;
  private readonly options: LineThrottleOptions;
  private readonly closing = new AbortController();
  /** The fate of a line that the last chunk left open. */
  private openLine: "passing" | "dropped" | undefined = undefined;
  private reported = 0;
  private reportTimer: ReturnType<typeof setTimeout> | undefined = undefined;

  constructor(options: LineThrottleOptions) {
    validate(options);
    this.options = { ...options };
  }

  /** The parts of `chunk` that pass. Lines are charged only as the next part is asked for. */
  async *pass<Piece extends Chunk>(chunk: Piece): AsyncGenerator<Piece, void> {
    if (typeof chunk !== "string" && !(ArrayBuffer.isView(chunk) && chunk.BYTES_PER_ELEMENT === 1)) {
      misuse("A chunk", "a Uint8Array or a string", chunk);
    }
    if (chunk.length === 0) return;
    const { limiter, key = "", mode } = this.options;
    const { signal } = this.closing;
    let at = this.openLine === undefined ? 0 : skipLines(chunk, 0, 1);
    if (this.openLine === "passing") yield slice(chunk, 0, at);

    let lines = countLines(chunk, at);
    while (lines > 0) {
      signal.throwIfAborted();
      // One call for all of a chunk's lines, which on Redis is one round trip.
      let granted = await limiter.take(key, lines);
      if (granted === 0 && mode === "delay") {
        await limiter.wait(key, 1, { signal });
        granted = 1;
      }
      const start = at;
      at = granted === lines ? chunk.length : skipLines(chunk, at, granted);
      lines -= granted;
      this.openLine = "passing";
      if (lines > 0 && mode !== "delay") {
        this.suppress(lines);
        this.openLine = "dropped";
        lines = 0;
      }
      if (granted > 0) yield slice(chunk, start, at);
    }
    if (lineEnd(chunk, chunk.length - 1) > 0) this.openLine = undefined;
  }

  /** Gives up a waiting line's place and reports what is still unreported. */
  close(): void {
    this.closing.abort();
    this.report();
  }

  private suppress(lines: number): void {
    this.suppressed += lines;
    if (this.closing.signal.aborted) this.report();
    else if (this.options.onSuppressed) this.reportTimer ??= setTimeout(() => this.report(), REPORT_AFTER_MS);
  }

  private report(): void {
    clearTimeout(this.reportTimer);
    this.reportTimer = undefined;
    const lines = this.suppressed - this.reported;
    this.reported = this.suppressed;
    if (lines > 0) this.options.onSuppressed?.(lines);
  }
}
