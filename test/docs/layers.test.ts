import { readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";
import { expect, test } from "vitest";

const [, table] = readFileSync("docs/design.md", "utf8").match(/## Layers(.*?)\n## /s);
const rows = [...table.matchAll(/^\| (`.+?`) \|/gm)].map(([, cell]) => cell.replaceAll("`", "").split(", "));

const files = ["src", "assembly"]
  .flatMap((root) => readdirSync(root, { recursive: true }).map((name) => `${root}/${name}`))
  .map((path) => path.replaceAll("\\", "/"))
  .filter((path) => path.endsWith(".ts") && !path.startsWith("src/generated/"));

const layerOf = (path) => rows.flat().find((layer) => path === layer || path.startsWith(`${layer}/`));
const depthOf = (path) => rows.findIndex((row) => row.includes(layerOf(path)));

function importsOf(file) {
  const statements = readFileSync(file, "utf8").matchAll(
    /^(?:import|export) (type )?[^;]*?from "(\.[^"]+)"/gm,
  );
  return [...statements].map(([, type, specifier]) => ({
    path: posix.join(posix.dirname(file), specifier).replace(/(\.js)?$/, ".ts"),
    isValue: !type,
  }));
}

test("every file is in a layer, and imports only from its own or a lower one", () => {
  expect(files.filter((file) => !layerOf(file))).toEqual([]);
  const upward = files.flatMap((file) =>
    importsOf(file)
      .filter(({ path }) => layerOf(path) !== layerOf(file) && depthOf(path) <= depthOf(file))
      .map(({ path }) => `${file} imports ${path}`),
  );
  expect(upward).toEqual([]);
});

test("no value is imported in a cycle", () => {
  const left = new Map(files.map((file) => [file, importsOf(file).filter(({ isValue }) => isValue)]));
  // Whatever cannot be peeled off from the bottom is in a cycle, or imports one.
  for (let before = Infinity; left.size < before; ) {
    before = left.size;
    for (const [file, imports] of left) if (!imports.some(({ path }) => left.has(path))) left.delete(file);
  }
  expect([...left.keys()]).toEqual([]);
});
