// One target's counts and metrics over time.

import { get } from "../api.js";
import { box, h } from "../dom.js";
import { useRead } from "../live.js";
import { card, choice, loaded } from "../parts.js";
import { adjust, route } from "../route.js";
import { Chart } from "./chart.js";

const RANGES = ["15m", "1h", "6h", "24h", "7d"];

/** @param {{scaler: string, target: string}} props */
export function Timeline({ scaler, target }) {
  const { query } = route.use();
  const last = query.range ?? "1h";
  /** @type {import("../live.js").Read<Api.Series>} */
  const read = useRead([target, last], () => get(["scalers", scaler, "series"], { target, last }));
  /** @param {Api.Series} series */
  const charts = ({ times, desired, ready, metrics, events }) => {
    const metric = metrics.find(({ name }) => name === query.metric) ?? metrics[0];
    const group = "timeline";
    return box(
      "div.body",
      h(Chart, {
        title: "Replicas",
        height: 190,
        group,
        times,
        events,
        lines: [
          { label: "Ready", tone: "ready", shape: "area", values: ready },
          { label: "Desired", tone: "load", shape: "steps", values: desired },
        ],
      }),
      metric &&
        h(Chart, {
          title: "Load",
          height: 130,
          group,
          times,
          lines: [{ label: metric.name, tone: "best", values: metric.values }],
        }),
      metrics.length > 1 &&
        choice(
          "Metric",
          metrics.map(({ name }) => [name, name]),
          metric?.name ?? "",
          (name) => adjust({ metric: name }),
        ),
    );
  };
  const ranges = choice(
    "Range",
    RANGES.map((it) => [it, it]),
    last,
    (range) => adjust({ range }),
  );
  return card(`${target} over time`, ranges, loaded(read, charts));
}
