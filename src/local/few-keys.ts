import type { Key } from "../types.js";
import { checkKey } from "../validate.js";
import type { ClientHandle } from "./handle.js";
import type { RateLimiter } from "./limiter.js";

const MOST_KEYS = 256;

/**
 * Reading a key costs JavaScript 2 ns a character, while a `Map` reuses the hash that a string caches.
 * So a limiter keeps a handle for each key until it has seen too many, and then drops them for good.
 */
export class FewKeys {
  private readonly handles = new Map<Key, ClientHandle>();
  private only: ClientHandle | undefined = undefined;

  constructor(private readonly limiter: RateLimiter) {}

  handleFor(key: Key): ClientHandle | undefined {
    const { only } = this;
    return only !== undefined && only.key === key ? only : (this.handles.get(key) ?? this.add(key));
  }

  private add(key: Key): ClientHandle | undefined {
    if (this.handles.size === MOST_KEYS) {
      this.limiter.fewKeys = undefined;
      return undefined;
    }
    // A property name is a flat copy, whereas a key cut from a request would keep all of it alive.
    const [name] = Object.keys({ __proto__: null, [checkKey(key)]: 0 });
    const handle = this.limiter.client(name);
    this.handles.set(typeof key === "string" ? name : key, handle);
    this.only = this.handles.size === 1 ? handle : undefined;
    return handle;
  }
}
