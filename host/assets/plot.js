// What the charts of the dashboard and of the simulator's report share.
// biome-ignore-all lint/correctness/noUnusedVariables: the scripts after this one use them.
"use strict";

/** @param {string} name @param {string} [alpha] Two hexadecimal digits. */
const colour =
  (name, alpha = "") =>
  () =>
    getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim() + alpha;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} ms */
const utc = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");

const FONT = "11px system-ui, sans-serif";

/** @param {object} more */
const axis = (more) => ({
  stroke: colour("muted"),
  font: FONT,
  labelFont: FONT,
  ticks: { show: false },
  grid: { stroke: colour("line"), width: 1 },
  ...more,
});

/**
 * Labels a time axis with the date at midnight, and otherwise the time of day.
 * @param {unknown} _chart
 * @param {number[]} splits In seconds, as is `step`.
 * @param {number} _axis
 * @param {number} _space
 * @param {number} step
 */
function timeLabels(_chart, splits, _axis, _space, step) {
  const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });
  return splits.map((time) =>
    step >= 86400 || time % 86400 === 0
      ? day.format(time * 1000)
      : utc(time * 1000).slice(11, step < 60 ? 19 : 16),
  );
}

/** A series that holds its value across each column. @param {object} style */
const stepped = (style) => ({
  paths: uPlot.paths.stepped?.({ align: 1 }),
  points: { show: false },
  width: 0,
  ...style,
});
