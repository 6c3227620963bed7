// What someone sees who follows the demo's link, in either theme and in a narrow window.

import assert from "node:assert/strict";
import { browse, button, link, sees, seesChart } from "./browser.mjs";

const [address = ""] = process.argv.slice(2);
const home = new URL("/", address).href;

await browse(home, async (page) => {
  await page.goto(address);
  await page.locator("tr", { hasText: "Faulting" }).waitFor();
  assert.equal(page.url(), `${home}#/`);
  await page.locator("tr", { hasText: "Shadow" }).getByRole("link").click();
  await seesChart(page);
  await link(page, "Rollout").click();
  await sees(page, "Where it disagreed");

  const ink = () => page.evaluate(() => getComputedStyle(document.body).color);
  const light = await ink();
  await button(page, "Theme").click();
  await page.reload();
  assert.notEqual(await ink(), light);

  await page.setViewportSize({ width: 380, height: 800 });
  for (const [path, text = ""] of [
    ["scalers/shop", "See the latest decision"],
    ["scalers/shop/decisions/latest", "Inputs"],
    ["scalers", "Faulting"],
    ["policies", "Built in"],
  ]) {
    await page.goto(`${home}#/${path}`);
    await sees(page, text);
    assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), path);
  }
});
