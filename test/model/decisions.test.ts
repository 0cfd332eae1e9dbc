import { describe, it } from "vitest";
import { checkAgainstModel } from "./runner.js";
import { SUBJECTS } from "./subjects.js";

const TIME = ["advance", "stepBack", "advanceToRetry"];
const MIXES = {
  deciding: [...TIME, "allow", "consume", "peek", "retryAfter", "usage", "allowMany", "sweep"],
  reserving: ["advance", "consume", "usage", "reserve", "cancel", "sweep"],
  correcting: [...TIME, "consume", "usage", "take", "charge", "refund", "pause", "adoptUsage"],
  "changing policy": ["advance", "consume", "usage", "reserve", "setPolicy", "setLimit", "setClientPolicy"],
  "every operation": undefined,
};

describe.each(SUBJECTS)("$label answers as the model does", (subject) => {
  it.each(Object.entries(MIXES))("%s", (_, operations) => checkAgainstModel({ ...subject, operations }));
});
