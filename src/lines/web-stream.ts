import { type Chunk, LineThrottle, type LineThrottleOptions } from "./line-throttle.js";

/**
 * A transformer's `enqueue` cannot wait for the reader, so lines would pile up behind a stalled one and
 * leave in a burst. This stream is pulled instead, a piece at a time.
 */
function throttled<Piece extends Chunk>(
  input: ReadableStream<Piece>,
  throttle: LineThrottle,
): ReadableStream<Piece> {
  const reader = input.getReader();
  let pieces: AsyncGenerator<Piece, void> | undefined;
  const stop = (reason: unknown): Promise<void> => {
    throttle.close();
    return reader.cancel(reason);
  };
  return new ReadableStream<Piece>(
    {
      start(controller) {
        reader.closed.catch((reason) => {
          controller.error(reason);
          throttle.close();
        });
      },
      async pull(controller) {
        try {
          for (;;) {
            const piece = await pieces?.next();
            if (piece?.done === false) return controller.enqueue(piece.value);
            const chunk = await reader.read();
            if (chunk.done) break;
            pieces = throttle.pass(chunk.value);
          }
          throttle.close();
          controller.close();
        } catch (error) {
          await stop(error);
          throw error;
        }
      },
      cancel: stop,
    },
    { highWaterMark: 0 },
  );
}

/** A Web `TransformStream` of bytes or strings that drops or delays the lines over a limit. */
export class ThrottleStream<Piece extends Chunk = Uint8Array> extends TransformStream<Piece, Piece> {
  readonly #throttle: LineThrottle;

  constructor(options: LineThrottleOptions) {
    super();
    this.#throttle = new LineThrottle(options);
    Object.defineProperty(this, "readable", { value: throttled(this.readable, this.#throttle) });
  }

  /** Lines dropped so far. */
  get suppressed(): number {
    return this.#throttle.suppressed;
  }
}
