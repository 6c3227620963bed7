// All scalers, the troubled first.

import { get } from "../api.js";
import { all, box, el, useEffect, useState } from "../dom.js";
import { ago, number, plural, whole } from "../format.js";
import {
  change,
  choice,
  empty,
  flags,
  HEALTHS,
  healthBadge,
  policyName,
  table,
  usePages,
} from "../parts.js";
import { adjust, href, route } from "../route.js";

const PAGE = 50;
const TYPING_MS = 200;
const TARGETS_SHOWN = 3;

/**
 * The API lists by name, so this walks one health after another. Its cursor is `HEALTH CURSOR`.
 * @param {Api.Health | undefined} only
 * @param {string | undefined} search
 * @param {string} place
 * @returns {Promise<Api.List<Api.Summary>>}
 */
async function worstFirst(only, search, place = "") {
  /** @type {Api.Status} */
  const { scalers } = await get(["status"]);
  const [from, cursor] = place.split(" ");
  const order = HEALTHS.map(([health]) => health);
  const healths = order
    .slice(from ? order.indexOf(/** @type {Api.Health} */ (from)) : 0)
    .filter((health) => (only ? health === only : scalers[health]));
  // By name, because a scaler whose health changes meanwhile may come twice.
  /** @type {Map<string, Api.Summary>} */
  const found = new Map();
  for (const health of healths) {
    const limit = PAGE - found.size;
    if (limit === 0) return { items: [...found.values()], next: health };
    /** @type {Api.List<Api.Summary>} */
    const page = await get(["scalers"], {
      health,
      search,
      limit,
      cursor: health === from && cursor,
    });
    for (const scaler of page.items) found.set(scaler.name, scaler);
    if (page.next) return { items: [...found.values()], next: `${health} ${page.next}` };
  }
  return { items: [...found.values()], next: null };
}

/** @param {Api.Summary} scaler @param {(target: Api.Target) => Child} show */
const eachTarget = (scaler, show) =>
  scaler.targets.slice(0, TARGETS_SHOWN).map((target) => box("div.line", show(target)));

/** @param {Api.Target} target */
function replicas({ counts, min, max }) {
  if (!counts) return box("span.muted", "unknown");
  const share = (/** @type {number} */ count) => ({ width: `${(100 * count) / (max || 1)}%` });
  return all(
    el(
      "span.meter",
      { title: `Between ${min} and ${max}` },
      el("i.starting", { style: share(counts.desired) }),
      el("i.ready", { style: share(Math.min(counts.ready, counts.desired)) }),
    ),
    box("strong", counts.ready),
    box("span.muted", ` / ${counts.desired}`),
  );
}

/** @param {Api.Time} now @returns {import("../parts.js").Column<Api.Summary>[]} */
const columns = (now) => [
  [
    "Scaler",
    (scaler) =>
      all(
        box(
          "div.row",
          el("a.name", { href: href(["scalers", scaler.name]) }, scaler.name),
          flags(scaler),
        ),
        scaler.trouble && box("p.muted.clamp", scaler.trouble),
      ),
    "wide",
  ],
  ["Health", (scaler) => healthBadge(scaler.health)],
  ["Policy", (scaler) => policyName(scaler.policy), "extra"],
  [
    "Targets",
    (scaler) => {
      const more = scaler.targets.length - TARGETS_SHOWN;
      return all(
        eachTarget(scaler, (it) => it.name),
        more > 0 && box("p.muted", `${more} more`),
      );
    },
    "extra",
  ],
  ["Ready / desired", (scaler) => eachTarget(scaler, replicas)],
  [
    "Load",
    (scaler) =>
      eachTarget(scaler, ({ metrics: [first] }) =>
        all(number(first?.latest?.value), box("span.muted", ` ${first?.name ?? ""}`)),
      ),
    "extra",
  ],
  [
    "Last change",
    (scaler) =>
      eachTarget(scaler, ({ last_event: last }) =>
        last
          ? all(change(last.before, last.after), box("span.muted", ` ${ago(last.at, now)}`))
          : "–",
      ),
    "extra",
  ],
];

/** @param {{status: Api.Status}} props */
export function Scalers({ status }) {
  const { query } = route.use();
  const only = HEALTHS.find(([health]) => health === query.health)?.[0];
  const [search, setSearch] = useState(query.search);
  useEffect(() => {
    const timer = setTimeout(() => setSearch(query.search?.trim()), TYPING_MS);
    return () => clearTimeout(timer);
  }, [query.search]);

  const count = (/** @type {Api.Health} */ health) => status.scalers[health] ?? 0;
  const total = HEALTHS.reduce((sum, [health]) => sum + count(health), 0);
  const troubled = total - count("ok") - count("paused") - count("starting");
  const list = usePages(
    [only, search],
    (cursor) => worstFirst(only, search, cursor),
    (items) => {
      if (items.length) return table(items, columns(status.now), (scaler) => scaler.name);
      if (only || search) return empty("No scaler matches", "Try another name or health.");
      return empty("No scalers yet", "Add one to the config file, or create one through the API.");
    },
  );

  /** @type {[string, Child][]} */
  const filters = HEALTHS.filter(([health]) => count(health) || health === only).map(([health]) => [
    health,
    all(healthBadge(health), ` ${whole(count(health))}`),
  ]);
  const attention = troubled === 1 ? "1 needs" : `${troubled ? whole(troubled) : "none"} need`;
  return all(
    box(
      "div.heading",
      box(
        "div",
        box("h1", "Scalers"),
        box("p.muted", `${plural(total, "scaler")}, ${attention} attention`),
      ),
    ),
    box(
      "section.card",
      box(
        "header",
        choice("Health", [["", `All ${whole(total)}`], ...filters], only ?? "", (health) =>
          adjust({ health }),
        ),
        el("input", {
          type: "search",
          placeholder: "Filter by name",
          "aria-label": "Filter by name",
          maxLength: 200,
          value: query.search ?? "",
          onInput: (/** @type {{currentTarget: HTMLInputElement}} */ event) =>
            adjust({ search: event.currentTarget.value }),
        }),
      ),
      list,
    ),
  );
}
