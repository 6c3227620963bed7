//! A search on the simulator: fitted on the earlier part of a trace, and checked on the later.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use serde::Serialize;
use trimtab_core::Span;
use trimtab_core::spec::{Invalid, Settings, require};

use super::{Failure, Plan, Score, Space, Trial, best, search};
use crate::simulate::{Contender, Options, Run, Scorecard, Simulation, SimulationError};

/// Each part needs this many ticks at least.
const FEWEST_TICKS: u64 = 10;
/// How many other trade-offs are run on the later part, besides the best.
const ALTERNATIVES: usize = 6;

/// The figure of the scorecard that the objective bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Missed,
    AboveCapacity,
    TimedOut,
    TtftMissed,
    TbtMissed,
}

impl Measure {
    pub fn of(self, card: &Scorecard) -> Score {
        let missed = match self {
            Self::Missed => card.missed,
            Self::AboveCapacity => card.above_capacity,
            Self::TimedOut => card.timed_out,
            Self::TtftMissed => card.tokens.map_or(0.0, |tokens| tokens.ttft_missed),
            Self::TbtMissed => card.tokens.map_or(0.0, |tokens| tokens.tbt_missed),
        };
        Score { cost: card.cost, missed }
    }

    /// Follows a share, as in "1% of load above ready capacity".
    pub fn words(self) -> &'static str {
        match self {
            Self::Missed => "of requests too slow or timed out",
            Self::AboveCapacity => "of load above ready capacity",
            Self::TimedOut => "of requests timed out",
            Self::TtftMissed => "of requests with a late first token",
            Self::TbtMissed => "of requests with too long between tokens",
        }
    }
}

pub struct Study {
    pub whole: Simulation,
    pub earlier: Simulation,
    /// The whole trace with the earlier part as its warm-up, so a policy has the history it would.
    pub later: Simulation,
    pub measure: Measure,
    pub plan: Plan,
}

/// Settings that were run on both parts.
#[derive(Clone, Debug)]
pub struct Checked {
    pub settings: Settings,
    pub earlier: Score,
    pub later: Result<Run, Failure>,
}

#[derive(Clone, Debug)]
pub struct Findings {
    pub trials: Vec<Trial>,
    /// The cheapest that met the objective, or else the one that missed least. None if all failed.
    pub best: Option<Checked>,
    /// The settings as they were before the search.
    pub given: Result<Checked, Failure>,
    /// Some of those that no other beat on both cost and misses, cheapest first, with the best.
    pub frontier: Vec<Checked>,
}

impl Study {
    /// `share` is how much of the time after the warm-up belongs to the earlier part.
    pub fn new(
        whole: Simulation,
        share: f64,
        measure: Measure,
        plan: Plan,
    ) -> Result<Self, Invalid> {
        let has_llm = whole.targets().iter().any(|target| target.workload.llm.is_some());
        let needs_llm = matches!(measure, Measure::TtftMissed | Measure::TbtMissed);
        require(has_llm || !needs_llm, "--measure", || {
            "only a workload with an `llm` has tokens".into()
        })?;
        let (warm_up, tick) = (whole.workload().warm_up, whole.workload().tick);
        let ticks = (whole.length().0 - warm_up.0) / tick.0;
        let fitted = (ticks as f64 * share).round() as u64;
        require(fitted.min(ticks.saturating_sub(fitted)) >= FEWEST_TICKS, "--fit", || {
            format!(
                "each part needs {FEWEST_TICKS} ticks of {tick}, but the trace has {ticks} to score, \
                 and {fitted} of them would be in the earlier part"
            )
        })?;
        let (earlier, later) = whole.split_at(Span(warm_up.0 + fitted * tick.0));
        let (from, until) = (warm_up.0 as i64, earlier.length().0 as i64);
        let loaded = earlier.targets().iter().any(|it| it.trace.arrivals(from, until) > 0.0);
        require(loaded, "--fit", || "the earlier part of the trace has no load to fit".into())?;
        Ok(Self { whole, earlier, later, measure, plan })
    }

    /// Runs on all cores. `progress` is given the share that is done.
    pub fn run(
        &self,
        given: &Contender,
        space: &Space,
        progress: &(dyn Fn(f64) + Sync),
    ) -> Findings {
        let (done, runs) = (AtomicUsize::new(0), self.plan.budget + ALTERNATIVES + 3);
        let run = |part: &Simulation, settings: &Settings| {
            let contender = Contender { settings: settings.clone(), ..given.clone() };
            let run = part.run(&contender, &Options { seed: self.plan.seed, ..Options::default() });
            progress((done.fetch_add(1, Ordering::Relaxed) + 1) as f64 / runs as f64);
            sound(run)
        };
        let score =
            |settings: &Settings| Ok(self.measure.of(&run(&self.earlier, settings)?.scorecard));
        let check = |settings: &Settings, earlier| Checked {
            settings: settings.clone(),
            earlier,
            later: run(&self.later, settings),
        };

        let trials = search(space, self.plan, &score);
        let best = best(&trials, self.plan.objective);
        let chosen = best.map(|(index, _)| trade_offs(&trials, index)).unwrap_or_default();
        let checks =
            chosen.par_iter().map(|(index, score)| check(&trials[*index].settings, *score));
        let (frontier, given): (Vec<_>, _) = rayon::join(
            || checks.collect(),
            || score(&given.settings).map(|earlier| check(&given.settings, earlier)),
        );
        let best = best.and_then(|(index, _)| {
            frontier.iter().find(|it| it.settings == trials[index].settings).cloned()
        });
        Findings { trials, best, given, frontier }
    }

    pub fn later_score(&self, checked: &Checked) -> Option<Score> {
        checked.later.as_ref().ok().map(|run| self.measure.of(&run.scorecard))
    }
}

/// A policy that faults leaves the count where it is, which may be cheap, and is no way to scale.
fn sound(run: Result<Run, SimulationError>) -> Result<Run, Failure> {
    match run {
        Ok(run) => match &run.scorecard.faults.first {
            Some(first) => Err(Failure::Faulted(first.fault.to_string())),
            None => Ok(run),
        },
        Err(SimulationError::OnlyFaults { first, .. }) => {
            Err(Failure::Faulted(first.fault.to_string()))
        }
        Err(SimulationError::Settings(_, why)) => Err(Failure::Refused(why)),
        Err(other) => Err(Failure::Refused(other.to_string())),
    }
}

/// The best, and on each side of it those unbeaten trials that differ enough in misses to matter.
fn trade_offs(trials: &[Trial], best: usize) -> Vec<(usize, Score)> {
    let scored = trials.iter().enumerate();
    let mut unbeaten: Vec<_> =
        scored.filter_map(|(index, it)| Some((index, *it.outcome.as_ref().ok()?))).collect();
    unbeaten
        .sort_by(|(_, a), (_, b)| a.cost.total_cmp(&b.cost).then(a.missed.total_cmp(&b.missed)));
    unbeaten.dedup_by(|dearer, kept| dearer.1.missed >= kept.1.missed);
    let Some(middle) = unbeaten.iter().position(|(index, _)| *index == best) else {
        return Vec::new();
    };
    let spaced = |mut side: Vec<(usize, Score)>| {
        side.dedup_by(|(_, next), (_, kept)| {
            next.missed.max(kept.missed) < 1.3 * next.missed.min(kept.missed)
        });
        side.into_iter().take(1 + ALTERNATIVES / 2)
    };
    let cheaper = spaced(unbeaten[..=middle].iter().rev().copied().collect());
    cheaper.rev().chain(spaced(unbeaten[middle..].to_vec()).skip(1)).collect()
}
