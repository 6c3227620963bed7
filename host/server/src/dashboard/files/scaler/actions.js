// The changes that can be made to a scaler. Each asks first, and fails if someone else came first.

import { get, request } from "../api.js";
import { ask, checkbox, field, typed } from "../dialog.js";
import { all, box, el, h } from "../dom.js";
import { json, plural, whole } from "../format.js";
import { useRead } from "../live.js";
import { notice, policyName } from "../parts.js";

/**
 * @param {Api.Scaler} scaler As it was when the question was asked.
 * @param {string} method
 * @param {string} part
 * @param {import("../api.js").Options} [options]
 */
const send = ({ name, revision }, method, part, options) =>
  request(method, ["scalers", name, part], { revision, ...options });

const reasonField = () => field("Reason (optional)", "input", { name: "reason", maxLength: 500 });

/** @param {Api.Scaler} scaler */
export const pause = (scaler) =>
  ask({
    title: `Pause ${scaler.name}?`,
    confirm: "Pause",
    body: all(
      box("p", "Its counts stay as they are, whatever the load, until it is resumed."),
      reasonField(),
    ),
    async act(form) {
      await send(scaler, "PUT", "pause", { body: { reason: typed(form, "reason") } });
      return `${scaler.name} is paused.`;
    },
  });

/** @param {Api.Scaler} scaler */
export const resume = (scaler) =>
  ask({
    title: `Resume ${scaler.name}?`,
    confirm: "Resume",
    body: box("p", policyName(scaler.policy), " decides again from the next tick."),
    async act() {
      await send(scaler, "DELETE", "pause");
      return `${scaler.name} is resumed.`;
    },
  });

/** @param {Api.Scaler} scaler @param {Api.Target} target */
export const pin = (scaler, { name, min, max, counts }) =>
  ask({
    title: `Pin ${scaler.name}/${name}?`,
    confirm: "Pin",
    body: all(
      box("p", "The target is set to this count and kept there, whatever the policy proposes."),
      field(`Replicas (${min} to ${max})`, "input", {
        name: "replicas",
        type: "number",
        required: true,
        min,
        max,
        defaultValue: counts?.desired,
      }),
      field("For how long (such as 30m, 2h or 1d)", "input", {
        name: "for",
        required: true,
        defaultValue: "1h",
      }),
      reasonField(),
    ),
    async act(form) {
      const replicas = Number(form.get("replicas"));
      const body = {
        target: name,
        replicas,
        for: typed(form, "for"),
        reason: typed(form, "reason"),
      };
      await send(scaler, "PUT", "pin", { body });
      return `${name} is pinned at ${replicas}.`;
    },
  });

/** @param {Api.Scaler} scaler @param {Api.Target} target */
export const unpin = (scaler, { name }) =>
  ask({
    title: `Unpin ${scaler.name}/${name}?`,
    confirm: "Unpin",
    body: box("p", "The policy sets its count again from the next tick."),
    async act() {
      await send(scaler, "DELETE", "pin", { query: { target: name } });
      return `${name} is no longer pinned.`;
    },
  });

/** Only suggestions: any other reference can be typed. */
function Versions() {
  /** @type {import("../live.js").Read<Api.List<Api.Policy>>} */
  const { data } = useRead(
    [],
    () => get(["policies"], { limit: 500 }),
    () => true,
  );
  const options = data?.items.flatMap(({ versions }) =>
    versions.slice(0, 5).map(({ reference, note }) => el("option", { value: reference }, note)),
  );
  return el("datalist", { id: "versions" }, options);
}

/** @param {string} text */
function parseSettings(text) {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`The settings are not JSON: ${error instanceof Error ? error.message : error}`);
  }
}

/** @param {Api.Scaler} scaler */
export function startShadow(scaler) {
  const live = json(scaler.settings);
  ask({
    title: `Start a shadow on ${scaler.name}`,
    confirm: "Start shadow",
    body: all(
      box("p", "It sees what the live policy sees, with a state of its own, and changes nothing."),
      field("Policy (NAME, or NAME@DIGEST)", "input", {
        name: "policy",
        required: true,
        list: "versions",
      }),
      h(Versions, null),
      field("Settings (JSON)", "textarea", {
        name: "settings",
        rows: 7,
        spellcheck: false,
        defaultValue: live,
      }),
    ),
    async act(form) {
      // Untouched settings are left to the controller: a browser would round large integers.
      const text = typed(form, "settings") ?? "{}";
      const settings = text === live ? undefined : parseSettings(text);
      await send(scaler, "POST", "shadow", { body: { policy: typed(form, "policy"), settings } });
      return "The shadow is running.";
    },
  });
}

/** @param {Api.Scaler} scaler */
export const endShadow = (scaler) =>
  ask({
    title: `End the shadow on ${scaler.name}?`,
    confirm: "End shadow",
    body: box("p", "Its report is discarded. The live policy is not affected."),
    async act() {
      await send(scaler, "DELETE", "shadow");
      return "The shadow has ended.";
    },
  });

/** @param {Api.Scaler} scaler @param {Api.ShadowReport} report */
export const promote = (scaler, { policy, ticks, agreed, faults }) =>
  ask({
    title: `Promote the shadow on ${scaler.name}?`,
    confirm: "Promote",
    body: all(
      box(
        "p",
        policyName(policy),
        " replaces ",
        policyName(scaler.policy),
        " and sets the counts from the next tick. If it keeps faulting, it is rolled back.",
      ),
      notice(
        faults || !ticks ? "warn" : "plain",
        `In shadow it agreed on ${whole(agreed)} of ${plural(ticks, "tick")}, with ${plural(faults, "fault")}.`,
      ),
      checkbox("Hand it the live policy's state, instead of its own", "keep"),
    ),
    async act(form) {
      await send(scaler, "POST", "promote", { body: { keep_state: form.has("keep") } });
      return `${policy.reference} is live.`;
    },
  });

/** @param {Api.Scaler} scaler @param {Api.PolicyRef} previous */
export const rollBack = (scaler, previous) =>
  ask({
    title: `Roll ${scaler.name} back?`,
    confirm: "Roll back",
    body: box(
      "p",
      policyName(previous),
      " replaces ",
      policyName(scaler.policy),
      " and sets the counts from the next tick.",
    ),
    async act() {
      await send(scaler, "POST", "rollback");
      return `${previous.reference} is live again.`;
    },
  });
