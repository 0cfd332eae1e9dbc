import { existsSync, readdirSync } from "node:fs";
import { cpus } from "node:os";

const suiteFile = (name: string): URL => new URL(`${name}/suite.ts`, import.meta.url);
const known = readdirSync(new URL(".", import.meta.url)).filter((name) => existsSync(suiteFile(name)));
const asked = process.argv.slice(2);
const unknown = asked.find((name) => !known.includes(name));
if (unknown !== undefined) throw new Error(`No suite "${unknown}". Choose from: ${known.join(", ")}`);

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`);
for (const name of asked.length > 0 ? asked : known) await import(suiteFile(name).href);
