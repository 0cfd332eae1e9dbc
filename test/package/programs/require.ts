import { createRequire } from "node:module";
import { scenario } from "./scenario.js";

console.log(JSON.stringify(await scenario(createRequire(import.meta.url)("headgate"))));
