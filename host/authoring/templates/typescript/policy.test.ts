/// <reference types="node" />

import assert from "node:assert/strict";
import { test } from "node:test";
import { TestScaler } from "trimtab/testing";
import policy from "./policy.ts";

test("it grows and then cools down", () => {
  const scaler = new TestScaler(policy, { goal: 10 });
  scaler.target("web").metric("ongoing_requests", 45);
  assert.equal(scaler.tick().replicas("web"), 5);

  scaler.target("web").metric("ongoing_requests", 10);
  assert.equal(scaler.tick().reason("web"), "cooling down");
});
