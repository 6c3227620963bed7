//! One pass over a trace: the model advances to each tick, and the real scaler decides.

use std::collections::BTreeSet;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_core::query::Query;
use trimtab_core::{Scaler, Span, Tick, Timestamp};

use super::feed::Feed;
use super::scorecard::{Scorecard, Tally};
use super::served::Served;
use super::{Options, Simulation, SimulationError, TargetRun, total};

/// A policy whose first calls all fault is not going to decide, and each fault may take seconds.
pub const HOPELESS_AFTER: u64 = 50;
const TICKS_BETWEEN_PROGRESS: u64 = 64;

/// What is kept by replica. That costs time for every replica on every tick, so a run starts
/// without, and starts again with it when the policy first asks.
#[derive(Clone, Debug, Default)]
pub struct Detail {
    replicas: bool,
    readings: BTreeSet<String>,
}

impl Detail {
    /// Adds what the policy asked for, and returns whether any of it was lacking.
    fn learn(&mut self, tick: &Tick, feeds: &[Vec<Feed>]) -> bool {
        let mut lacking = false;
        for exchange in tick.calls.iter().flat_map(|call| call.answers.iter().flatten()) {
            lacking |= match &exchange.query {
                Query::Replicas { .. } | Query::Containers { .. } => {
                    !std::mem::replace(&mut self.replicas, true)
                }
                Query::Readings { metric, .. } => {
                    feeds.iter().flatten().any(|feed| feed.spec.name == *metric)
                        && self.readings.insert(metric.clone())
                }
                _ => false,
            };
        }
        lacking
    }
}

pub enum Pass {
    Finished(Box<Scorecard>, Vec<TargetRun>),
    /// The policy asked for more than the pass kept.
    Needs(Detail),
}

/// Times are milliseconds from the start of the trace.
pub struct Engine<'a> {
    simulation: &'a Simulation,
    /// By target.
    feeds: &'a [Vec<Feed>],
    detail: Detail,
    scaler: Scaler,
    targets: Vec<Served<'a>>,
    now: u64,
    next_sample: u64,
    /// Of the ticks alone. Each target tallies its own load.
    tally: Tally,
    peak_replicas: u32,
}

impl<'a> Engine<'a> {
    pub fn new(
        simulation: &'a Simulation,
        scaler: Scaler,
        feeds: &'a [Vec<Feed>],
        detail: Detail,
        with_timeline: bool,
    ) -> Self {
        let (tick, delay) = (simulation.workload.tick.0, simulation.workload.metric_delay.0);
        let targets = simulation.targets.iter().zip(feeds);
        Self {
            simulation,
            feeds,
            detail,
            scaler,
            targets: targets.map(|(it, feeds)| Served::new(it, feeds, with_timeline)).collect(),
            now: 0,
            next_sample: (delay / tick + 1) * tick - delay,
            tally: Tally::default(),
            peak_replicas: 0,
        }
    }

    pub fn run(mut self, options: &Options<'_>) -> Result<Pass, SimulationError> {
        let (workload, length) = (&self.simulation.workload, self.simulation.length().0);
        let mut seeds = ChaCha8Rng::seed_from_u64(options.seed);
        (0..self.targets.len()).for_each(|index| self.observe(index));
        for number in 1..=length / workload.tick.0 {
            self.advance(number * workload.tick.0);
            let now = self.clock();
            for (target, state) in self.targets.iter_mut().zip(&mut self.scaler.world_mut().targets)
            {
                target.deliver_sample(now, &mut state.metrics, &self.detail.readings);
            }
            let tick = self.scaler.step(now, seeds.next_u64());
            let tick = tick.expect("the targets were observed before the first tick");
            if self.detail.learn(&tick, self.feeds) {
                return Ok(Pass::Needs(self.detail));
            }
            self.carry_out(&tick);
            if let Some(first) = self.tally.only_faults(HOPELESS_AFTER) {
                let first = Box::new(first.clone());
                return Err(SimulationError::OnlyFaults { calls: HOPELESS_AFTER, first });
            }
            if number % TICKS_BETWEEN_PROGRESS == 0 {
                (options.progress)(self.now as f64 / length as f64);
            }
        }
        self.advance(length);
        (options.progress)(1.0);
        let decisions = Scorecard { peak_replicas: self.peak_replicas, ..self.tally.decisions() };
        if let Some(why) = decisions.never_decided() {
            return Err(SimulationError::NeverDecided(why.into()));
        }
        let runs: Vec<_> = self.targets.into_iter().map(|it| it.finish(&decisions)).collect();
        Ok(Pass::Finished(Box::new(total::of(&self.simulation.targets, &runs, decisions)), runs))
    }

    fn clock(&self) -> Timestamp {
        self.simulation.start() + Span(self.now)
    }

    fn observe(&mut self, index: usize) {
        let now = self.clock();
        self.targets[index].observe(now, self.scaler.target_mut(index), self.detail.replicas);
    }

    fn carry_out(&mut self, tick: &Tick) {
        let scored = self.now > self.simulation.workload.warm_up.0;
        self.tally.tick(tick, scored);
        self.scaler.confirm_all(tick);
        for (index, verdict) in tick.verdicts.iter().enumerate() {
            self.targets[index].carry_out(tick, verdict, scored);
            if verdict.changes() {
                self.observe(index);
            }
        }
    }

    /// A step also ends where a sample is due or a replica becomes ready.
    fn advance(&mut self, until: u64) {
        while self.now < until {
            let ready_at = self.targets.iter().filter_map(|it| it.fleet.next_ready()).min();
            let ready_at = ready_at.unwrap_or(Timestamp::MAX).since(self.simulation.start()).0;
            let end = self.simulation.step_end(self.now);
            self.step(end.min(until).min(self.next_sample).min(ready_at));
            if self.now == self.next_sample {
                self.targets.iter_mut().for_each(Served::take_sample);
                self.next_sample += self.simulation.workload.tick.0;
            }
            let now = self.clock();
            for index in 0..self.targets.len() {
                if self.targets[index].fleet.advance(now) {
                    self.observe(index);
                }
            }
        }
    }

    fn step(&mut self, end: u64) {
        for (index, target) in self.simulation.targets.iter().enumerate() {
            let flows = target.upstream.iter().map(|(from, it)| it * self.targets[*from].admitted);
            let rate =
                if target.upstream.is_empty() { target.rate(self.now, end) } else { flows.sum() };
            self.targets[index].step(self.now, end, rate);
        }
        if self.now >= self.simulation.workload.warm_up.0 {
            let billed = self.targets.iter().map(|target| target.fleet.desired()).sum();
            self.peak_replicas = self.peak_replicas.max(billed);
        }
        self.now = end;
    }
}
