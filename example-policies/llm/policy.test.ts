/// <reference types="node" />

import assert from "node:assert/strict";
import { test } from "node:test";
import { TestScaler, type TestTarget } from "trimtab/testing";
import policy from "./policy.ts";

function serve(target: TestTarget, kvCaches: number[]): TestTarget {
  for (const [index, value] of kvCaches.entries()) {
    const replica = `m${index}`;
    target
      .replica({ id: replica })
      .reading("kv_cache", { replica, value })
      .reading("queue", { replica, value: 0 });
  }
  return target.replicas(kvCaches.length);
}

test("it passes over a protected replica, however empty", () => {
  const scaler = new TestScaler(policy, { scale_down_delay_s: 0 });
  serve(scaler.target("model"), [0.3, 0, 0.2]).replica({ id: "m1", protected: true });
  assert.deepEqual(scaler.tick().proposal("model")?.remove, ["m2"]);
});

test("it adds up the queues of a replica's containers", () => {
  const scaler = new TestScaler(policy);
  serve(scaler.target("model"), [0.5])
    .reading("queue", { replica: "m0", container: "a", value: 6 })
    .reading("queue", { replica: "m0", container: "b", value: 6 });
  assert.equal(scaler.tick().replicas("model"), 3);
});

test("a replica that is stopping adds no load", () => {
  const scaler = new TestScaler(policy);
  serve(scaler.target("model"), [0.7, 1]).replica({ id: "m1", phase: "stopping" }).replicas(1);
  assert.equal(scaler.tick().replicas("model"), 1);
});

test("each target has its own delay", () => {
  const scaler = new TestScaler(policy, { scale_down_delay_s: 20 });
  serve(scaler.target("a"), [0.1, 0.1]);
  scaler.tick();
  serve(scaler.target("b"), [0.1, 0.1]);
  scaler.tick();
  const outcome = scaler.tick();
  assert.deepEqual([outcome.replicas("a"), outcome.replicas("b")], [1, 2]);
});
