const REDRAW_MS = 100;
const CLEAR_LINE = "\r\x1b[K";

/** One line on standard error, drawn only on a terminal and only for work that takes a while. */
export class Progress {
  private drawnAtMs = performance.now();
  private visible = false;

  show(text: string): void {
    if (!process.stderr.isTTY || performance.now() - this.drawnAtMs < REDRAW_MS) return;
    this.drawnAtMs = performance.now();
    this.visible = true;
    process.stderr.write(CLEAR_LINE + text);
  }

  clear(): void {
    if (this.visible) process.stderr.write(CLEAR_LINE);
    this.visible = false;
  }
}
