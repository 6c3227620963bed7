"use strict";
/* global uPlot */

/**
 * A run's timeline: each list has one entry for each column.
 * @typedef {object} Run
 * @property {string} label
 * @property {object} settings
 * @property {number} startMs
 * @property {number} widthMs
 * @property {number[]} load In replicas' worth of work, as is `shortfall`.
 * @property {number[]} shortfall
 * @property {number[]} ready
 * @property {number[]} starting
 * @property {number[]} billed
 * @property {(number | null)[]} p95 In seconds.
 * @property {number[]} timedOut In ten-thousandths of the requests.
 * @property {number[]} events
 * @property {number[][][]} decisions Offset, count before and after, fault, and index of reason.
 * @property {string[]} reasons
 */

/** @param {number} time In seconds. */
const duration = (time) =>
  time > 0 && time < 1 ? `${compact.format(time * 1000)} ms` : `${compact.format(time)} s`;

/**
 * Calls `paint` with the left edge and the width of each visible column that passes `test`.
 * It is at least a pixel wide, so that no peak is lost when zoomed out.
 */
function eachColumn(chart, fill, test, paint) {
  const times = chart.data[0];
  const [first, last] = [chart.scales.x.min, chart.scales.x.max].map((time) =>
    chart.valToIdx(time),
  );
  const { ctx, bbox } = chart;
  ctx.save();
  ctx.fillStyle = fill();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  ctx.beginPath();
  for (let at = Math.max(first - 1, 0); at <= Math.min(last, times.length - 2); at++) {
    if (!test(at)) continue;
    const [left, right] = [at, at + 1].map((edge) => chart.valToPos(times[edge], "x", true));
    paint(at, left, Math.max(right - left, uPlot.pxRatio));
  }
  ctx.fill();
  ctx.restore();
}

/** A `paint` for `eachColumn` that fills between the two values that `edges` gives. */
const paintBand = (chart, edges) => (at, left, width) => {
  const [bottom, top] = edges(at).map((value) => chart.valToPos(value, "y", true));
  chart.ctx.rect(left, top, width, Math.max(bottom - top, uPlot.pxRatio));
};

/** Writes a label, and a dashed line, across a chart at a value. */
function drawLevel(chart, value, label) {
  const { ctx, bbox } = chart;
  const y = Math.round(chart.valToPos(value, "y", true));
  ctx.save();
  ctx.strokeStyle = ctx.fillStyle = colour("muted")();
  ctx.lineWidth = uPlot.pxRatio;
  ctx.setLineDash([4 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
  ctx.beginPath();
  ctx.moveTo(bbox.left, y);
  ctx.lineTo(bbox.left + bbox.width, y);
  ctx.stroke();
  ctx.font = FONT.replace("11", String(11 * uPlot.pxRatio));
  ctx.textAlign = "left";
  ctx.textBaseline = "bottom";
  ctx.fillText(label, bbox.left + 4, y - 2);
  ctx.restore();
}

/**
 * Draws a run's load against its capacity, and its latency below.
 * @param {HTMLElement} parent
 * @param {Run} run
 * @param {{warmUpMs: number, runs: Run[]}} report
 * @param {{zoomed: Function, pointed: Function}} on
 * @returns {uPlot[]}
 */
// biome-ignore lint/correctness/noUnusedVariables: page.js calls it.
function drawRun(parent, run, report, on) {
  // One more point than columns, so that the last has its width.
  const closed = (values) => [...values, values.at(-1)];
  const times = closed(run.load).map((_, at) => (run.startMs + at * run.widthMs) / 1000);
  const fadeWarmUp = (chart) => {
    const end = (run.startMs + report.warmUpMs) / 1000;
    eachColumn(
      chart,
      colour("muted", "26"),
      (at) => times[at] < end,
      (_, left, width) => chart.ctx.rect(left, chart.bbox.top, width, chart.bbox.height),
    );
  };
  // Runs share a scale, to be compared by eye, unless another's peak would flatten this one.
  const highest = (chart, keys, least) => {
    const [first, last] = chart.series[0].idxs ?? [0, times.length];
    const visible = (each) => keys.map((key) => Math.max(...each[key].slice(first, last + 1)));
    const own = Math.max(least, ...visible(run));
    const peers = report.runs.filter((each) => each.load && each.target === run.target);
    const shared = Math.max(own, ...peers.flatMap(visible));
    return [0, 1.08 * (shared > 2.5 * own ? own : shared)];
  };
  const chart = ({ height, keys, least, timeAxis, valueAxis, series, under, over }) =>
    new uPlot(
      {
        width: parent.clientWidth,
        height,
        padding: [8, 16, timeAxis.size ? 0 : 6, 0],
        legend: { show: false },
        tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC"),
        cursor: { y: false, points: { show: false }, sync: { key: "report" } },
        scales: { y: { range: (self) => highest(self, keys, least) } },
        axes: [
          axis({ space: 80, values: timeLabels, ...timeAxis }),
          axis({ size: 46, labelSize: 16, space: 26, ...valueAxis }),
        ],
        series: [{}, ...series.map(stepped)],
        hooks: {
          drawAxes: [under],
          draw: [over, fadeWarmUp],
          setScale: [(self, key) => key === "x" && on.zoomed(self.scales.x.min, self.scales.x.max)],
          setCursor: [on.pointed],
        },
      },
      [times, ...keys.map((key) => closed(run[key]))],
      parent,
    );

  const capacity = chart({
    height: report.runs.length > 1 ? 190 : 350,
    keys: ["ready", "load", "billed"],
    least: 1,
    timeAxis: { size: 0, values: () => [] },
    valueAxis: { label: "replicas", values: (_, splits) => splits.map(compact.format) },
    series: [
      { stroke: colour("ready"), fill: colour("ready", "24"), width: 1.25 },
      { stroke: colour("load"), width: 1 },
      { paths: () => null },
    ],
    under(self) {
      const band = paintBand(self, (at) => [run.billed[at] - run.starting[at], run.billed[at]]);
      eachColumn(self, colour("starting", "b0"), (at) => run.starting[at] > 0, band);
    },
    over(self) {
      const band = paintBand(self, (at) => [run.load[at] - run.shortfall[at], run.load[at]]);
      eachColumn(self, colour("short"), (at) => run.shortfall[at] > 0, band);
    },
  });
  const latency = chart({
    height: report.runs.length > 1 ? 104 : 180,
    keys: ["p95"],
    least: 1.3 * run.objective,
    timeAxis: { size: 26 },
    valueAxis: { label: "p95", space: 22, values: (_, splits) => splits.map(duration) },
    series: [{ stroke: colour("latency"), fill: colour("latency", "1c"), width: 1 }],
    under(self) {
      eachColumn(
        self,
        colour("short", "70"),
        (at) => run.timedOut[at] > 0,
        (_, left, width) => self.ctx.rect(left, self.bbox.top, width, self.bbox.height),
      );
    },
    over: (self) => drawLevel(self, run.objective, "objective"),
  });
  return [capacity, latency];
}
