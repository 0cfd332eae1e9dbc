// A venue in a process of its own, which goes on counting while the gateway stalls.
import type { VenueName } from "./counters.js";
import { openVenue } from "./server.js";

const nowMs = (): number => performance.timeOrigin + performance.now();
const { port, report } = await openVenue(process.argv[2] as VenueName, nowMs, Math.random);
process.send?.(port);
process.send?.(await report);
