//! One trace at one start-up time, and the full runs that every printed figure comes from.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_core::spec::Settings;
use trimtab_core::{Policy, Span};
use trimtab_harness::simulate::{
    Contender, LoadScaling, MAX_REPLICAS, Options, Simulation, Workload, WorkloadMetric,
};
use trimtab_harness::tune::{Measure, Plan, Score, Space, Trial, best, search};
use trimtab_input::Trace;

use super::models::{Baseline, GOAL};
use super::tape::{TICK, Tape};

pub const OBJECTIVE: f64 = 0.01;
/// The most runs of `forecast` that are spent on reaching a baseline's miss rate.
const MATCHING_RUNS: usize = 5;

/// A policy's result, and what repeats it in `trimtab simulate`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub cost: f64,
    pub missed: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    /// For the workload file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<WorkloadMetric>,
}

impl Entry {
    pub fn score(&self) -> Score {
        Score { cost: self.cost, missed: self.missed }
    }
}

/// How each baseline is tuned.
#[derive(Clone, Copy)]
pub struct Tuning {
    pub budget: usize,
    pub seed: u64,
    /// All but the goal and the windows stay at their defaults.
    pub only_windows: bool,
}

pub struct Case {
    trace: Trace,
    workload: Workload,
    pub simulation: Simulation,
}

impl Case {
    pub fn new(trace: &Trace, start_up: Span, warm_up: Span) -> Result<Self> {
        let workload = Workload {
            carry_over: false,
            load: LoadScaling { scale: None, mean_replicas: Some(30.0) },
            tick: TICK,
            metric_delay: TICK,
            max: MAX_REPLICAS,
            start_up,
            warm_up,
            ..Workload::default()
        };
        let simulation = Simulation::new(trace, &workload)?;
        Ok(Self { trace: trace.clone(), workload, simulation })
    }

    pub fn clairvoyant(&self) -> Entry {
        let floor = self.simulation.floor();
        Entry { cost: floor.cost, missed: floor.above_capacity, settings: None, metrics: vec![] }
    }

    /// Through the sandbox, the guard and the simulator.
    pub fn run(
        &self,
        policy: &Arc<dyn Policy>,
        settings: Settings,
        metrics: Vec<WorkloadMetric>,
    ) -> Result<Entry> {
        let workload = Workload { metrics: metrics.clone(), ..self.workload.clone() };
        let contender = Contender::new(policy.clone(), settings);
        let run = Simulation::new(&self.trace, &workload)?.run(&contender, &Options::default());
        let run = run.with_context(|| contender.label.clone())?;
        if let Some(first) = &run.scorecard.faults.first {
            bail!("{} faulted at {}: {}", run.label, first.at, first.fault);
        }
        let Score { cost, missed } = Measure::AboveCapacity.of(&run.scorecard);
        Ok(Entry { cost, missed, settings: Some(run.settings), metrics })
    }

    pub fn run_baseline(
        &self,
        policy: &Arc<dyn Policy>,
        baseline: &impl Baseline,
    ) -> Result<Entry> {
        self.run(policy, serde_json::from_value(baseline.settings())?, baseline.metrics())
    }

    /// Searches on the model, then runs the policy itself with what was found.
    pub fn tune<B: Baseline>(
        &self,
        policy: &Arc<dyn Policy>,
        tape: &Tape,
        tuning: Tuning,
    ) -> Result<Entry> {
        let (mut knobs, expected) = search_model::<B>(tape, tuning)?;
        let mut entry = self.run_baseline(policy, &read::<B>(&knobs))?;
        let error =
            (entry.cost / expected.cost - 1.0).abs() + (entry.missed - expected.missed).abs();
        if error > 1e-3 {
            eprintln!(
                "warning: the model of {} is off by {error:.1e}, so it may be ill tuned",
                B::NAME
            );
        }
        // The least difference in rounding could tip a baseline that was landed on the very edge.
        for step in [0.001, 0.004, 0.016] {
            if expected.meets(OBJECTIVE) && !entry.score().meets(OBJECTIVE) {
                knobs["goal"] = json!(knobs["goal"].as_f64().map(|goal| goal * (1.0 - step)));
                entry = self.run_baseline(policy, &read::<B>(&knobs))?;
            }
        }
        Ok(entry)
    }

    /// `forecast` with its objective moved until it misses no more than `rate`, or as near as it got.
    pub fn match_misses(
        &self,
        policy: &Arc<dyn Policy>,
        first: &Entry,
        rate: f64,
    ) -> Result<Entry> {
        let mut settings = first.settings.clone().unwrap_or_default();
        let mut objective = settings.get("objective").and_then(Value::as_f64).unwrap_or(OBJECTIVE);
        let (mut kept, mut last) = (first.clone(), first.score());
        for _ in 0..MATCHING_RUNS {
            let next = (objective * (0.98 * rate / last.missed).powf(1.5)).clamp(1e-4, 0.2);
            if (0.96 * rate..=rate).contains(&last.missed) || next == objective {
                break;
            }
            objective = next;
            settings.insert("objective".into(), json!((objective * 1e6).round() / 1e6));
            let entry = self.run(policy, settings.clone(), Vec::new())?;
            last = entry.score();
            if last.rank(rate) < kept.score().rank(rate) {
                kept = entry;
            }
        }
        Ok(kept)
    }
}

pub fn read<B: Baseline>(knobs: &Settings) -> B {
    serde_json::from_value(knobs.clone().into())
        .expect("a baseline's space and starts fit its fields")
}

pub fn space<B: Baseline>(mut start: Settings, only_windows: bool) -> Space {
    let [defaults, ..] = B::starts();
    let mut searched = vec![GOAL];
    for range in B::SPACE {
        match range.split_once('=').filter(|(key, _)| only_windows && !B::WINDOWS.contains(key)) {
            Some((key, _)) => drop(start.insert(key.into(), defaults[key].clone())),
            None => searched.push(range),
        }
    }
    let dimensions = searched.iter().map(|text| text.parse());
    let space = dimensions.collect::<Result<_, _>>().and_then(|all| Space::new(start, all));
    space.expect("a baseline's space is well formed")
}

/// The budget goes in fifths. On an excerpt: one from each start, and one from the best that they
/// found. Then the rest on the whole tape.
fn search_model<B: Baseline>(tape: &Tape, tuning: Tuning) -> Result<(Settings, Score)> {
    let Tuning { budget, seed, only_windows } = tuning;
    let from = |tape: &Tape, start: Settings, budget: usize, round: u64| {
        let seed = seed.wrapping_mul(5).wrapping_add(round);
        let plan = Plan { objective: OBJECTIVE, budget, seed, width: 4 };
        search(&space::<B>(start, only_windows), plan, &|knobs| Ok(read::<B>(knobs).replay(tape)))
    };
    let leader = |trials: &[Trial]| -> Result<_> {
        let (index, score) = best(trials, OBJECTIVE).context("the budget allows no search")?;
        Ok((trials[index].settings.clone(), score))
    };
    let (excerpt, mut trials) = (tape.excerpt(), Vec::new());
    for (round, start) in (0..).zip(B::starts()) {
        trials.extend(from(&excerpt, serde_json::from_value(start)?, budget / 5, round));
    }
    trials.extend(from(&excerpt, leader(&trials)?.0, budget / 5, 3));
    leader(&from(tape, leader(&trials)?.0, budget - trials.len(), 4))
}
