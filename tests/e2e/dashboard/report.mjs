// The simulator's report, opened as a file.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { browse, button, sees, seesChart } from "./browser.mjs";

const [file = "", label = ""] = process.argv.slice(2);
const address = pathToFileURL(file).href;

await browse(address, async (page) => {
  await page.goto(address);
  await sees(page, label);
  assert.equal(await page.locator("img").count(), 0);
  await seesChart(page);
  await button(page, "Zoom in").click();
  await button(page, "Dark theme").click();
  await button(page, "Light theme").waitFor();
  await seesChart(page);
});
