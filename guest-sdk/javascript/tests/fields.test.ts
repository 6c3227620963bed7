import assert from "node:assert/strict";
import { test } from "node:test";
import { definePolicy, field } from "trimtab";

const policy = definePolicy({
  settings: {
    goal: field.number({ above: 0 }),
    mode: field.oneOf(["fast", "slow"], { default: "slow" }),
    rules: field.array(field.object({ add: field.integer({ max: 9 }) }), { default: [] }),
    floors: field.record(field.number(), { default: {} }),
    until: field.optional(field.date()),
    on: field.boolean({ default: true }),
  },
  examples: [{ goal: 1 }],
  decide: () => [],
});

test("a bad setting is refused by its path", () => {
  const cases: [object, string][] = [
    [{ goal: undefined }, "goal: it is required"],
    [{ goal: "5" }, 'goal: expected a number, not "5"'],
    [{ goal: 0 }, "goal: expected more than 0, not 0"],
    [{ gaol: 1 }, "gaol: unknown key; the keys are: goal, mode, rules, floors, until, on"],
    [{ mode: "Fast" }, 'mode: expected one of fast, slow, not "Fast"'],
    [{ rules: [{ add: 1 }, { add: 1.5 }] }, "rules[1].add: expected a whole number, not 1.5"],
    [{ rules: [{ add: 10 }] }, "rules[0].add: expected at most 9, not 10"],
    [{ floors: { web: null } }, "floors.web: expected a number, not null"],
    [{ floors: [] }, "floors: expected an object, not []"],
    [{ until: "May 5" }, 'until: expected a time such as 2026-01-05T09:00:00Z, not "May 5"'],
    [{ on: "no" }, 'on: expected true or false, not "no"'],
  ];
  for (const [given, message] of cases) {
    assert.throws(() => policy.readSettings(JSON.stringify({ goal: 1, ...given })), { message });
  }
});

test("defaults are fresh each time, and a record has only its own keys", () => {
  policy.readSettings('{"goal": 1}').rules.push({ add: 1 });
  const settings = policy.readSettings('{"goal": 1, "until": "2026-01-05T01:00:00+01:00"}');
  assert.deepEqual([settings.rules, settings.mode], [[], "slow"]);
  assert.equal(settings.until?.getTime(), Date.UTC(2026, 0, 5));
  assert.equal(settings.floors.constructor, undefined);
});

test("the static types follow the fields", () => {
  const settings = policy.readSettings('{"goal": 1}');
  const mode: "fast" | "slow" = settings.mode;
  // @ts-expect-error: there is no such setting.
  assert.equal(settings.gaol, undefined, mode);
});

test("the schema follows the fields", () => {
  const { required, properties, additionalProperties, examples } = JSON.parse(policy.schema());
  assert.deepEqual([required, additionalProperties, examples], [["goal"], false, [{ goal: 1 }]]);
  assert.deepEqual(properties.goal, { type: "number", exclusiveMinimum: 0 });
});

test("a definition that cannot work is refused at once", () => {
  assert.throws(() => field.number({ default: 0, above: 0 }), /default: expected more than 0/);
  const state = { calls: field.integer() };
  assert.throws(() => definePolicy({ state, decide: () => [] }), /state.calls needs a default/);
  // @ts-expect-error: plain JavaScript could do this.
  assert.throws(() => definePolicy({ settings: { goal: 5 }, decide: () => [] }), /must be a field/);
});
