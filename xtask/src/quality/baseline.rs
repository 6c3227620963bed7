//! The policies to beat: tuned on the first days, and then given their goal with hindsight.

use std::sync::Arc;

use anyhow::{Context, Error, Result};
use serde_json::{Value, json};
use trimtab_core::Policy;
use trimtab_core::settings::Key;
use trimtab_core::spec::Settings;
use trimtab_harness::simulate::{Contender, Options, Simulation};
use trimtab_harness::tune::{Failure, Measure, Plan, Score, Space, best, search};

use super::line::{Entry, OBJECTIVE};

/// The most runs that are spent on a goal.
const HINDSIGHT_RUNS: usize = 10;

pub struct Baseline {
    pub policy: &'static str,
    /// Where the search starts.
    settings: Value,
    /// The key of the load to aim for, and its range.
    goal: (&'static str, f64, f64),
    others: &'static [&'static str],
}

const HPA_GOAL: &str = "metrics[0].external.target.averageValue";

fn hpa(goals: &[(&str, f64)], others: &'static [&'static str]) -> Baseline {
    let entry = |(name, goal): &(&str, f64)| {
        let target = json!({ "type": "AverageValue", "averageValue": goal });
        json!({ "type": "External", "external": { "metric": { "name": name }, "target": target } })
    };
    let behavior = json!({
        "scaleUp": { "tolerance": 0.02, "stabilizationWindowSeconds": 0 },
        "scaleDown": { "tolerance": 0.02, "stabilizationWindowSeconds": 600 },
    });
    let settings =
        json!({ "metrics": Vec::from_iter(goals.iter().map(entry)), "behavior": behavior });
    Baseline { policy: "hpa", settings, goal: (HPA_GOAL, 0.005, 1.0), others }
}

fn ray_serve(slots: f64) -> Baseline {
    Baseline {
        policy: "ray-serve",
        settings: json!({
            "target_ongoing_requests": slots / 2.0, "upscale_delay_s": 0, "downscale_delay_s": 600,
            "upscaling_factor": 1, "downscaling_factor": 1,
        }),
        goal: ("target_ongoing_requests", slots / 200.0, slots * 1.2),
        others: &[
            "downscale_delay_s=0s..1h:15s",
            "upscale_delay_s=0s..2m:15s",
            "upscaling_factor=0.05..1.5:0.05",
            "downscaling_factor=0.05..1.0:0.05",
        ],
    }
}

pub fn of_a_service(slots: f64) -> Vec<Baseline> {
    let knative = Baseline {
        policy: "knative",
        settings: json!({
            "target": slots / 2.0, "target_utilization_percentage": 100, "stable_window_s": 60,
            "scale_down_delay_s": 300, "panic_threshold_percentage": 200, "panic_window_percentage": 10,
        }),
        goal: ("target", slots / 200.0, slots * 1.2),
        others: &[
            "scale_down_delay_s=0s..1h:15s",
            "stable_window_s=15s..1h:15s",
            "panic_threshold_percentage=110..1000",
            "panic_window_percentage=1..100",
        ],
    };
    let others = &[
        "behavior.scaleDown.stabilizationWindowSeconds=0s..1h:15s",
        "behavior.scaleUp.tolerance=0..0.3:0.01",
        "behavior.scaleDown.tolerance=0..0.3:0.01",
    ];
    vec![hpa(&[("cpu", 0.6)], others), knative, ray_serve(slots)]
}

pub fn of_an_llm(slots: f64) -> Vec<Baseline> {
    // Its time goes by replicas, so its ranges leave out what asks for hundreds.
    let example = Baseline {
        policy: "llm",
        settings: json!({ "kv_cache_goal": 0.4, "queue_goal": 128, "scale_down_delay_s": 60, "tolerance": 0.02 }),
        goal: ("kv_cache_goal", 0.08, 1.0),
        others: &["queue_goal=32.0..1000.0", "scale_down_delay_s=0s..10m:15s"],
    };
    let others = &[
        "metrics[1].external.target.averageValue=2.0..1000.0",
        "behavior.scaleDown.stabilizationWindowSeconds=0s..1h:15s",
        "behavior.scaleUp.tolerance=0..0.3:0.01",
    ];
    vec![hpa(&[("kv_cache", 0.4), ("queue", 32.0)], others), ray_serve(slots), example]
}

