// Holds the page's sums to what the command line prints for the same filters.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Sums } from "../../crates/render/page/sums/sums.js";
import { Folder, cellsOf, follow, launch, percent, visit } from "./support.js";

/** @import { Profile } from "../../crates/render/page/data.js" */
/** @import { Branch } from "../../crates/render/page/sums/branches.js" */

const TOLERANCE = 1e-6;
const folder = new Folder();
const browser = await launch();
after(() => browser.close());
before(() => {
  folder.recordSqlite();
  folder.recordPhases("phases.dwell", 0.15);
  for (const name of ["sqlite", "phases"]) folder.dwell(["view", `${name}.dwell`, "-o", `${name}.html`]);
});

let seed = 1;
/** @param {number} limit */
const below = (limit) => Math.floor(((seed = (seed * 48271) % 2147483647) / 2147483647) * limit);

/**
 * A random filter as the sums, the command line and a link each spell it.
 * @param {Profile} profile
 */
function randomFilter({ metrics, threads, states, span }) {
  const ids = [...new Set(threads.map(({ id }) => id))].filter(() => below(3) === 0);
  const { activity, call } = states[below(states.length)];
  const state = ["", "", activity, call ?? activity][below(4)];
  const from = below(3) === 0 ? 0 : below(span[1]);
  // Some ranges are shorter than one sample.
  const to = [Infinity, from + 1 + below(span[1] - from), from + 1 + below(5e6)][below(3)];
  const chosen = threads.flatMap(({ id }, thread) => (ids.includes(id) ? [thread] : []));
  const filter = { metric: below(metrics.length), threads: chosen, state, from, to };
  const metric = metrics[filter.metric].name;
  const flags = [`--metric=${metric}`, `--from=${from}ns`, ...ids.map((id) => `--thread=${id}`)];
  if (to < Infinity) flags.push(`--to=${to}ns`);
  if (state) flags.push(`--state=${state}`);
  return { filter, flags, link: { metric, state, threads: chosen.join("."), from: `${from}`, to: `${to}` } };
}

/**
 * Compares rows in any order: their first entry exactly, and the rest as numbers.
 * @param {[string, ...number[]][]} actual
 * @param {[string, ...number[]][]} expected
 * @param {string[]} words
 */
function assertSameRows(actual, expected, words) {
  const [ours, theirs] = [actual, expected].map((rows) => rows.toSorted());
  assert.deepEqual(
    ours.map(([exact]) => exact),
    theirs.map(([exact]) => exact),
    words.join(" "),
  );
  ours.forEach(([exact, ...near], row) =>
    near.forEach((value, at) =>
      assert.ok(Math.abs(value - Number(theirs[row][at + 1])) < TOLERANCE, `${words.join(" ")}: ${exact}`),
    ),
  );
}

for (const name of ["sqlite", "phases"]) {
  test(`every row of every grouping equals report --json under random filters: ${name}`, async () => {
    const sums = new Sums(await folder.unpack(`${name}.html`));
    const { groupings } = sums.profile;
    assert.equal(groupings.length, 7);
    let compared = 0;
    for (let round = 0; round < 140; round++) {
      const [{ filter, flags }, by] = [randomFilter(sums.profile), groupings[round % groupings.length]];
      const words = ["report", `${name}.dwell`, "--limit=0", `--by=${by}`, ...flags];
      const [report, measure] = [folder.json(words), sums.measure(filter)];
      assert.deepEqual(
        [measure.total.value, measure.total.observations],
        [report.total, report.samples],
        words.join(" "),
      );
      const ours = sums.rows(measure, by).map(({ key, own, inclusive }) => {
        const [{ name, module }, { share, low, high }] = [
          sums.grouping(by).subject(key),
          measure.share(inclusive),
        ];
        return [
          [name, module, own.value, inclusive.value, inclusive.observations].join(" "),
          share,
          low,
          high,
        ];
      });
      const theirs = report.rows.map((row) => [
        [row.name, row.module, row.self, row.inclusive, row.samples].join(" "),
        row.share,
        row.low,
        row.high,
      ]);
      assertSameRows(ours, theirs, words);
      compared += ours.length;
    }
    assert.ok(compared > 200, `only ${compared} rows were compared`);
  });

  test(`the table shows the figures of report --json under random filters: ${name}`, async () => {
    const profile = await folder.unpack(`${name}.html`);
    let compared = 0;
    await visit(browser, folder.file(`${name}.html`), async (page) => {
      for (let round = 0; round < 20; round++) {
        const { flags, link } = randomFilter(profile);
        const { rows } = folder.json(["report", `${name}.dwell`, "--limit=0", ...flags]);
        await follow(page, { view: "table", ...link });
        const shown = await cellsOf(page, "Residency");
        assert.ok(shown.length >= Math.min(rows.length, 15), flags.join(" "));
        shown.forEach(([share, range, , , samples, label], at) => {
          assert.equal(share, percent(rows[at].share), flags.join(" "));
          const namesakes = rows.filter((row) => row.name === label);
          const figures = namesakes.map(
            (row) => `${percent(row.low).slice(0, -1)}–${percent(row.high)} ${row.samples}`,
          );
          assert.ok(
            figures.includes(`${range}% ${samples.replaceAll(",", "")}`),
            `${label} ${flags.join(" ")}`,
          );
        });
        compared += shown.length;
      }
    });
    assert.ok(compared > 20, `only ${compared} rows were compared`);
  });
}

