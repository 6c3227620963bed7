//! One run: the cluster advances to each tick, and the real scaler decides.

use std::collections::VecDeque;

use rand::{Rng, RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_core::metric::Measurement;
use trimtab_core::model::{Cause, Reading};
use trimtab_core::{Scaler, Span, Timestamp};

use super::super::engine::HOPELESS_AFTER;
use super::super::scorecard::Tally;
use super::super::{Options, SimulationError};
use super::cloud::Group;
use super::scheduler::Scheduler;
use super::{PoolScorecard, PoolSimulation};

const LONGEST_STEP: u64 = 5000;
/// How long after the last arrival unfinished work is waited for.
const OVERTIME: Span = Span::days(1);

/// A Poisson process with a stream of its own, so that every policy meets the same jobs.
struct Arrivals {
    random: ChaCha8Rng,
    /// The expected number of jobs until the next one.
    gap: f64,
}

impl Arrivals {
    fn draw_gap(&mut self) {
        self.gap -= (1.0 - self.random.random::<f64>()).ln();
    }
}

pub struct Engine<'a> {
    simulation: &'a PoolSimulation,
    names: Vec<&'a String>,
    scaler: Scaler,
    groups: Vec<Group<'a>>,
    scheduler: Scheduler<'a>,
    arrivals: Vec<Arrivals>,
    /// Readings by pool and resource that are still within the metric delay.
    samples: VecDeque<(Timestamp, Vec<Vec<Vec<Reading>>>)>,
    /// Milliseconds from the start.
    elapsed: u64,
}

impl<'a> Engine<'a> {
    pub fn new(simulation: &'a PoolSimulation, scaler: Scaler, seed: u64) -> Self {
        let workload = &simulation.workload;
        let stream = |number: u64| {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            random.set_stream(number);
            random
        };
        let group = |(pool, index): (_, u64)| {
            Group::new(pool, workload, simulation.start(), stream(1000 + index))
        };
        let arrivals = |index| {
            let mut arrivals = Arrivals { random: stream(2000 + index as u64), gap: 0.0 };
            arrivals.draw_gap();
            arrivals
        };
        Self {
            simulation,
            names: workload.resources(),
            scaler,
            groups: workload.pools.iter().zip(0..).map(group).collect(),
            scheduler: Scheduler::new(workload),
            arrivals: (0..workload.jobs.len()).map(arrivals).collect(),
            samples: VecDeque::new(),
            elapsed: 0,
        }
    }

    pub fn run(mut self, options: &Options<'_>) -> Result<PoolScorecard, SimulationError> {
        let (length, tick) = (self.simulation.length().0, self.simulation.workload.tick.0);
        let (mut seeds, mut tally) = (ChaCha8Rng::seed_from_u64(options.seed), Tally::default());
        // Running on after the last arrival keeps a policy from saving by leaving work undone.
        while self.elapsed < length
            || (!self.scheduler.is_finished() && self.elapsed < length + OVERTIME.0)
        {
            self.decide(seeds.next_u64(), &mut tally);
            if let Some(first) = tally.only_faults(HOPELESS_AFTER) {
                let first = Box::new(first.clone());
                return Err(SimulationError::OnlyFaults { calls: HOPELESS_AFTER, first });
            }
            let next_tick = self.elapsed + tick;
            while self.elapsed < next_tick {
                self.step((next_tick - self.elapsed).min(LONGEST_STEP));
            }
            (options.progress)((self.elapsed as f64 / length as f64).min(1.0));
        }
        let pools = self.groups.into_iter().map(|group| group.card).collect();
        let jobs = self.scheduler.queues.into_iter().map(|queue| queue.card).collect();
        Ok(PoolScorecard::new(Span(self.elapsed), pools, jobs, tally.decisions()))
    }

    fn now(&self) -> Timestamp {
        self.simulation.start() + Span(self.elapsed)
    }

    fn decide(&mut self, seed: u64, tally: &mut Tally) {
        let now = self.now();
        for (index, group) in self.groups.iter().enumerate() {
            self.scaler.target_mut(index).observe(now, group.observation(&self.names, now));
        }
        self.scaler.world_mut().pending = self.scheduler.pending(&self.names);
        self.deliver_readings();
        let tick = self.scaler.step(now, seed).expect("every pool was just observed");
        tally.tick(&tick, true);
        self.scaler.confirm_all(&tick);
        for (group, verdict) in self.groups.iter_mut().zip(&tick.verdicts) {
            if verdict.changes() {
                group.scale(now, verdict.replicas, &verdict.remove);
            }
        }
    }

    fn deliver_readings(&mut self) {
        let (now, delay) = (self.now(), self.simulation.workload.metric_delay);
        self.samples.push_back((now, self.groups.iter().map(|it| it.readings(now)).collect()));
        let Some((_, pools)) = self.samples.pop_front_if(|(at, _)| *at + delay <= now) else {
            return;
        };
        for (target, resources) in self.scaler.world_mut().targets.iter_mut().zip(pools) {
            for (metric, readings) in target.metrics.iter_mut().zip(resources) {
                metric.record(now, Ok(Measurement::by_replica(readings)));
            }
        }
    }

    fn step(&mut self, millis: u64) {
        let (from, seconds) = (self.elapsed, Span(millis).as_secs_f64());
        self.elapsed += millis;
        let now = self.now();
        self.scheduler.run(&mut self.groups, seconds, now);
        let mut lost = Vec::new();
        for (index, group) in self.groups.iter_mut().enumerate() {
            group.bill(seconds);
            if group.settle_launches(now) {
                let count = group.nodes.len() as u32;
                self.scaler.target_mut(index).confirm(
                    now,
                    count,
                    Cause::Recovery,
                    "a launch failed",
                );
            }
            lost.extend(group.preempt(now));
        }
        self.scheduler.restart(lost, &mut self.groups, now);
        self.arrive(from);
        self.scheduler.place(&mut self.groups);
    }

    fn arrive(&mut self, from: u64) {
        let (now, kinds) = (self.now(), &self.simulation.workload.jobs);
        for (index, (kind, arrivals)) in kinds.iter().zip(&mut self.arrivals).enumerate() {
            arrivals.gap -= self.simulation.expected_jobs(kind, from, self.elapsed);
            while arrivals.gap < 0.0 {
                let mut length = || {
                    let variation =
                        kind.run_time_variation * arrivals.random.random_range(-1.0..1.0);
                    kind.run_time.as_secs_f64() * (1.0 + variation)
                };
                // A gang ends together too.
                let shared = kind.gang.then(&mut length);
                let lengths = (0..kind.tasks).map(|_| shared.unwrap_or_else(&mut length));
                self.scheduler.submit(index, lengths, now);
                arrivals.draw_gap();
            }
        }
    }
}