/// Through the sandbox, the guard and the simulator.
pub fn score(
    simulation: &Simulation,
    policy: &Arc<dyn Policy>,
    settings: &Settings,
) -> Result<Score> {
    let run =
        simulation.run(&Contender::new(policy.clone(), settings.clone()), &Options::default())?;
    match &run.scorecard.faults.first {
        Some(first) => anyhow::bail!("{} faulted at {}: {}", run.label, first.at, first.fault),
        None => Ok(Measure::Missed.of(&run.scorecard)),
    }
}

impl Baseline {
    pub fn tuned(
        &self,
        policy: &Arc<dyn Policy>,
        [first_days, rest]: [&Simulation; 2],
        plan: Plan,
    ) -> Result<Entry> {
        let (key, least, most) = self.goal;
        let goal = format!("{key}={least:?}..{most:?}");
        let dimensions = [&*goal].into_iter().chain(self.others.iter().copied()).map(str::parse);
        let dimensions = dimensions.collect::<Result<_, _>>().map_err(Error::msg)?;
        let space = Space::new(serde_json::from_value(self.settings.clone())?, dimensions)
            .map_err(Error::msg)?;
        let trials = search(&space, plan, &|settings| {
            score(first_days, policy, settings).map_err(|error| Failure::Refused(error.to_string()))
        });
        let (index, _) =
            best(&trials, OBJECTIVE).with_context(|| format!("{:?}", trials.first()))?;

        let (key, tuned) = (key.parse::<Key>().map_err(Error::msg)?, &trials[index].settings);
        let start = key.get(tuned).and_then(Value::as_f64).context("a goal is a number")?;
        just_meeting(start, (least, most), |goal| {
            let mut settings = tuned.clone();
            key.set(&mut settings, json!(goal)).map_err(Error::msg)?;
            let Score { cost, missed } = score(rest, policy, &settings)?;
            Ok(Entry { cost, missed, settings })
        })
    }
}

/// The cheapest run that meets the objective, or else the one that misses least. A higher goal
/// misses more, so this brackets the objective, and then closes in on it.
fn just_meeting(
    start: f64,
    (least, most): (f64, f64),
    run: impl Fn(f64) -> Result<Entry>,
) -> Result<Entry> {
    let (mut goal, mut runs) = (start, Vec::new());
    // The logarithms of a goal and of its misses over the objective, on either side of that.
    let (mut meets, mut misses) = (None, None);
    for round in 0..HINDSIGHT_RUNS {
        let entry = run(goal)?;
        let excess = (entry.missed.max(1e-6) / OBJECTIVE).ln();
        *(if excess <= 0.0 { &mut meets } else { &mut misses }) = Some((goal.ln(), excess));
        runs.push(entry);
        let stride = (0.3 * excess.abs()).clamp(0.02, 0.15) * 2_f64.powi(round as i32);
        let next = match (meets, misses) {
            _ if (-0.02..=0.0).contains(&excess) => break,
            (Some((low, _)), Some((high, _))) if high - low < 0.004 => break,
            (Some((low, under)), Some((high, over))) => {
                low + (high - low) * ((-0.01 - under) / (over - under)).clamp(0.15, 0.85)
            }
            _ => goal.ln() - stride.copysign(excess),
        };
        let next = ((next.exp() * 1e5).round() / 1e5).clamp(least, most);
        if std::mem::replace(&mut goal, next) == next {
            break;
        }
    }
    runs.into_iter().reduce(Entry::better).context("there was no run")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hindsight_lands_just_under_the_objective_from_either_side() {
        let run = |goal: f64| {
            Ok(Entry { cost: 1.0 / goal, missed: 0.04 * goal * goal, settings: Settings::new() })
        };
        for start in [0.02, 0.49, 1.0] {
            let found = just_meeting(start, (0.01, 1.0), run).unwrap();
            assert!((0.0097..=OBJECTIVE).contains(&found.missed), "{found:?}");
        }
        assert_eq!(just_meeting(0.9, (0.8, 1.0), run).unwrap().cost, 1.25);
    }
}
