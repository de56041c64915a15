// One measurement for page.py: `page.js dwell|speedscope|filter FILE` prints milliseconds as JSON.

import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, launch } from "../tests/page/support.js";

/** @import { Page } from "playwright-core" */

const VIEWS = ["overview", "flame", "inverted", "table", "tree", "graph", "butterfly", "source", "samples"];
const RANGES = 5;

/**
 * From the start of navigation to the end of the first frame after the title names the profile.
 * @param {Page} page
 * @param {string} address
 */
async function load(page, address) {
  await page.addInitScript(() => {
    window.afterFrame = () =>
      new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))));
    window.drawn = new Promise((done) => {
      const watch = new MutationObserver(() => / [-–] /.test(document.title) && done(window.afterFrame()));
      watch.observe(document, { childList: true, subtree: true });
    });
  });
  await page.goto(address, { waitUntil: "commit" });
  return { "first picture, ms": await page.evaluate(() => window.drawn) };
}

/** @type {Record<string, (page: Page, file: string) => Promise<Record<string, number>>>} */
const TASKS = {
  dwell: (page, file) => load(page, `${pathToFileURL(file)}#view=flame`),

  // This is how speedscope's own command hands a file to its page.
  speedscope(page, file) {
    const words = [basename(file), readFileSync(file, "base64")].map((word) => JSON.stringify(word));
    writeFileSync(`${file}.js`, `speedscope.loadFileFromBase64(${words})`);
    const viewer = pathToFileURL(join(ROOT, "node_modules/speedscope/dist/release/index.html"));
    return load(page, `${viewer}#localProfilePath=${file}.js`);
  },

  // Each range is new to the page and keeps nearly all samples, which is the most work.
  async filter(page, file) {
    await TASKS.dwell(page, file);
    const figures = {};
    for (const [at, view] of VIEWS.entries()) {
      const fragment = view === "inverted" ? "view=flame&inverted=true" : `view=${view}`;
      const times = [];
      for (let range = 0; range <= RANGES; range++) {
        const step = async (/** @type {string} */ fragment) => {
          const start = await window.afterFrame();
          location.assign(fragment);
          return (await window.afterFrame()) - start;
        };
        times.push(await page.evaluate(step, `#${fragment}&from=${(at * 10 + range + 1) * 1e6}`));
      }
      // The first step opened the view.
      figures[view] = times.slice(1).sort((a, b) => a - b)[RANGES >> 1];
    }
    return figures;
  },
};

const [task, file] = process.argv.slice(2);
const browser = await launch();
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  console.log(JSON.stringify(await TASKS[task](page, file)));
} finally {
  await browser.close();
}
