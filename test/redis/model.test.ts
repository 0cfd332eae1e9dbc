import { describe, it } from "vitest";
import { OPERATIONS } from "../model/generators.js";
import { checkAgainstModel } from "../model/runner.js";
import { MIXES } from "../model/subjects.js";
import { hasRedis, LIBRARIES } from "../support/redis.js";
import { useServer } from "./fixture.js";

describe.skipIf(!hasRedis).each(LIBRARIES)("with %s, Redis answers as the model does", (library) => {
  const { limiter } = useServer(library);

  it.each(Object.entries(MIXES))("%s", (_, mix = OPERATIONS) =>
    checkAgainstModel({ create: limiter, operations: mix.filter((name) => name !== "sweep"), runs: 100 }),
  );
});
