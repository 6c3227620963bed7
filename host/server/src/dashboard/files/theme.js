"use strict";
// Not a module, so that it runs before the first paint.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const THEME_KEY = "trimtab-theme";

function applyTheme() {
  const system = systemIsDark.matches ? "dark" : "light";
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? system;
  dispatchEvent(new Event("themechange"));
}

/** Switching back to the system's theme follows the system again. */
// biome-ignore lint/correctness/noUnusedVariables: main.js calls it.
function switchTheme() {
  const dark = document.documentElement.dataset.theme !== "dark";
  if (dark === systemIsDark.matches) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, dark ? "dark" : "light");
  applyTheme();
}

systemIsDark.addEventListener("change", applyTheme);
applyTheme();