/**
 * Runs `check` under random filters that leave `wanted`, a function of SQLite, some cost.
 * @param {string} wanted
 * @param {(sums: Sums, measure: ReturnType<Sums["measure"]>, key: number, flags: string[]) => void} check
 */
async function underFilters(wanted, check) {
  const sums = new Sums(await folder.unpack("sqlite.html"));
  const key = sums.profile.functions.findIndex(({ name }) => name === wanted);
  assert.ok(key >= 0, `${wanted} was not sampled`);
  for (let checked = 0; checked < 8;) {
    const { filter, flags } = randomFilter(sums.profile);
    const measure = sums.measure(filter);
    if (!sums.rows(measure, "function").some((row) => row.key === key)) continue;
    check(sums, measure, key, ["sqlite.dwell", ...flags]);
    checked++;
  }
}

test("callers and callees equal butterfly --json", () =>
  underFilters("sqlite3BtreeIndexMoveto", (sums, measure, key, flags) => {
    const expected = folder.json(["butterfly", "-f", "sqlite3BtreeIndexMoveto", "--limit=0", ...flags]);
    for (const side of ["callers", "callees"]) {
      const found = sums.neighbours(measure, { by: "function", key }, "function", side);
      const ours = found.map(({ key, inclusive }) => [
        `${sums.profile.functions[key].name} ${inclusive.value}`,
      ]);
      assertSameRows(
        ours,
        expected[side].map((row) => [`${row.name} ${row.inclusive}`]),
        flags,
      );
    }
  }));

test("the costs of instructions equal annotate --json", () =>
  underFilters("sqlite3BtreeIndexMoveto", (sums, measure, key, flags) => {
    const { instructions } = folder.json(["annotate", "-f", "sqlite3BtreeIndexMoveto", ...flags]);
    const mnemonics = sums.profile.listings.flatMap((listing) => listing.mnemonics);
    const ours = sums
      .instructions(measure, key)
      .map((cost) => [`${mnemonics[cost.key].split(" ")[0]} ${cost.own.value} ${cost.inclusive.value}`]);
    const costly = instructions.filter((row) => row.inclusive > 0);
    assertSameRows(
      ours,
      costly.map((row) => [`${row.text.split(" ")[0]} ${row.self} ${row.inclusive}`]),
      flags,
    );
  }));

test("both call trees equal tree --json", () =>
  underFilters("main", (sums, measure, _, flags) => {
    for (const inverted of [false, true]) {
      const words = ["tree", "--min-share=0", ...flags, ...(inverted ? ["--inverted"] : [])];
      /** @type {(branch: Branch, depth: number) => [string][]} */
      const below = (branch, depth) =>
        branch
          .children()
          .flatMap((child) => [
            [`${depth} ${sums.profile.functions[child.function].name} ${child.extent}`],
            ...below(child, depth + 1),
          ]);
      const theirs = folder.json(words).rows.map((node) => [`${node.depth} ${node.name} ${node.inclusive}`]);
      assertSameRows(below(sums.callTree(measure, inverted), 0), theirs, words);
    }
  }));

test("samples are drawn in proportion to their weight", async () => {
  const sums = new Sums(await folder.unpack("phases.html"));
  const measure = sums.measure({ metric: 0, threads: [], state: "", from: 0, to: Infinity });
  const points = Array.from({ length: 2000 }, (_, at) => ((at + 0.5) / 2000) * measure.total.value);
  const { samples, states } = sums.profile;
  const running = measure
    .pick(points, null)
    .filter(({ index }) => states[samples.state[index]].activity === "running");
  const expected = folder
    .json(["report", "phases.dwell", "--by=state"])
    .rows.find((row) => row.name === "running");
  assert.ok(Math.abs(running.length / points.length - expected.share) < 0.02);
});
