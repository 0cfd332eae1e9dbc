import { describe, it } from "vitest";
import { ENGINES } from "../support/limiter.js";
import { pressLimits, reuseRings, soak } from "./soak.js";

describe.each(ENGINES)("a short soak (%s)", (engine) => {
  it("agrees with the model for years, in flat memory", () => soak({ engine, calls: 1e6, seed: 1 }));
  it("reuses freed logs for others of any size", () => reuseRings(engine));
  it("goes on working at each limit", () => pressLimits(engine, 200));
});
