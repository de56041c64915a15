// What a reader does with the page.

import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { after, before, test } from "node:test";
import { Folder, addressed, cellsOf, follow, launch, openTab, percent, rowsOf, visit } from "./support.js";

/** @import { Page } from "playwright-core" */

const FRAME_HEIGHT = 20;
const folder = new Folder();
const browser = await launch();
after(() => browser.close());
before(() => {
  folder.recordSqlite();
  folder.recordPhases("old.dwell", 0.1);
  folder.recordPhases("phases.dwell", 0.4);
  for (const name of ["sqlite", "phases"]) folder.dwell(["view", `${name}.dwell`, "-o", `${name}.html`]);
  folder.dwell(["view", "phases.dwell", "--base", "old.dwell", "-o", "base.html"]);
});

/** @param {Page} page */
const selected = (page) => page.locator("footer .subject .name").textContent();

/**
 * Points at the leftmost frame of each row in turn, and stops on the first that `wanted` accepts.
 * @param {Page} page
 * @param {(name: string) => boolean} wanted
 */
async function pointAtFrame(page, wanted) {
  const { x, y, height } = await page.getByRole("img", { name: "Flame graph" }).boundingBox();
  for (let top = y + FRAME_HEIGHT / 2; top < y + height; top += FRAME_HEIGHT) {
    await page.mouse.move(x + 2, top);
    const name = await page.locator(".tooltip strong").textContent();
    if (wanted(name)) return { name, x: x + 2, y: top };
  }
  assert.fail("no such frame");
}

test("overview, flame, butterfly, line, source, samples: on SQLite", () =>
  visit(browser, folder.file("sqlite.html"), async (page) => {
    const [hottest] = folder.json(["report", "sqlite.dwell", "--state=running", "--sort=self"]).rows;
    assert.match(await page.locator(".facts").innerText(), /sqlite[^]*exit status 0/);
    assert.equal(
      await page.locator(".card", { hasText: "Hottest" }).locator(".name").first().textContent(),
      hottest.name,
    );

    await openTab(page, "Flame graph");
    const frame = await pointAtFrame(page, (name) => name === "sqlite3VdbeExec");
    await page.mouse.click(frame.x, frame.y);
    assert.equal(await selected(page), "sqlite3VdbeExec");

    await page.getByRole("button", { name: "Callers and callees" }).click();
    const [callee] = folder.json(["butterfly", "sqlite.dwell", "-f", "sqlite3VdbeExec"]).callees;
    assert.deepEqual((await cellsOf(page, "Callees"))[0], [percent(callee.share), callee.name]);
    await rowsOf(page, "Callees").first().click();
    assert.equal(await selected(page), callee.name);
    await page.getByRole("button", { name: "Back" }).click();
    await page.locator(".focus h2", { hasText: "sqlite3VdbeExec" }).waitFor();
    await page.getByRole("button", { name: "Forward" }).click();
    await page.locator(".focus h2", { hasText: callee.name }).waitFor();

    await page.getByRole("button", { name: "By line" }).click();
    await rowsOf(page, "Callers").first().click();
    const place = await page.locator(".focus h2").textContent();
    assert.equal(place, `sqlite3.c:${callee.line}`);
    const text = readFileSync(callee.file, "utf8").split("\n")[callee.line - 1].trim();

    await page.locator("footer").getByRole("button", { name: "Source" }).click();
    assert.ok((await page.locator(".source [aria-selected=true]").textContent()).includes(text));
    assert.match(
      await page.locator(".instructions [aria-selected=true]").textContent(),
      new RegExp(`call +${callee.name}`),
    );

    await page.getByRole("button", { name: "Show me some samples" }).click();
    const cards = await page.locator(".samples .card").all();
    assert.equal(cards.length, 6);
    for (const card of cards) assert.ok((await card.locator(".chosen").textContent()).endsWith(place + text));

    const drawn = await page.locator(".samples").innerText();
    await page.reload();
    assert.equal(await page.locator(".samples").innerText(), drawn, "the address holds the whole state");
  }));

test("the page of SQLite is under 1 MB", () => {
  assert.ok(statSync(folder.file("sqlite.html")).size < 1e6);
});

test("the flame graph zooms, searches and inverts", () =>
  visit(browser, folder.file("sqlite.html"), async (page) => {
    const { rows } = folder.json(["report", "sqlite.dwell", "--sort=self", "--limit=0"]);
    await openTab(page, "Flame graph");
    await page.getByRole("button", { name: "Inverted" }).click();
    const frame = await pointAtFrame(page, (name) => name !== "all");
    assert.equal(frame.name, rows[0].name);
    await page.mouse.dblclick(frame.x, frame.y);
    await page.mouse.move(1200, frame.y);
    assert.equal(await page.locator(".tooltip strong").textContent(), frame.name);
    await page.getByRole("button", { name: "Reset zoom" }).click();
    await page.mouse.move(900, frame.y);
    assert.notEqual(await page.locator(".tooltip strong").textContent(), frame.name);
    await page.getByRole("searchbox").fill("^sqlite3btreeinsert$");
    const { share } = rows.find(({ name }) => name === "sqlite3BtreeInsert");
    assert.ok((await page.locator(".flame .remarks").textContent()).includes(`Matches: ${percent(share)}`));
  }));

test("the tree opens the way to a search", () =>
  visit(browser, folder.file("sqlite.html"), async (page) => {
    await follow(page, { view: "tree", search: "^balance_nonroot$" });
    assert.equal(await page.locator(".calls [aria-selected=true] .found").textContent(), "balance_nonroot");
  }));

