export type { LineThrottleOptions } from "../lines/line-throttle.js";
export { ThrottleTransform } from "../lines/node-stream.js";
