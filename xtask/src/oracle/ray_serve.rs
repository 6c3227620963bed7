//! Sequences of Ray Serve's default policy.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;
use trimtab_core::metric::Measurement;
use trimtab_core::model::Cause;
use trimtab_core::spec::{MetricSpec, Settings, TargetSpec};
use trimtab_core::target::Observation;
use trimtab_core::{Policy, Timestamp};

use super::{START, decide, scaler};

/// Keys of Ray's config that have had their effect before its policy is called.
const ALREADY_APPLIED: &[&str] =
    &["initial_replicas", "look_back_period_s", "metrics_interval_s", "aggregation_function"];

#[derive(Deserialize)]
pub struct Sequence {
    config: Config,
    ticks: Vec<Input>,
}

#[derive(Deserialize)]
struct Config {
    min_replicas: u32,
    max_replicas: u32,
    #[serde(flatten)]
    settings: Settings,
}

#[derive(Deserialize)]
struct Input {
    /// Seconds.
    t: f64,
    total: f64,
    running: u32,
    target: u32,
}

pub fn play(policy: &Arc<dyn Policy>, Sequence { config, ticks }: Sequence) -> Result<Vec<u32>> {
    let Config { min_replicas, max_replicas, mut settings } = config;
    settings.retain(|key, _| !ALREADY_APPLIED.contains(&key.as_str()));
    let metrics = Some(vec![MetricSpec::unwindowed("ongoing_requests")]);
    let target = TargetSpec { metrics, ..TargetSpec::new("web", min_replicas, max_replicas) };
    let mut scaler = scaler(policy, &settings, target)?;

    // In Ray nobody but the autoscaler sets the count, so each one goes into the history as ours.
    // A count of 0 below min is then raised, as Ray raises it, rather than taken for switched off.
    // That needs an event, and so a count before the first.
    if ticks.first().is_some_and(|first| first.target < min_replicas) {
        scaler.target_mut(0).confirm(START, min_replicas, Cause::Policy, "");
    }
    let mut last = START;
    let play_tick = |Input { t, total, running, target: desired }| {
        let now = Timestamp(START.0.saturating_add((t * 1000.0).round() as i64));
        // Ray was running throughout, however far apart its ticks were.
        scaler.tick = now.since(std::mem::replace(&mut last, now));
        let target = scaler.target_mut(0);
        target.confirm(now, desired, Cause::Policy, "as recorded");
        target.observe(now, Observation { desired, ..Observation::steady(running) });
        target.metrics[0].record(now, Ok(Measurement::single(now, total)));
        decide(&mut scaler, now).with_context(|| format!("at t = {t}"))
    };
    ticks.into_iter().map(play_tick).collect()
}