test("a drag, a thread, a state and a metric each sum the views again", () =>
  visit(browser, folder.file("phases.html"), async (page) => {
    const flags = [];
    const check = async () => {
      const { rows, samples } = folder.json(["report", "phases.dwell", ...flags]);
      assert.ok(
        (await page.getByRole("status").textContent()).replaceAll(",", "").includes(` in ${samples} sample`),
      );
      const shown = (await cellsOf(page, "Residency")).slice(0, 12).map(([share]) => share);
      assert.deepEqual(
        shown,
        rows.slice(0, 12).map(({ share }) => percent(share)),
      );
    };
    await openTab(page, "Table");
    const { x, y, width } = await page.locator(".ruler").boundingBox();
    await page.mouse.move(x + width * 0.05, y + 30);
    await page.mouse.down();
    await page.mouse.move(x + width * 0.7, y + 30);
    await page.mouse.up();
    flags.push(`--from=${await addressed(page, "from")}ns`, `--to=${await addressed(page, "to")}ns`);
    await check();
    await rowsOf(page, "Threads").getByText("shares").click();
    flags.push("--thread=shares");
    await check();
    await page.getByRole("button", { name: "running" }).click();
    flags.push("--state=running");
    await check();
    await page.getByRole("button", { name: "cpu" }).click();
    flags.push("--metric=cpu");
    await check();
    await page.getByRole("button", { name: "Clear filters" }).click();
    flags.splice(0, 3);
    await check();
  }));

test("the graph has the weights of dwell graph, and follows the filters", () =>
  visit(browser, folder.file("phases.html"), async (page) => {
    await openTab(page, "Call graph");
    const edges = async () => (await page.locator(".edge text").allTextContents()).sort();
    const dot = folder.dwell(["graph", "phases.dwell", "--nodes=28", "--format=dot", "-o", "-"]).stdout;
    const expected = [...dot.matchAll(/->.*?([\d.]+%)/g)].map(([, share]) => share).sort();
    assert.deepEqual(await edges(), expected);
    await page.getByRole("button", { name: "running" }).click();
    assert.notDeepEqual(await edges(), expected);
    const { rows } = folder.json(["report", "phases.dwell", "--limit=0", "--state=running"]);
    const figures = await page.locator(".node", { hasText: /^main/ }).locator("text").last().textContent();
    assert.equal(figures.split(" ")[0], percent(rows.find(({ name }) => name === "main").share));
  }));

test("the keyboard alone sorts, searches, selects and moves between views", () =>
  visit(browser, folder.file("sqlite.html"), async (page) => {
    const press = async (/** @type {string} */ keys) => {
      for (const key of keys.split(" ")) await page.keyboard.press(key);
    };
    await press("3");
    await page.getByRole("button", { name: "Self" }).press("Enter");
    const [hottest] = folder.json(["report", "sqlite.dwell", "--sort=self"]).rows;
    await press("ArrowDown");
    assert.equal(await selected(page), hottest.name);
    await press("/");
    await page.keyboard.type("^sqlite3VdbeExec$");
    await press("Enter ArrowDown Enter");
    assert.equal(await page.locator(".focus h2").textContent(), "sqlite3VdbeExec");
    await press("Escape 4");
    assert.equal(await page.locator(".calls [aria-selected=true] .name").textContent(), "sqlite3VdbeExec");
    await press("ArrowLeft ArrowLeft");
    assert.equal(await selected(page), "sqlite3Step");
    await press("2 ArrowDown ArrowDown");
    assert.equal(await selected(page), folder.json(["tree", "sqlite.dwell"]).rows[1].name);
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await press("t");
    assert.notEqual(await background(), light);
  }));

test("--base shows the verdicts of dwell diff in the table and the flame graph", () =>
  visit(browser, folder.file("base.html"), async (page) => {
    for (const state of ["", "waiting"]) {
      const { rows } = folder.json([
        "diff",
        "old.dwell",
        "phases.dwell",
        ...(state ? [`--state=${state}`] : []),
      ]);
      await follow(page, { view: "table", state });
      const shown = (await cellsOf(page, "Changes"))
        .slice(0, 10)
        .map((cells) => [cells[6], cells[5] !== "noise"]);
      assert.deepEqual(
        shown,
        rows.slice(0, 10).map((row) => [row.name, row.significant]),
      );
    }
    await openTab(page, "Flame graph");
    await pointAtFrame(page, (name) => name === "all");
    assert.match(await page.getByRole("tooltip").textContent(), /→ .*\(\+.*beyond noise/);
    await rowsOf(page, "Threads").getByText("partner").click();
    assert.match(await page.locator(".flame .comparison").textContent(), /Not compared/);
  }));

test("every view stands any address, and fits a small laptop", () =>
  visit(browser, folder.file("base.html"), async (page) => {
    await page.setViewportSize({ width: 1024, height: 600 });
    const states = [
      {
        selection: "line.99999999",
        threads: "7.x",
        from: "9",
        to: "3",
        zoom: "1.2.3",
        by: "?",
        sort: "-",
        search: "([",
      },
      { from: "999999999999999" },
      { selection: "module.0", metric: "cpu", inverted: "true", compare: "false", by: "process" },
      { selection: "function.1", state: "waiting", lines: "true", inverted: "true" },
    ];
    for (const view of ["overview", "flame", "table", "tree", "graph", "butterfly", "source", "samples"]) {
      for (const state of states) {
        await follow(page, { view, ...state });
        assert.notEqual((await page.getByRole("tabpanel").innerText()).trim(), "");
        assert.deepEqual(
          await page.evaluate(() => [
            document.documentElement.scrollWidth,
            document.documentElement.scrollHeight,
          ]),
          [1024, 600],
        );
      }
    }
  }));
