// Prints the names that each specifier exports, by `import` and by `require`.
import { createRequire } from "node:module";
import { argv } from "node:process";

const require = createRequire(import.meta.url);
const names = { import: {}, require: {} };
for (const specifier of argv.slice(2)) {
  names.import[specifier] = Object.keys(await import(specifier)).sort();
  names.require[specifier] = Object.keys(require(specifier)).sort();
}
console.log(JSON.stringify(names));
