import { Worker } from "node:worker_threads";
import { bundle } from "./bundle.js";
import { Crew } from "./crew.js";

export const ENGINES = ["wasm", "ts"];

const script = await bundle(
  `import { parentPort } from "node:worker_threads";
   import { answerJobs } from "./job.js";
   answerJobs(parentPort);`,
  { platform: "node" },
);

export function hire(size) {
  return new Crew(
    (onAnswer) => new Worker(script, { eval: true, execArgv: [] }).on("message", onAnswer),
    size,
  );
}
