// Opens the file that is named in speedscope, and prints the cells of its table of functions as JSON.

import { readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, launch } from "../../../../../tests/page/support.js";

const file = resolve(process.argv[2]);
writeFileSync(`${file}.js`, `speedscope.loadFileFromBase64("profile.json", "${readFileSync(file, "base64")}")`);
const viewer = pathToFileURL(join(ROOT, "node_modules/speedscope/dist/release/index.html"));
const browser = await launch();
try {
  const page = await browser.newPage();
  await page.goto(`${viewer}#view=sandwich&localProfilePath=${file}.js`);
  const rows = page.locator("tr:has(td)");
  await rows.first().waitFor();
  const cells = await rows.evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.innerText)));
  console.log(JSON.stringify(cells));
} finally {
  await browser.close();
}
