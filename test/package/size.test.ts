import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";

// This is the present size, not the target of 20 KB, which is missed: the two engines alone come to
// about that. `npm run bench size` shows the parts. Raise it only for something worth its bytes.
const PRESENT_BYTES = 38_200;

test("the gzipped root import has not grown more than 3% past its present size", () => {
  const gzipped = gzipSync(readFileSync("dist/esm/index.js"), { level: 9 });
  expect(gzipped.length).toBeLessThanOrEqual(PRESENT_BYTES * 1.03);
});
