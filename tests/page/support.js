// Runs dwell and Chromium for the page's tests and its benchmark.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { unpack } from "../../crates/render/page/data.js";

/** @import { Browser, Page } from "playwright-core" */

/** The repository. */
export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const DWELL =
  process.env.DWELL ?? join(process.env.CARGO_TARGET_DIR ?? join(ROOT, "target"), "debug", "dwell");
/** The most that a command may print. */
const OUTPUT_BYTES = 1 << 28;

/** A temporary folder in which dwell runs, with no browser to open. */
export class Folder {
  constructor() {
    this.path = mkdtempSync(join(tmpdir(), "dwell-page-"));
    process.on("exit", () => rmSync(this.path, { recursive: true, force: true }));
  }

  /** @param {string} name */
  file(name) {
    return join(this.path, name);
  }

  /**
   * Runs dwell, however it ends.
   * @param {string[]} words
   * @param {{input?: Buffer, env?: Record<string, string>}} options
   */
  attempt(words, { input, env } = {}) {
    const variables = { ...process.env, BROWSER: "", DISPLAY: "", WAYLAND_DISPLAY: "", ...env };
    const result = spawnSync(DWELL, words, {
      cwd: this.path,
      input,
      env: variables,
      encoding: "utf8",
      maxBuffer: OUTPUT_BYTES,
    });
    assert.ifError(result.error);
    return result;
  }

  /** Runs dwell, which must succeed. @type {Folder["attempt"]} */
  dwell(words, options) {
    const result = this.attempt(words, options);
    assert.equal(result.status, 0, `dwell ${words.join(" ")}: ${result.stderr}`);
    return result;
  }

  /** @param {string[]} words */
  json(words) {
    return JSON.parse(this.dwell([...words, "--json"]).stdout);
  }

  /** Records the SQLite workload as `sqlite.dwell`. */
  recordSqlite() {
    const input = readFileSync(join(ROOT, "benches/workloads/sqlite.sql"));
    this.dwell(["record", "-q", "-o", "sqlite.dwell", "--", workload("sqlite")], { input });
  }

  /**
   * Records two threads that compute, sleep and wait for each other.
   * @param {string} name
   * @param {number} seconds The length of each phase.
   */
  recordPhases(name, seconds) {
    this.dwell(["record", "-q", "-o", name, "--", workload("shares"), "phases", String(seconds)]);
  }

  /**
   * Runs another program, which must succeed.
   * @param {string} line Its words have no spaces.
   */
  run(line) {
    const [program, ...words] = line.split(" ");
    execFileSync(program, words, { cwd: this.path, stdio: "pipe" });
  }

  /**
   * Builds a program of the views' tests.
   * @param {string} name
   */
  build(name) {
    copyFileSync(join(ROOT, `crates/dwell/tests/views/programs/${name}.c`), this.file(`${name}.c`));
    this.run(`cc -O1 -g -pthread ${name}.c -o ${name}`);
  }

  /**
   * The data that a page holds.
   * @param {string} name
   */
  unpack(name) {
    const text = readFileSync(this.file(name), "utf8");
    const [tables, columns] = ["tables", "columns"].map((id) => text.split(`id="${id}">`)[1].split("<")[0]);
    return unpack(tables, columns);
  }
}

/** @param {string} name */
const workload = (name) =>
  execFileSync("python3", [join(ROOT, "benches/workloads.py"), name], { encoding: "utf8" }).trim();

/** Starts `$CHROMIUM`, or the one on the path. */
export function launch() {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert.ok(executablePath, "chromium is not installed; install it, or name a browser in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Opens a page from disk for `use`, which fails if the page reports an error or asks for anything.
 * @param {Browser} browser
 * @param {string} path
 * @param {(page: Page, complaints: string[]) => Promise<void>} use
 */
export async function visit(browser, path, use) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, offline: true });
  const address = pathToFileURL(path).href;
  /** @type {string[]} */
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(String(error.stack)));
  page.on("request", (request) => request.url().split("#")[0] !== address && complaints.push(request.url()));
  try {
    await page.goto(address);
    await page.getByRole("tablist").waitFor();
    await use(page, complaints);
  } finally {
    await page.close();
    assert.deepEqual(complaints, []);
  }
}

/**
 * Follows a link to a state of the open page.
 * @param {Page} page
 * @param {Record<string, string>} state
 */
export const follow = (page, state) =>
  page.evaluate((fragment) => location.assign(`#${fragment}`), String(new URLSearchParams(state)));

/**
 * Waits until the address has caught up with the page, and returns one of its values.
 * @param {Page} page
 * @param {string} key
 */
export async function addressed(page, key) {
  const value = await page.waitForFunction(
    (key) => new URLSearchParams(location.hash.slice(1)).get(key),
    key,
  );
  return String(await value.jsonValue());
}

/**
 * The rows in sight of the list with this label.
 * @param {Page} page
 * @param {string} name
 */
export const rowsOf = (page, name) => page.getByRole("grid", { name }).getByRole("rowgroup").getByRole("row");

/**
 * The text of each cell of those rows.
 * @param {Page} page
 * @param {string} name
 */
export const cellsOf = (page, name) =>
  rowsOf(page, name).evaluateAll((rows) =>
    rows.map((row) => [...row.children].map((cell) => cell.textContent ?? "")),
  );

/**
 * @param {Page} page
 * @param {string} name
 */
export const openTab = (page, name) => page.getByRole("tab", { name }).click();

/** @param {number} share */
export const percent = (share) => `${(share * 100).toFixed(1)}%`;
