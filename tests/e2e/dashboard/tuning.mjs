// The report of a search, opened as a file.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { browse, button, sees } from "./browser.mjs";

const [file = "", label = ""] = process.argv.slice(2);
const address = pathToFileURL(file).href;

await browse(address, async (page) => {
  await page.goto(address);
  await sees(page, label);
  assert.equal(await page.locator("img").count(), 0);
  await sees(page, "Settings: tuned");
  assert.equal(await page.locator("circle.tuned").count(), 2);
  assert.ok((await page.locator("circle.tried").count()) > 1);
  await page.locator("circle.given").last().press("Enter");
  await sees(page, "Settings: as given");
  await button(page, "Dark theme").click();
  await button(page, "Light theme").waitFor();
});
