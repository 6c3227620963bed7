// A chart over time, with a legend that reads out the values under the pointer or the keyboard.

import { box, el, useLayoutEffect, useRef, useState } from "../dom.js";
import { number } from "../format.js";

/**
 * @typedef {object} Line
 * @property {string} label
 * @property {string} tone A colour of theme.css.
 * @property {(number | null)[]} values Null leaves a gap.
 * @property {"area" | "steps" | "dashes"} [shape] Default: a plain line.
 *
 * @typedef {object} Props
 * @property {string} title
 * @property {number[]} times In milliseconds.
 * @property {Line[]} lines Another set of lines needs another `key`.
 * @property {number} height
 * @property {Api.ScaleEvent[]} [events]
 * @property {string} [group] Charts of one group share a cursor.
 */

/** Lines in steps are counts of replicas, whose axis has no halves. */
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].flatMap((it) => [it, 2 * it, 5 * it]);

/** @param {Line} line @returns {import("uplot").Series} */
function style({ tone, shape }) {
  const stroke = colour(tone);
  if (shape === "area") return stepped({ stroke, width: 1.25, fill: colour(tone, "26") });
  if (shape) return stepped({ stroke, width: 1.75, dash: shape === "dashes" ? [5, 4] : [] });
  return { stroke, width: 1.5, points: { show: false } };
}

/** A triangle above the plot for each event. @param {import("uplot")} chart @param {Props} props */
function drawEvents(chart, { events = [] }) {
  const { ctx, bbox } = chart;
  const size = 3.5 * uPlot.pxRatio;
  ctx.save();
  for (const { at, before, after } of events) {
    const x = chart.valToPos(Date.parse(at) / 1000, "x", true);
    const [left, y] = [Math.min(x, bbox.left + bbox.width) - size, bbox.top - 2 * size];
    const rise = after > before ? size : -size;
    ctx.fillStyle = colour(after > before ? "ready" : "starting")();
    ctx.beginPath();
    ctx.moveTo(left, y + rise);
    ctx.lineTo(left + 2 * size, y + rise);
    ctx.lineTo(left + size, y - rise);
    ctx.fill();
  }
  ctx.restore();
}

/**
 * @param {HTMLElement} parent
 * @param {{current: Props}} shown
 * @param {(index: number | null) => void} pointed
 */
function create(parent, shown, pointed) {
  const { height, lines, events, group } = shown.current;
  /** @type {import("uplot").Options} */
  const options = {
    width: parent.clientWidth,
    height,
    padding: [events ? 16 : 8, 16, 0, 0],
    legend: { show: false },
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC"),
    cursor: {
      y: false,
      points: { show: false },
      drag: { x: false },
      sync: group ? { key: group } : undefined,
    },
    scales: { y: { range: (_, least, most) => [Math.min(0, least), most > 0 ? most * 1.1 : 1] } },
    axes: [
      axis({ size: 26, space: 80, values: timeLabels }),
      axis({
        size: 44,
        space: 28,
        ...(lines.every((line) => line.shape) && { incrs: WHOLE_STEPS }),
        values: (/** @type {unknown} */ _, /** @type {number[]} */ splits) =>
          splits.map(compact.format),
      }),
    ],
    series: [{}, ...lines.map(style)],
    hooks: {
      draw: [(chart) => drawEvents(chart, shown.current)],
      setCursor: [(chart) => pointed(chart.cursor.idx ?? null)],
    },
  };
  return new uPlot(options, [[], ...lines.map(() => [])], parent);
}

/** @param {Props} props */
export function Chart(props) {
  const { title, times, lines, events, height } = props;
  const parent = useRef(/** @type {HTMLElement | null} */ (null));
  const chart = useRef(/** @type {import("uplot") | null} */ (null));
  const shown = useRef(props);
  shown.current = props;
  const [index, setIndex] = useState(/** @type {number | null} */ (null));

  useLayoutEffect(() => {
    const element = parent.current;
    if (!element) return;
    const plot = create(element, shown, setIndex);
    chart.current = plot;
    const resized = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height }));
    const redraw = () => plot.redraw(false);
    resized.observe(element);
    addEventListener("themechange", redraw);
    return () => {
      resized.disconnect();
      removeEventListener("themechange", redraw);
      plot.destroy();
    };
  }, []);
  useLayoutEffect(() => {
    chart.current?.setData([times.map((time) => time / 1000), ...lines.map((it) => it.values)]);
  }, [times]);

  /** @param {number | undefined} time */
  const point = (time) => {
    const left = time === undefined ? -10 : (chart.current?.valToPos(time / 1000, "x") ?? 0);
    chart.current?.setCursor({ left, top: Math.min(left, 0) });
  };
  /** @param {KeyboardEvent} event */
  const onKeyDown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey) return;
    event.preventDefault();
    const to = (index ?? times.length) + step * (event.shiftKey ? 10 : 1);
    point(times[Math.min(Math.max(to, 0), times.length - 1)]);
  };

  const time = index === null ? undefined : times[index];
  const until = times[(index ?? 0) + 1] ?? Infinity;
  const last = time === undefined ? undefined : events?.findLast((it) => Date.parse(it.at) < until);
  return box(
    "figure.chart",
    box(
      "figcaption",
      box("strong", title),
      lines.map(({ label, tone, values }) =>
        box(
          "span.key",
          box(`i.${tone}`),
          `${label} `,
          time !== undefined && box("b", number(values[index ?? 0])),
        ),
      ),
      events && box("span.key.marks", "Scale events"),
      time !== undefined && box("span.muted", utc(time)),
    ),
    el("div.plot", {
      ref: parent,
      tabIndex: 0,
      role: "img",
      "aria-label": `${title} over time. The arrow keys move through it.`,
      onKeyDown,
      onBlur: () => point(undefined),
    }),
    last &&
      box(
        "p.tip",
        `${utc(Date.parse(last.at)).slice(11)}  ${last.before} → ${last.after}  ${last.reason}`,
      ),
  );
}
