export type { LineThrottleOptions } from "../lines/line-throttle.js";
export { ThrottleStream } from "../lines/web-stream.js";
