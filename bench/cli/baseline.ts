// What Node itself takes to do the least that each command must, with no limiter.
import { createInterface } from "node:readline";

if (process.argv[2] === "copy") process.stdin.pipe(process.stdout);
else {
  let lines = 0;
  createInterface({ input: process.stdin })
    .on("line", () => lines++)
    .on("close", () => console.log(lines));
}
