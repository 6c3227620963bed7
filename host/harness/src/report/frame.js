// What the reports share: their data, heading and theme.
// biome-ignore-all lint/correctness/noUnusedVariables: the scripts after this one use them.

const report = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const tip = byId("tip");

/** Strings among the children become text, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showHeading() {
  document.title = `${report.title} · Trimtab`;
  byId("title").textContent = report.title;
  for (const [topic, line] of report.setting) {
    byId("setting").append(element("div", {}, element("dt", {}, topic), element("dd", {}, line)));
  }
  byId("warnings").append(
    ...report.warnings.map((line) => element("p", { className: "warning" }, line)),
  );
  byId("notes").append(...report.notes.map((line) => element("li", {}, `Note: ${line}`)));
}

/** Starts with the system's theme. @param {() => void} [redraw] */
function offerThemes(redraw) {
  function setTheme(dark) {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light theme" : "Dark theme";
    byId("theme").onclick = () => setTheme(!dark);
    redraw?.();
  }
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  prefersDark.addEventListener("change", () => setTheme(prefersDark.matches));
  setTheme(prefersDark.matches);
}

/** Puts the tip beside `x`, on the side that has room. */
function placeTip(x, top) {
  tip.hidden = false;
  const fits = x + 16 + tip.offsetWidth < document.documentElement.clientWidth;
  tip.style.left = `${Math.max(4, fits ? x + 16 : x - 16 - tip.offsetWidth)}px`;
  tip.style.top = `${Math.max(4, Math.min(top, innerHeight - tip.offsetHeight - 8))}px`;
}

const figure = (name, value) =>
  element("p", { className: "figure" }, element("span", {}, name), element("b", {}, value));
