/** Setting up a target. */

import type { Target } from "../context.ts";
import type {
  Container,
  Offer,
  Reading,
  Replica,
  Resources,
  ScaleEvent,
  Verdict,
} from "../records.ts";
import { before, type Milliseconds } from "../time.ts";
import type { Stage } from "./stage.ts";

type Amounts = Readonly<Record<string, number>>;
type Plain<T> = { [Key in keyof T]: T[Key] extends Resources ? Amounts : T[Key] };

/** A record as a test writes it: resources are plain objects, and only `Needed` must be there. */
export type Given<T, Needed extends keyof T = never> = Partial<Plain<T>> & Pick<Plain<T>, Needed>;

export const resources = (amounts: Amounts = {}): Resources => new Map(Object.entries(amounts));

/** It starts with 1 ready replica, bounds of 0 and 1,000, and no metrics. What is set stays set. */
export class TestTarget {
  readonly #stage: Stage;

  constructor(stage: Stage) {
    this.#stage = stage;
  }

  /** The target as the policy would see it now. */
  get(): Target {
    return this.#stage.target();
  }

  /** Sets the desired, current and ready counts alike, leaving the history as it is. */
  replicas(count: number): this {
    return this.desired(count).current(count).ready(count);
  }

  desired(count: number): this {
    this.#stage.counts.desired = count;
    return this;
  }

  current(count: number): this {
    this.#stage.counts.current = count;
    return this;
  }

  ready(count: number): this {
    this.#stage.counts.ready = count;
    return this;
  }

  bounds(min: number, max: number): this {
    if (min > max) throw new RangeError("min is above max");
    Object.assign(this.#stage.counts, { min, max });
    return this;
  }

  /** Gives a metric this value from now on. One that is not finite is missing. */
  metric(name: string, value: number): this {
    this.#stage.configure(name).value = Number.isFinite(value) ? value : undefined;
    return this;
  }

  /** Makes a metric configured, but without a value. */
  missingMetric(name: string): this {
    return this.metric(name, NaN);
  }

  /** Adds past values, oldest first and `step` apart; the last is one `step` old. */
  series(metric: string, step: Milliseconds, values: readonly number[]): this {
    const { samples } = this.#stage.configure(metric);
    for (const [index, value] of values.entries()) {
      const at = before(this.#stage.now(), (values.length - index) * step);
      if (Number.isFinite(value)) samples.push({ at, value });
    }
    return this;
  }

  /** Adds one replica's value of a metric. It does not go stale. */
  reading(metric: string, reading: Given<Reading, "replica" | "value">): this {
    const usual = { container: undefined, at: this.#stage.now(), window: 0 };
    this.#stage.configure(metric).readings.push({ ...usual, ...reading });
    return this;
  }

  /** Records that the policy changed the count `ago`. */
  scaled(ago: Milliseconds, from: number, to: number): this {
    return this.event({ at: before(this.#stage.now(), ago), before: from, after: to });
  }

  /** Adds to the history and the last-scale times, leaving the counts as they are. */
  event(event: Given<ScaleEvent, "at" | "before" | "after">): this {
    this.#stage.events.push({ cause: "policy", reason: "", settled: undefined, ...event });
    return this;
  }

  /** Lists a replica, running and ready by default, in place of any with its id. */
  replica(replica: Given<Replica, "id">): this {
    this.#stage.listed.set(replica.id, {
      phase: "running",
      ready: true,
      started: undefined,
      readyChanged: undefined,
      idleSince: undefined,
      protected: false,
      ...replica,
      capacity: resources(replica.capacity),
      allocated: resources(replica.allocated),
    });
    return this;
  }

  container(container: Given<Container, "replica" | "name">): this {
    this.#stage.listedContainers.push({ ...container, requests: resources(container.requests) });
    return this;
  }

  nextReplica({ capacity, pricePerHour, startUp, unavailableUntil }: Given<Offer>): this {
    this.#stage.offer = { capacity: resources(capacity), pricePerHour, startUp, unavailableUntil };
    return this;
  }

  lastVerdict(verdict: Given<Verdict, "proposed" | "allowed">): this {
    this.#stage.verdict = { at: this.#stage.now(), rules: [], ...verdict };
    return this;
  }
}
