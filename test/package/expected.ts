import * as headgate from "headgate";
import { expect } from "vitest";
import { decisions } from "./programs/scenario.js";

const everywhere = { decisions: decisions(headgate, "ts"), waited: true, refusal: "cost" };

/** The scenario's report where wasm can be had. */
export const ON_WASM = { ...everywhere, engine: "wasm", demandedWasm: "wasm" };

export const WITHOUT_WASM = {
  ...everywhere,
  engine: "ts",
  demandedWasm: expect.stringContaining('engine "wasm" cannot be had'),
};
