//! The baselines as the search sees them: what may be tuned, and a lean model that gives the same
//! counts as the policy. A test holds each model to its policy, and no printed figure is a model's.

mod hpa;
mod knative;
mod ray_serve;

pub use hpa::Hpa;
pub use knative::Knative;
pub use ray_serve::RayServe;
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_harness::simulate::WorkloadMetric;
use trimtab_harness::tune::Score;

use super::tape::Tape;

/// The share of a replica that a baseline aims to use. Behind a long window it may be above 1.
pub const GOAL: &str = "goal=0.1..2.0";

/// Its fields are `goal` and the keys of its space.
pub trait Baseline: DeserializeOwned {
    const NAME: &str;
    const SPACE: &[&str];
    /// The keys of its space that are windows or delays.
    const WINDOWS: &[&str];

    /// Where searches start: the defaults, a way that reacts at once, and one that averages.
    fn starts() -> [Value; 3];

    fn settings(&self) -> Value;

    /// For what the real autoscaler has as a setting, and Trimtab as part of the metric.
    fn metrics(&self) -> Vec<WorkloadMetric> {
        Vec::new()
    }

    fn replay(&self, tape: &Tape) -> Score;
}
