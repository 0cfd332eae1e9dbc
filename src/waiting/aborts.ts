// One listener a signal, however many wait on it: adding n listeners to an EventTarget takes n² steps.
interface Abortable {
  fail(error: unknown): void;
}

const watchers = new WeakMap<AbortSignal, Set<Abortable>>();

function onAbort(this: AbortSignal): void {
  for (const watcher of watchers.get(this) ?? []) watcher.fail(this.reason);
}

export function watchSignal(signal: AbortSignal, watcher: Abortable): void {
  const watching = watchers.get(signal) ?? new Set();
  if (watching.size === 0) signal.addEventListener("abort", onAbort);
  watchers.set(signal, watching.add(watcher));
}

export function unwatchSignal(signal: AbortSignal, watcher: Abortable): void {
  const watching = watchers.get(signal);
  if (watching?.delete(watcher) && watching.size === 0) signal.removeEventListener("abort", onAbort);
}
