const EXPECTATION = /^(\s*)(\S.*?);?\s*\/\/ => (.*)$/;
const DECLARATION = /^(?:const|let) (\w+) = /;

function assertingLine(line: string, index: number): string {
  const [, indent, statement, expected] = EXPECTATION.exec(line) ?? [];
  if (statement === undefined) return line;
  const name = DECLARATION.exec(statement)?.[1];
  const assertion = `__expect(${index}, (${name ?? statement}), (${expected}));`;
  return name ? `${indent}${statement}; ${assertion}` : indent + assertion;
}

/** A module that fails unless each line with `// => value` is reached and has that value. Lines keep their numbers. */
export function instrument(code: string): string {
  const lines = code.split(/\r?\n/);
  const expecting = lines.flatMap((line, index) => (line.includes("// =>") ? [index] : []));
  const prelude = `
    import { deepStrictEqual as __equal } from "node:assert";
    import { isMainThread as __isMain } from "node:worker_threads";
    const __unchecked = new Set(${JSON.stringify(expecting)});
    function __expect(index, actual, expected) { __unchecked.delete(index); __equal(actual, expected); }
    if (__isMain) process.on("exit", (code) => {
      if (code === 0 && __unchecked.size > 0) {
        console.error("Never checked: line " + Array.from(__unchecked, (index) => index + 1).join(", "));
        process.exitCode = 1;
      }
    });`;
  return prelude.replace(/\s+/g, " ") + lines.map(assertingLine).join("\n");
}
