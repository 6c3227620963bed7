// Each trap of QuickJS, chosen by a setting. It is plain JavaScript, so no type checker stops it.

import { definePolicy, field, PolicyError } from "trimtab";
import { reject } from "./deep.ts";

console.log("from the top level");

const recurse = (depth) => recurse(depth + 1) + 1;

const acts = {
  print: () => console.warn("%s is %d", "é", 1, { at: new Date(0), tags: new Map([["a", [1]]]) }),
  clock: (context) =>
    `${Date.now() - context.now} ${new Date().toISOString()} ${performance.now()}`,
  random: () => `${Math.random()} ${Math.random()}`,
  text: () => {
    const bytes = new TextEncoder().encode("é😀");
    return `${bytes} ${new TextDecoder().decode(bytes)} ${new TextDecoder().decode(bytes.slice(1))}`;
  },
  surrogate: () => {
    console.log("😀".slice(0, 1));
    return `cut ${"😀".slice(0, 1)}`;
  },
  history: (context) => context.targets[0].history(Infinity)[0].at.toISOString(),
  numberAsTime: (context) => context.targets[0].historySince(5),
  numberAsMetric: (context) => context.targets[0].readings(5),
  intl: () => new Intl.DateTimeFormat("en"),
  zone: () => new Date().toLocaleString("en", { timeZone: "Asia/Tokyo" }),
  timer: () => setTimeout(() => {}, 1),
  throw: () => reject({ size: 7 }),
  absent: (context) => context.targets[9].name,
  throwText: () => {
    throw "just text";
  },
  error: () => {
    throw new PolicyError("no data");
  },
  recurse: () => recurse(0),
};

export default definePolicy({
  settings: { act: field.oneOf(Object.keys(acts), { default: "print" }) },
  state: { note: field.string({ default: "" }) },
  decide(context, settings, state) {
    state.note += "é";
    return context.targets[0].hold(acts[settings.act](context));
  },
});
