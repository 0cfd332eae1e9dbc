export type MaybePromise<Value> = Value | PromiseLike<Value>;

export function isPromise<Value>(value: MaybePromise<Value>): value is PromiseLike<Value> {
  return typeof value === "object" && typeof (value as PromiseLike<Value> | null)?.then === "function";
}

/** `await` that stays synchronous when there is nothing to wait for. */
export function after<Value, Result>(
  value: MaybePromise<Value>,
  next: (value: Value) => MaybePromise<Result>,
): MaybePromise<Result> {
  return isPromise(value) ? value.then(next) : next(value);
}

/** Hands `recover` whatever `action` throws or rejects with. */
export function attempt<Value>(
  action: () => MaybePromise<Value>,
  recover: (error: unknown) => Value,
): MaybePromise<Value> {
  try {
    const result = action();
    return isPromise(result) ? result.then(undefined, recover) : result;
  } catch (error) {
    return recover(error);
  }
}
