import { Transform, type TransformCallback } from "node:stream";
import { LineThrottle, type LineThrottleOptions } from "./line-throttle.js";

/** A Node `Transform` that drops or delays the lines over a limit. */
export class ThrottleTransform extends Transform {
  readonly #throttle: LineThrottle;
  #onDemand: (() => void) | undefined;

  constructor(options: LineThrottleOptions) {
    // Lines that piled up here for a stalled reader would leave in one burst.
    super({ readableHighWaterMark: 1 });
    this.#throttle = new LineThrottle(options);
  }

  /** Lines dropped so far. */
  get suppressed(): number {
    return this.#throttle.suppressed;
  }

  override _transform(chunk: Buffer, _encoding: string, done: TransformCallback): void {
    this.#forward(chunk).then(() => done(), done);
  }

  override _read(size: number): void {
    this.#onDemand?.();
    super._read(size);
  }

  override _flush(done: TransformCallback): void {
    this.#throttle.close();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#throttle.close();
    this.#onDemand?.();
    done(error);
  }

  async #forward(chunk: Buffer): Promise<void> {
    for await (const piece of this.#throttle.pass(chunk)) {
      const demand = new Promise<void>((resolve) => {
        this.#onDemand = resolve;
      });
      if (!this.push(piece) && !this.destroyed) await demand;
    }
  }
}
