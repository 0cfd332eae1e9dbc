// Refunds and cancels that meet in one window, which the general generators seldom bring about.
import fc from "fast-check";
import { sequence } from "./generators.js";
import { check, withTrial } from "./runner.js";

const oneOf = fc.constantFrom;
const call = (name, fields) => fc.record(fields).map((own) => ({ name, on: 0, key: "a", ...own }));
const back = fc.nat(3);
const reserve = call("reserve", { cost: oneOf(1, 2, 3) });
const cancel = call("cancel", { back });
const crowdedStep = fc.oneof(
  reserve,
  reserve,
  cancel,
  cancel,
  call("refund", { cost: oneOf(1, 3, 100), back: fc.option(back, { nil: undefined, freq: 2 }) }),
  call("consume", { cost: oneOf(1) }),
  call("advance", { us: oneOf(1, 300_000, 1_000_000) }),
);
const policy = fc
  .tuple(
    oneOf({}, { align: "first" }, { align: "clock" }, { resolutionMs: 400 }),
    oneOf({}, { rate: 3, burst: 4 }),
  )
  .map(([kind, bucket]) => ({ limit: 3, windowMs: 1000, ...kind, ...bucket }));

const reserving = (cost) => ({ name: "reserve", cost });
const refunding = { name: "refund", cost: 100 };
const cancelling = (back) => ({ name: "cancel", back });
/** Each cancels a reservation that a refund has emptied: once its entry is replaced, and once it is dropped. */
const examples = [
  [reserving(3), reserving(3), refunding, reserving(1), cancelling(0), reserving(1), cancelling(1)],
  [reserving(2), reserving(2), refunding, cancelling(1)],
].map((steps) => steps.map((step) => ({ on: 0, key: "a", ...step })));

/** `evictsAtOnce` is for a subject that keeps no idle client, and so none of its reservations. */
export async function checkGivingBack({ evictsAtOnce, ...subject }) {
  const run = ([policy, steps]) =>
    withTrial(subject, { setUps: [{ policy }], startUs: 0 }, async (trial) => {
      for (const [index, step] of steps.entries()) {
        await trial.run(step, `step ${index}`);
        if (evictsAtOnce) trial.models[0].sweep();
        await trial.run({ name: "usage", on: 0, key: "a" }, `after step ${index}`);
      }
    });
  for (const steps of examples) await run([{ limit: 3, windowMs: 1000, align: "first" }, steps]);
  await check(fc.tuple(policy, sequence(crowdedStep)), run, subject.runs);
}
