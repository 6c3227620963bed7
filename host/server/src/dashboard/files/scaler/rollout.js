// The shadow against the live policy, and the promotions so far.

import { asProblem, get } from "../api.js";
import { all, box, h } from "../dom.js";
import { capital, json, moment, plural, whole } from "../format.js";
import { useRead } from "../live.js";
import {
  badge,
  button,
  card,
  empty,
  figure,
  folded,
  loaded,
  notice,
  policyName,
  table,
  usePages,
  when,
} from "../parts.js";
import { may } from "../session.js";
import { endShadow, promote, startShadow } from "./actions.js";
import { Chart } from "./chart.js";

/** @param {Api.ShadowReport} report @param {string} target @param {Api.Time} now */
function chart({ timeline }, target, now) {
  const changes = timeline.filter((point) => point.target === target);
  const last = changes.at(-1);
  if (!last) return null;
  const points =
    Date.parse(now) > Date.parse(last.at) ? [...changes, { ...last, at: now }] : changes;
  return h(Chart, {
    title: `Replicas of ${target}`,
    height: 190,
    times: points.map(({ at }) => Date.parse(at)),
    lines: [
      { label: "Live", tone: "ready", shape: "area", values: points.map((it) => it.live) },
      { label: "Shadow", tone: "latency", shape: "dashes", values: points.map((it) => it.shadow) },
    ],
  });
}

/** @param {Api.ShadowReport} report */
function figures(report) {
  const { ticks, agreed, higher, lower, skipped, fuel, live_fuel } = report;
  // Rounded down, so that 100% means every tick.
  const share = ticks ? `${Math.floor((1000 * agreed) / ticks) / 10}%` : "–";
  return box(
    "dl.figures",
    figure("Agreed", share, `${whole(agreed)} of ${plural(ticks, "tick")}`),
    figure("Disagreed", whole(report.disagreed), `${whole(higher)} higher, ${whole(lower)} lower`),
    figure("Largest gap", report.largest_gap, "in replicas"),
    figure("Faults", whole(report.faults), `${plural(skipped, "tick")} skipped`),
    figure("Mean fuel", whole(fuel.mean), `live: ${whole(live_fuel.mean)}`),
  );
}

/** @param {Api.ShadowReport} report */
const findings = ({ disagreements, recent_faults }) =>
  all(
    recent_faults.length > 0 &&
      card(
        "The shadow's latest faults",
        null,
        table(recent_faults, [
          ["Time", (it) => when(it.at)],
          ["Kind", (it) => badge("bad", it.fault.kind)],
          ["Message", (it) => all(it.fault.message, it.log && folded("Log", it.log)), "wide"],
        ]),
      ),
    disagreements.length > 0 &&
      card(
        "Where it disagreed",
        null,
        box(
          "div.tall",
          table(disagreements, [
            ["From", (it) => when(it.at)],
            ["Ticks", (it) => whole(it.ticks), "number"],
            ["Target", (it) => box("div.line", it.target)],
            ["Live", (it) => box("div.said", box("b.ready", it.live), it.live_reason), "wide"],
            [
              "Shadow",
              (it) => box("div.said", box("b.latency", it.shadow), it.shadow_reason),
              "wide",
            ],
          ]),
        ),
      ),
  );

/**
 * The scaler is read before the report, so that its revision guards a promotion on that report.
 * @param {string} name
 * @returns {Promise<{scaler: Api.Scaler, report: Api.ShadowReport | null}>}
 */
async function readShadow(name) {
  /** @type {Api.Scaler} */
  const scaler = await get(["scalers", name]);
  try {
    return { scaler, report: scaler.shadow && (await get(["scalers", name, "shadow"])) };
  } catch (error) {
    if (asProblem(error).code === "not-found") return { scaler, report: null };
    throw error;
  }
}

/** @param {{name: string, target: string}} props */
function Shadow({ name, target }) {
  const read = useRead([], () => readShadow(name));
  return loaded(read, ({ scaler, report }) =>
    report
      ? all(
          card(
            "Shadow against live",
            may("author") &&
              all(
                button("End shadow", () => endShadow(scaler)),
                button("Promote", () => promote(scaler, report), "primary"),
              ),
            box(
              "div.body",
              box(
                "p",
                policyName(report.policy),
                " runs beside ",
                policyName(report.live),
                ` and changes nothing. Started by ${report.by} at ${moment(report.started)}.`,
              ),
              figures(report),
              chart(report, target, scaler.now),
              folded("The shadow's settings", json(report.settings)),
            ),
          ),
          findings(report),
        )
      : card(
          "Shadow against live",
          may("author") && button("Start a shadow", () => startShadow(scaler), "primary"),
          empty(
            "No shadow is running",
            "A shadow shows what another policy, or other settings, would do here.",
          ),
        ),
  );
}

/** @param {Api.Scaler} scaler */
function promotion({ promotion, policy }) {
  if (!promotion) return null;
  const { at, by, probation } = promotion;
  return notice(
    "plain",
    policyName(policy),
    ` was promoted by ${by} at ${moment(at)}.`,
    probation &&
      ` Until ${moment(probation.until)}, ${plural(probation.max_faults, "fault")} will roll it back; it has had ${probation.faults}.`,
  );
}

/** @param {Api.RolloutStep} step */
const action = ({ action }) =>
  badge(action.endsWith("rollback") ? "warn" : "plain", capital(action.replace("-", " ")));

/** @param {{scaler: Api.Scaler, target: string}} props */
export function Rollout({ scaler, target }) {
  const steps = usePages(
    [],
    /** @returns {Promise<Api.List<Api.RolloutStep>>} */
    (cursor) => get(["scalers", scaler.name, "rollouts"], { cursor, limit: 10 }),
    (items) =>
      items.length === 0
        ? empty("No rollouts", "Shadows, promotions and rollbacks are listed here.")
        : table(items, [
            ["Time", (step) => when(step.at)],
            ["Step", action],
            ["Policy", (step) => policyName(step.to)],
            ["Live before", (step) => policyName(step.from), "extra"],
            ["By", (step) => all(step.by, step.reason && `: ${step.reason}`), "wide"],
          ]),
  );
  return all(
    promotion(scaler),
    h(Shadow, { name: scaler.name, target }),
    card("Rollouts", null, steps),
  );
}
