import { describe, it } from "vitest";
import { checkEvictionChangesNothing, checkNeverOverAdmits, checkRetryIsExact } from "./properties.js";
import { SUBJECTS } from "./subjects.js";
import { checkWaiting } from "./waiting.js";

describe.each(SUBJECTS)("$label", (subject) => {
  it("never admits more than the policy allows", () => checkNeverOverAdmits(subject));
  it("gives the exact retry time", () => checkRetryIsExact(subject));
  it("decides the same however often it is swept", () => checkEvictionChangesNothing(subject));
  it("releases waiters in order and on time", () => checkWaiting(subject));
});
