// The page of a profile that has calls in place of stacks.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Sums } from "../../crates/render/page/sums/sums.js";
import { Folder, cellsOf, follow, launch, openTab, rowsOf, visit } from "./support.js";

const FILES = ["callgrind"];
const folder = new Folder();
const browser = await launch();
after(() => browser.close());
before(() => {
  folder.build("counted");
  folder.run(
    "valgrind --tool=callgrind --separate-recs=1 --separate-threads=yes --combine-dumps=yes --branch-sim=yes " +
      "--callgrind-out-file=callgrind ./counted",
  );
  for (const name of FILES) folder.dwell(["view", name, "-o", `${name}.html`]);
});

/**
 * Runs `check` on two metrics without stacks, for all threads and for each.
 * @param {string} name
 * @param {(sums: Sums, measure: ReturnType<Sums["measure"]>, flags: string[]) => void} check
 */
async function underFilters(name, check) {
  const sums = new Sums(await folder.unpack(`${name}.html`));
  const { metrics, threads } = sums.profile;
  assert.equal(threads.length, 2);
  for (const metric of [0, metrics.findIndex(({ role }) => role === "branch-misses")]) {
    for (const chosen of [[], [0], [1]]) {
      const flags = [
        name,
        `--metric=${metrics[metric].name}`,
        ...chosen.map((at) => `--thread=${threads[at].id}`),
      ];
      check(sums, sums.measure({ metric, threads: chosen, state: "", from: 0, to: Infinity }), flags);
    }
  }
}

for (const name of FILES) {
  test(`every row of every grouping equals report --json: ${name}`, () =>
    underFilters(name, (sums, measure, flags) => {
      for (const by of sums.profile.groupings) {
        const calls = (key) => (by === "function" ? sums.entries(measure)[key] : 0);
        const ours = sums
          .rows(measure, by)
          .map(({ key, own, inclusive }) =>
            [sums.grouping(by).subject(key).name, own.value, inclusive.value, calls(key)].join(" "),
          );
        const { rows } = folder.json(["report", `--by=${by}`, ...flags]);
        const theirs = rows.map((row) => [row.name, row.self, row.inclusive, row.calls ?? 0].join(" "));
        assert.deepEqual(ours.sort(), theirs.sort(), `${by} ${flags.join(" ")}`);
      }
    }));

  test(`callers and callees equal butterfly --json: ${name}`, () =>
    underFilters(name, (sums, measure, flags) => {
      const { functions } = sums.profile;
      const wanted = sums
        .rows(measure, "function")
        .filter(({ key }) => /^(fib|even|main|quarter)$/.test(functions[key].name));
      assert.ok(wanted.length > 0);
      for (const { key } of wanted) {
        const expected = folder.json(["butterfly", "-f", functions[key].name, ...flags]);
        for (const side of ["callers", "callees"]) {
          const found = sums.neighbours(measure, { by: "function", key }, "function", side);
          assert.deepEqual(
            found.map((cost) => `${functions[cost.key].name} ${cost.inclusive.value} ${cost.calls}`).sort(),
            expected[side].map((row) => `${row.name} ${row.inclusive} ${row.calls ?? 0}`).sort(),
          );
        }
      }
    }));

  test(`the table, the butterfly and the graph show the known calls: ${name}`, () =>
    visit(browser, folder.file(`${name}.html`), async (page) => {
      assert.match(await page.getByRole("button", { name: /fib/ }).innerText(), /← main[^]*21,891×/);
      await follow(page, { view: "table", search: "^fib$" });
      const [[, interval, , , calls]] = await cellsOf(page, "Residency");
      assert.deepEqual([interval, calls], ["", "21,891"]);
      await rowsOf(page, "Residency").dblclick();
      const callers = (await cellsOf(page, "Callers")).map(([, caller, calls]) => `${caller} ${calls}`);
      assert.deepEqual(callers.sort(), ["fib 21,890×", "main 1×"]);
      await openTab(page, "Call graph");
      assert.match(await page.locator(".node.chosen").textContent(), /21,891 calls/);
    }));
}

test("views and controls follow from what the profile holds", () =>
  visit(browser, folder.file("callgrind.html"), async (page) => {
    const tabs = await page.getByRole("tab").allTextContents();
    assert.deepEqual(tabs, ["Overview", "Table", "Call graph", "Butterfly", "Source"]);
    assert.ok(await page.getByLabel("From, in seconds").isHidden());
    await openTab(page, "Table");
    const groupings = await page
      .getByRole("group", { name: "Group by" })
      .getByRole("button")
      .allTextContents();
    assert.deepEqual(groupings, ["function", "line", "file", "module", "thread", "process"]);
  }));
