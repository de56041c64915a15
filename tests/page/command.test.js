// What `dwell view` puts into a page, and what it keeps out.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Folder, launch, openTab, visit } from "./support.js";

const MARKUP = "</script><img/src=x/onerror=alert(1)>";
const SOURCE = `#include <time.h>
volatile long sink;
__attribute__((noinline)) void spin(void) {
    while (clock() < CLOCKS_PER_SEC / 4) for (int i = 0; i < 1000000; i++) sink++; // private ${MARKUP}
}
int main(void) { spin(); return 0; }
`;
const folder = new Folder();
const browser = await launch();
after(() => browser.close());

/** @param {string} line */
const run = (line) => execFileSync(line.split(" ")[0], line.split(" ").slice(1), { cwd: folder.path });

before(() => {
  writeFileSync(folder.file("app.c"), SOURCE);
  run("cc -O1 -g app.c -o app");
  run(`objcopy --strip-debug --redefine-sym spin=${MARKUP.replaceAll("=", ":")} app renamed`);
  folder.dwell(["record", "-q", "--", "./app", MARKUP]);
  folder.dwell(["record", "-q", "-o", "renamed.dwell", "--", "./renamed"]);
});

/**
 * Makes a page, and says whether the program's source is in it.
 * @param {string[]} words
 */
async function quotes(...words) {
  const { stderr } = folder.dwell(["view", ...words]);
  const holds = JSON.stringify((await folder.unpack("profile.html")).source).includes("private");
  if (holds) assert.match(stderr, /holds source text from \d+ files?; --no-source leaves it out/);
  return holds;
}

test("the command says when the page holds source, and --no-source leaves it out", async () => {
  assert.ok(await quotes());
  assert.ok(!(await quotes("--no-source")));
  assert.doesNotMatch(folder.dwell(["view", "--no-source"]).stderr, /source/);
  await visit(browser, folder.file("profile.html"), async (page) => {
    await openTab(page, "Source");
    assert.match(await page.locator(".code .gaps").textContent(), /--no-source/);
  });
});

test("a file that a profile only names stays out, unless the user gives its folder", async () => {
  renameSync(folder.file("app.c"), folder.file("away.c"));
  folder.dwell(["record", "-q", "-o", "foreign.dwell", "--", "./app"]);
  writeFileSync(folder.file("app.c"), `${SOURCE}// Another file at the same path.\n`);
  try {
    assert.ok(!(await quotes("foreign.dwell")), "the profile has no hash");
    assert.ok(!(await quotes()), "the profile has another hash");
    assert.ok(await quotes("foreign.dwell", "--source-dir", "."));
  } finally {
    renameSync(folder.file("away.c"), folder.file("app.c"));
  }
});

test("markup in names, arguments and source stays text in every view", async () => {
  const cases = [
    ["profile.dwell", MARKUP, ["Overview", "Butterfly", "Source", "Samples"]],
    [
      "renamed.dwell",
      MARKUP.replaceAll("=", ":"),
      ["Overview", "Table", "Call tree", "Call graph", "Butterfly", "Source", "Samples"],
    ],
  ];
  for (const [file, text, tabs] of cases) {
    folder.dwell(["view", file]);
    await visit(browser, folder.file("profile.html"), async (page) => {
      for (const tab of tabs) {
        await openTab(page, tab);
        assert.ok(
          (await page.locator("main > div:not([hidden])").textContent()).includes(text),
          `${file}: ${tab}`,
        );
        assert.equal(await page.locator("img").count(), 0);
      }
    });
  }
});

test("the page's policy refuses requests and markup", async () => {
  folder.dwell(["view"]);
  await visit(browser, folder.file("profile.html"), async (page, complaints) => {
    const policy = await page.locator("meta[http-equiv]").getAttribute("content");
    assert.match(
      policy,
      /^default-src 'none'; script-src 'sha256-[^']+'; style-src 'sha256-[^']+'; base-uri 'none'; form-action 'none';/,
    );
    // Without the policy this would succeed, and it needs no network.
    await assert.rejects(page.evaluate(() => fetch("data:text/plain,x").then(() => {})));
    await assert.rejects(
      page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b></b>")),
      /TrustedHTML/,
    );
    assert.ok(complaints.splice(0).some((text) => text.includes("Content Security Policy")));
  });
});

test("it opens the browser where there is one, and otherwise prints the path", async () => {
  const printed = `${folder.file("profile.html")}\n`;
  const env = { BROWSER: `sh -c 'echo "$0" > opening && mv opening opened'` };
  assert.equal(folder.dwell(["view"]).stdout, printed);
  assert.equal(folder.dwell(["view"], { env: { BROWSER: "./no-such-browser" } }).stdout, printed);
  assert.equal(folder.dwell(["view", "--no-open"], { env }).stdout, printed);
  assert.equal(folder.dwell(["view"], { env }).stdout, "");
  for (let tries = 0; tries < 400 && !existsSync(folder.file("opened")); tries++) await setTimeout(50);
  assert.equal(readFileSync(folder.file("opened"), "utf8"), printed);
});

test("bad input gets one line of error, and a profile without samples gets a page", async () => {
  for (const words of [["app.c"], ["--base", "none.dwell"], ["--metric", "none"], ["-o", "none/page.html"]]) {
    const { status, stderr } = folder.attempt(["view", ...words]);
    assert.equal(status, 1);
    assert.match(stderr, /^dwell: .*\n$/);
  }
  folder.dwell(["view", "--from", "1h"]);
  await visit(browser, folder.file("profile.html"), async (page) => {
    assert.match(await page.locator(".facts").innerText(), /Narrowed by\s+--from 3600s/);
    await openTab(page, "Flame graph");
    assert.match(await page.getByRole("tabpanel").innerText(), /no wall samples/);
  });
});
