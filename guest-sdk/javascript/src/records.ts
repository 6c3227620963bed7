/** What a policy reads. A value that is not known is `undefined`, never zero. */

import type { Milliseconds } from "./time.ts";

/** One of the known words, or one that a later host adds. */
type OpenSet<Known extends string> = Known | (string & Record<never, never>);

export type Cause = OpenSet<"policy" | "fallback" | "operator" | "outside" | "recovery">;
export type Phase = OpenSet<"pending" | "running" | "stopping" | "failed">;
export type Stat = "mean" | "max";

/** Amounts by name: "cpu" in cores, "memory" in bytes, "nvidia.com/gpu" and so on. */
export type Resources = ReadonlyMap<string, number>;

export interface Sample {
  readonly at: Date;
  readonly value: number;
}

export interface Metric {
  readonly name: string;
  /** After the configured window and aggregation; undefined if it failed, or is empty or stale. */
  readonly latest: Sample | undefined;
}

/** A change of a target's `desired`. */
export interface ScaleEvent {
  readonly at: Date;
  readonly before: number;
  readonly after: number;
  readonly cause: Cause;
  readonly reason: string;
  /** When `ready` reached `after`. */
  readonly settled: Date | undefined;
}

/** A pod, a Serve replica or a node. */
export interface Replica {
  readonly id: string;
  readonly phase: Phase;
  readonly ready: boolean;
  readonly started: Date | undefined;
  /** Undefined when it has never reported readiness. */
  readonly readyChanged: Date | undefined;
  /** Undefined while it is busy, or when the platform cannot tell. */
  readonly idleSince: Date | undefined;
  /** The host would refuse to remove it. */
  readonly protected: boolean;
  /** What it has: a pod's requests, a node's allocatable resources. */
  readonly capacity: Resources;
  /** What work placed on it has asked for. */
  readonly allocated: Resources;
}

export interface Container {
  readonly replica: string;
  readonly name: string;
  readonly requests: Resources;
}

/** One replica's value, over the `window` that ends at `at`. */
export interface Reading {
  readonly replica: string;
  /** Undefined for the whole replica. */
  readonly container: string | undefined;
  readonly at: Date;
  readonly window: Milliseconds;
  readonly value: number;
}

/** What one more replica would bring and cost. */
export interface Offer {
  readonly capacity: Resources;
  readonly pricePerHour: number | undefined;
  readonly startUp: Milliseconds | undefined;
  /** Set after a failed launch: the host refuses growth until then. */
  readonly unavailableUntil: Date | undefined;
}

/** Work that fits nowhere yet. */
export interface Demand {
  readonly needs: Resources;
  readonly count: number;
  /** The targets that it may run on. */
  readonly targets: readonly string[];
  /** Demands of one gang start together or not at all. */
  readonly gang: string | undefined;
  /** At most one on a replica. */
  readonly spread: boolean;
  readonly since: Date;
}

/** What the host made of a proposal. */
export interface Verdict {
  readonly at: Date;
  readonly proposed: number;
  readonly allowed: number;
  /** What changed or stopped it: "max", "cooldown", "malformed", "dry-run" and so on. */
  readonly rules: readonly string[];
}
