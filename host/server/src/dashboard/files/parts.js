// The pieces that pages are made of.

import { all, box, el, useRef, useState } from "./dom.js";
import { capital, moment } from "./format.js";
import { useRead } from "./live.js";

/** @typedef {"good" | "bad" | "warn" | "plain" | "shadow"} Tone */

/** From worst to best. @type {[Api.Health, Tone][]} */
export const HEALTHS = [
  ["broken", "bad"],
  ["unowned", "bad"],
  ["stalled", "bad"],
  ["unreadable", "bad"],
  ["faulting", "bad"],
  ["degraded", "warn"],
  ["starting", "plain"],
  ["paused", "plain"],
  ["ok", "good"],
];

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => box(`span.badge.${tone}`, text);

/** @param {Api.Health} health */
export const toneOf = (health) => HEALTHS.find(([name]) => name === health)?.[1] ?? "warn";

/** @param {Api.Health} health */
export const healthBadge = (health) =>
  box(`span.badge.dot.${toneOf(health)}`, health === "ok" ? "Healthy" : capital(health));

/** @param {Api.Summary} scaler */
export const flags = (scaler) =>
  all(
    scaler.shadow && badge("shadow", "Shadow"),
    scaler.targets.some((target) => target.pin) && badge("warn", "Pinned"),
    scaler.dry_run && badge("plain", "Dry run"),
  );

/** @param {Api.PolicyRef} policy */
export const policyName = (policy) => el("code", { title: policy.digest }, policy.reference);

/** @param {Api.Time} time */
export const when = (time) => el("time", { dateTime: time }, moment(time));

/** @param {number} before @param {number} after */
export function change(before, after) {
  if (before === after) return box("span.change.muted", `stays ${after}`);
  return box(`span.change.${after > before ? "up" : "down"}`, `${before} → ${after}`);
}

/** @param {string} label @param {() => unknown} onClick @param {"primary" | "quiet"} [kind] */
export const button = (label, onClick, kind) =>
  el(kind ? `button.${kind}` : "button", { type: "button", onClick }, label);

/**
 * Buttons of which one is pressed.
 * @param {string} label
 * @param {[string, Child][]} options Each value, and what it is shown as.
 * @param {string} chosen
 * @param {(value: string) => void} choose
 */
export const choice = (label, options, chosen, choose) =>
  el(
    "div.choice",
    { role: "group", "aria-label": label },
    options.map(([key, text]) =>
      el("button", { key, "aria-pressed": key === chosen, onClick: () => choose(key) }, text),
    ),
  );

/** @param {Child} title @param {Child} tools @param {...Child} body */
export const card = (title, tools, ...body) =>
  box("section.card", box("header", box("h2", title), box("div.row", tools)), ...body);

/** @param {string} title @param {...Child} advice */
export const empty = (title, ...advice) =>
  box("div.empty", box("strong", title), box("p", ...advice));

/** @param {Tone} tone @param {...Child} text */
export const notice = (tone, ...text) => box(`div.notice.${tone}`, ...text);

/** A notice that a screen reader says at once. @param {...Child} text */
export const alarm = (...text) => el("div.notice.bad", { role: "alert" }, ...text);

/** @param {string} label @param {Child} value @param {Child} [note] */
export const figure = (label, value, note) =>
  box("div.figure", box("dt", label), box("dd.value", value), note && box("dd.muted", note));

/** @param {string} text */
export const block = (text) => el("pre", { tabIndex: 0 }, text);

/** @param {string} summary @param {string} text */
export const folded = (summary, text) => box("details", box("summary", summary), block(text));

/**
 * @template T
 * @typedef {[heading: string, cell: (item: T) => Child, kind?: "number" | "wide" | "extra"]} Column
 * A `wide` one takes the spare room, and an `extra` one is left out of a narrow window.
 */

/**
 * @template T
 * @param {T[]} items
 * @param {Column<T>[]} columns
 * @param {(item: T) => unknown} [keyOf] Lets focus follow a row that moves.
 */
export function table(items, columns, keyOf) {
  const headings = columns.map(([text, , kind]) => el("th", { scope: "col", class: kind }, text));
  const rows = items.map((item) =>
    el(
      "tr",
      { key: keyOf?.(item) },
      columns.map(([, cell, kind]) => el("td", { class: kind }, cell(item))),
    ),
  );
  return box("div.scroll", box("table", box("thead", box("tr", headings)), box("tbody", rows)));
}

/**
 * Shows what was read, or why there is nothing yet.
 * @template T
 * @param {import("./live.js").Read<T>} read
 * @param {(data: T) => Child} show
 */
export function loaded({ data, problem }, show) {
  if (data === undefined && !problem) return box("p.empty", "Loading…");
  // A lost connection has one banner for the whole page.
  const told = data !== undefined && problem?.code === "unreachable";
  return all(problem && !told && alarm(capital(problem.message)), data !== undefined && show(data));
}

/**
 * A list, a page at a time. Another `key` goes back to the first.
 * @template T
 * @param {unknown[]} key
 * @param {(cursor?: string) => Promise<Api.List<T>>} load
 * @param {(items: T[]) => Child} show
 * @param {boolean} [steady] Holds new rows back while the pointer or the focus is on a link.
 */
export function usePages(key, load, show, steady) {
  const id = JSON.stringify(key);
  const [place, setPlace] = useState({ id, cursors: /** @type {string[]} */ ([]) });
  if (place.id !== id) setPlace({ id, cursors: [] });
  const cursors = place.id === id ? place.cursors : [];
  const ref = useRef(/** @type {HTMLElement | null} */ (null));
  const held = () => Boolean(steady && ref.current?.querySelector("a:hover, a:focus-visible"));
  const from = cursors.at(-1);
  const read = useRead([id, from], async () => ({ ...(await load(from)), from }), held);
  // Not `disabled`, which would drop the focus on the last page.
  /** @param {string} label @param {string[] | false} to */
  const turn = (label, to) =>
    el(
      "button",
      { "aria-disabled": !to, onClick: () => to && setPlace({ id, cursors: to }) },
      label,
    );
  const list = loaded(read, (page) =>
    all(
      show(page.items),
      (page.next || from) &&
        box(
          "div.pager",
          box("span.muted", `Page ${cursors.length + 1}`),
          turn("Previous", cursors.length > 0 && cursors.slice(0, -1)),
          turn("Next", page.next && page.from === from ? [...cursors, page.next] : false),
        ),
    ),
  );
  return el("div", { ref }, list);
}
