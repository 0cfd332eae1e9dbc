import { describe, it } from "vitest";
import { checkGivingBack } from "./giving-back.js";
import { checkAgainstModel } from "./runner.js";
import { MIXES, SUBJECTS } from "./subjects.js";

describe.each(SUBJECTS)("$label answers as the model does", (subject) => {
  it.each(Object.entries(MIXES))("%s", (_, operations) => checkAgainstModel({ ...subject, operations }));
  it("refunds and cancels in one window", () => checkGivingBack(subject));
});
