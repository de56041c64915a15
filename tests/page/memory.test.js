// The memory view, on a program whose allocations are known.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { after, test } from "node:test";
import { Folder, cellsOf, launch, openTab, visit } from "./support.js";

const PROGRAM = `
#include <stdlib.h>
#include <unistd.h>
void *xmalloc(size_t size) { return malloc(size); }
void *first(void) { return xmalloc(1 << 20); }
void *second(void) { return xmalloc(3 << 20); }
int main(void) { first(); usleep(600000); second(); usleep(200000); }
`;

const folder = new Folder();
const browser = await launch();
after(() => browser.close());

test("the callers of a wrapper hold the memory, at the peak and at a moment that is clicked", () => {
  writeFileSync(folder.file("steps.c"), PROGRAM);
  folder.run("cc -g steps.c -o steps");
  folder.dwell(["heap", "./steps"]);
  folder.dwell(["view", "-o", "heap.html"]);
  return visit(browser, folder.file("heap.html"), async (page) => {
    const holders = async () =>
      (await cellsOf(page, "Holders")).map((row) => [row[1], row[2].match(/\w+/)[0]]);
    await openTab(page, "Memory");
    await page.getByText("heap 4.00 MiB").waitFor();
    assert.deepEqual(await holders(), [
      ["3.00 MiB", "second"],
      ["1.00 MiB", "first"],
    ]);
    await page.getByRole("slider", { name: "Memory over time" }).click();
    await page.getByText("heap 1.00 MiB").waitFor();
    assert.deepEqual(await holders(), [["1.00 MiB", "first"]]);
  });
});
