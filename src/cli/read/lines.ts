export const MAX_LINE_LENGTH = 1_048_576;

export interface LineSink {
  line(text: string): void;
  /** In place of `line`, as soon as one passes `MAX_LINE_LENGTH`. */
  longLine(): void;
}

/** Cuts text into lines at LF, CRLF or CR, holding no more than one line of the greatest length. */
export class LineSplitter {
  private partial = "";
  private discarding = false;
  private afterCarriageReturn = false;

  constructor(private readonly sink: LineSink) {}

  write(chunk: string): void {
    if (chunk === "") return;
    const text = this.afterCarriageReturn && chunk[0] === "\n" ? chunk.slice(1) : chunk;
    this.afterCarriageReturn = text.endsWith("\r");
    const pieces = text.includes("\r") ? text.split(/\r\n?|\n/) : text.split("\n");
    const last = pieces.length - 1;
    for (let index = 0; index < last; index++) {
      const piece = pieces[index];
      if (index > 0 && piece.length <= MAX_LINE_LENGTH) this.sink.line(piece);
      else {
        this.extend(piece);
        this.finishLine();
      }
    }
    this.extend(pieces[last]);
  }

  end(): void {
    if (this.partial !== "") this.finishLine();
  }

  private extend(piece: string): void {
    if (this.discarding) return;
    this.partial += piece;
    if (this.partial.length <= MAX_LINE_LENGTH) return;
    this.partial = "";
    this.discarding = true;
    this.sink.longLine();
  }

  private finishLine(): void {
    if (!this.discarding) this.sink.line(this.partial);
    this.partial = "";
    this.discarding = false;
  }
}
