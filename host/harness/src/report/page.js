/* global uPlot, compact, drawRun, duration, utc, and those of frame.js */

/** @type {uPlot[]} */
const charts = [];
/** Not green: the lowest share of misses may still be far too high. */
const LOWEST = { className: "lowest", title: "The lowest of the runs with no faults" };

function showScorecard() {
  const headings = ["Scorecard", ...report.labels, "floor"];
  const row = ({ name, meaning, cells, floor, lowest }) =>
    element(
      "tr",
      {},
      element("th", { scope: "row", title: meaning }, name),
      ...[...cells, floor].map((cell, at) =>
        element("td", lowest.includes(at) ? LOWEST : {}, cell),
      ),
    );
  document
    .querySelector("table")
    .append(
      element(
        "thead",
        {},
        element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text))),
      ),
      element("tbody", {}, ...report.rows.map(row)),
    );
}

/** Shows what happened in one column, beside the chart's cursor. */
function showTip(run, at, chart) {
  const decision = ([offset, before, after, fault, reason]) =>
    element(
      "p",
      { className: fault ? "decision fault" : "decision" },
      element("time", {}, utc(run.startMs + offset).slice(11)),
      element(
        "b",
        {},
        before !== after ? `${before} → ${after}` : fault ? "fault" : `stays ${after}`,
      ),
      run.reasons[reason],
    );
  const rate = compact.format(run.load[at] * run.replicaRate);
  const unlisted = run.events[at] - run.decisions[at].length;
  tip.replaceChildren(
    ...[
      element("b", {}, utc(run.startMs + at * run.widthMs)),
      figure("Load", `${compact.format(run.load[at])} replicas (${rate} a second)`),
      figure("Ready", String(run.ready[at])),
      run.starting[at] > 0 && figure("Starting", String(run.starting[at])),
      run.p95[at] !== null && figure(run.latency, duration(run.p95[at])),
      run.timedOut[at] > 0 && figure("Timed out", `${run.timedOut[at] / 100}%`),
      ...run.decisions[at].map(decision),
      unlisted > 0 && element("p", { className: "decision" }, `and ${unlisted} more`),
    ].filter(Boolean),
  );
  const box = chart.over.getBoundingClientRect();
  placeTip(box.left + chart.cursor.left, box.top);
}

/** Shows the same stretch of time, kept within the trace, on every chart. */
function showTimes(from, until) {
  const times = charts[0].data[0];
  const [start, end] = [times[0], times.at(-1)];
  const length = Math.min(Math.max(until - from, 8 * (times[1] - start)), end - start);
  const min = Math.max(start, Math.min(from, end - length));
  for (const chart of charts) {
    const { x } = chart.scales;
    if (Math.abs(x.min - min) + Math.abs(x.max - min - length) > 1e-3) {
      chart.batch(() => chart.setScale("x", { min, max: min + length }));
    }
  }
}

function zoom(factor, around) {
  const { min, max } = charts[0].scales.x;
  const centre = around ?? (min + max) / 2;
  showTimes(centre - (centre - min) * factor, centre + (max - centre) * factor);
}

const showAll = () => showTimes(-Infinity, Infinity);

/** Lets the keyboard do what the mouse does. */
function addKeys(area, run, chart) {
  const last = run.load.length - 1;
  const middleOf = (column) => (run.startMs + (column + 0.5) * run.widthMs) / 1000;
  let at = 0;
  area.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { min, max } = chart.scales.x;
    if (middleOf(at) < min || middleOf(at) > max) at = columnAt(run, (min + max) / 2);
    const move = (direction) => {
      const stride = event.shiftKey ? 1 : Math.ceil(((max - min) * 1000) / run.widthMs / 200);
      do at += direction * stride;
      while (event.shiftKey && run.events[at] === 0);
    };
    const action = {
      ArrowLeft: () => move(-1),
      ArrowRight: () => move(1),
      Home: () => (at = 0),
      End: () => (at = last),
      "+": () => zoom(0.5, middleOf(at)),
      "=": () => zoom(0.5, middleOf(at)),
      "-": () => zoom(2, middleOf(at)),
      0: showAll,
    }[event.key];
    if (event.key === "Escape") tip.hidden = true;
    if (!action) return;
    event.preventDefault();
    action();
    at = Math.max(0, Math.min(at, last));
    const [time, shown] = [middleOf(at), chart.scales.x];
    const half = (shown.max - shown.min) / 2;
    if (time < shown.min || time > shown.max) showTimes(time - half, time + half);
    for (const each of charts) each.setCursor({ left: each.valToPos(time, "x"), top: 1 }, false);
    showTip(run, at, chart);
  });
  area.addEventListener("blur", () => (tip.hidden = true));
  area.addEventListener("mouseleave", () => (tip.hidden = true));
}

/** @param {number} time In seconds. */
function columnAt(run, time) {
  const at = Math.floor((time * 1000 - run.startMs) / run.widthMs);
  return Math.max(0, Math.min(at, run.load.length - 1));
}

/** When many columns share a pixel, the one that most deserves a look. */
function columnUnder(run, chart) {
  const under = (offset) => columnAt(run, chart.posToVal(chart.cursor.left + offset, "x"));
  const weight = (at) => run.shortfall[at] + run.events[at];
  let best = under(0);
  for (let at = under(-1); at <= under(1); at++) if (weight(at) > weight(best)) best = at;
  return best;
}

/** What each of several policies proposed, and how often it won. */
function memberTable({ members }) {
  const row = ([name, cells], index) =>
    element(
      "tr",
      {},
      element("th", {}, name),
      ...cells.map((cell) => element(index ? "td" : "th", {}, cell)),
    );
  return members.length ? [element("table", { className: "members" }, ...members.map(row))] : [];
}

function showRun(run) {
  if (!run.load) return;
  const headline = [
    ["Cost ", run.cost],
    ["Missed objective ", run.missed],
  ].flatMap(([name, cell]) => [name, element("b", {}, cell)]);
  const heading = element(
    "div",
    { className: "heading" },
    element("h2", {}, run.label),
    element("p", {}, ...headline),
  );
  if (Object.keys(run.settings).length)
    heading.append(element("code", {}, JSON.stringify(run.settings)));
  const area = element("div", {
    className: "charts",
    tabIndex: 0,
    role: "application",
    ariaLabel: `Load, capacity and latency of ${run.label}`,
  });
  area.setAttribute("aria-describedby", "help");
  byId("runs").append(
    element("article", { className: "card run" }, heading, ...memberTable(run), area),
  );

  const own = drawRun(area, run, report, {
    zoomed: (from, until) => queueMicrotask(() => showTimes(from, until)),
    pointed(chart) {
      if (chart.over.matches(":hover") && chart.cursor.left >= 0) {
        showTip(run, columnUnder(run, chart), chart);
      }
    },
  });
  charts.push(...own);
  addKeys(area, run, own[0]);
  new ResizeObserver(() => {
    for (const chart of own) chart.setSize({ width: area.clientWidth, height: chart.height });
  }).observe(area);
  if (run.widthMs > report.tickMs) {
    byId("resolution").textContent =
      `Each point is the worst of ${run.widthMs / report.tickMs} ticks: the highest load and latency, and the fewest ready.`;
  }
}

offerThemes(() => {
  for (const chart of charts) chart.redraw(false);
});
showHeading();
showScorecard();
report.runs.forEach(showRun);
byId("zoom-in").onclick = () => zoom(0.5);
byId("zoom-out").onclick = () => zoom(2);
byId("zoom-reset").onclick = showAll;
