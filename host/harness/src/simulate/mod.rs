//! Runs policies against a trace of load, through the same scaler and guard as the controller.
//!
//! A [`Simulation`] is a [`Workload`] and its traces. It is not changed by running, so any number of
//! [`Contender`]s can run on it at once.

mod contender;
mod definition;
mod engine;
mod erlang;
mod feed;
mod fleet;
mod floor;
mod latency;
mod llm;
mod outcomes;
pub mod pools;
mod queue;
#[cfg(test)]
mod queue_tests;
mod recorded;
mod scorecard;
mod served;
mod service;
mod signal;
mod target;
mod timeline;
mod total;
mod workload;

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use serde::Serialize;
use trimtab_core::spec::{Invalid, ScalerSpec, Settings, TargetSpec, require};
use trimtab_core::text::printable;
use trimtab_core::{Member, PolicyId, Scaler, Span, Timestamp};
use trimtab_input::Trace;

pub use contender::Contender;
use engine::{Detail, Engine, Pass};
pub use feed::starter_settings;
pub use fleet::StartUp;
pub use floor::Floor;
pub use llm::{Llm, Role};
pub use recorded::Counts;
pub use scorecard::{Faults, FirstFault, Fuel, MemberScore, Scorecard, TokenScore, Unable};
pub use signal::Signal;
pub use target::Target;
pub use timeline::{Column, Decision, MAX_COLUMNS, Timeline};
pub use workload::{LoadScaling, MAX_REPLICAS, Queries, Workload, WorkloadMetric};

/// The most ticks in one run: about ten years at the default tick.
pub const MAX_TICKS: u64 = 20_000_000;

#[derive(Debug, thiserror::Error)]
pub enum SimulationError {
    #[error("{}", printable(&.0.to_string()))]
    Invalid(#[from] Invalid),
    #[error("{}", printable(.0))]
    UnknownMetric(String),
    #[error("{} refused its settings: {}", .0, printable(.1))]
    Settings(Member, String),
    #[error("{} {}", .0, printable(.1))]
    Requirements(Member, String),
    #[error("the policy was unable to decide in every call: {}", printable(.0))]
    NeverDecided(String),
    #[error("all of the policy's first {calls} calls faulted: {}", printable(&first.fault.to_string()))]
    OnlyFaults { calls: u64, first: Box<FirstFault> },
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Seeds the random numbers that the policy is given. A service's model draws none.
    pub seed: u64,
    /// Whether to keep what a report draws.
    pub timeline: bool,
    /// Called often, with the share that is done.
    pub progress: &'a (dyn Fn(f64) + Sync),
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { seed: 0, timeline: false, progress: &|_| {} }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub label: String,
    /// With several, the first member's.
    pub policy: Arc<PolicyId>,
    /// With several, each member's under its name.
    pub settings: Settings,
    /// The names of the metrics that the policy was given.
    pub metrics: Vec<String>,
    /// Of all targets together.
    pub scorecard: Scorecard,
    #[serde(skip_serializing_if = "is_single")]
    pub targets: Vec<TargetRun>,
    /// For the bounds of its own definition, if it has one.
    #[serde(skip)]
    pub floor: Option<Floor>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TargetRun {
    pub name: String,
    pub scorecard: Scorecard,
    #[serde(skip)]
    pub max: u32,
    #[serde(skip)]
    pub timeline: Option<Timeline>,
}

fn is_single(targets: &[TargetRun]) -> bool {
    targets.len() == 1
}

#[derive(Clone, Debug)]
pub struct Simulation {
    /// Its targets are those of `targets`.
    workload: Workload,
    targets: Vec<Target>,
    notes: Vec<String>,
}

impl Simulation {
    /// With one trace for every target that needs one.
    pub fn new(trace: &Trace, workload: &Workload) -> Result<Self, Invalid> {
        let own = |target: &Workload| target.from.is_empty().then(|| trace.clone());
        Self::of_traces(workload.each().iter().map(own).collect(), workload)
    }

    /// `traces` has one for each target whose load does not come `from` others. Only the time that
    /// all of them cover is simulated.
    pub fn of_traces(mut traces: Vec<Option<Trace>>, workload: &Workload) -> Result<Self, Invalid> {
        workload.validate()?;
        let mut notes = Vec::from_iter(traces.iter().flatten().flat_map(Trace::notes).cloned());
        let mut said = std::collections::HashSet::new();
        notes.retain(|note| said.insert(note.clone()));
        let (length, tick) = (cut_to_overlap(&mut traces, &mut notes)?, workload.tick);
        require(workload.warm_up < length, "warm_up", || {
            format!("nothing would be scored: the trace is only {length} long")
        })?;
        require((1..=MAX_TICKS).contains(&(length.0 / tick.0)), "tick", || {
            format!("a run has 1 to {MAX_TICKS} ticks of {tick}, but the trace is {length} long")
        })?;

        let mut targets = Vec::new();
        for (index, (own, trace)) in workload.each().iter().zip(&traces).enumerate() {
            // Only a lone target's load is rescaled unasked, since others' would lose their ratio.
            let notes = (traces.len() == 1).then_some(&mut notes);
            let target = Target::new(own, trace.as_ref(), &targets, notes);
            targets.push(target.map_err(|invalid| workload.locate(index, invalid))?);
        }
        Ok(Self { workload: workload.clone(), targets, notes }.with_targets_in_workload())
    }

    fn with_targets_in_workload(mut self) -> Self {
        for (written, target) in self.workload.each_mut().iter_mut().zip(&self.targets) {
            written.clone_from(&target.workload);
        }
        self
    }

    pub fn targets(&self) -> &[Target] {
        &self.targets
    }

    /// With every default filled in.
    pub fn workload(&self) -> &Workload {
        &self.workload
    }

    /// What was assumed, as in reading and scaling the trace.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    pub fn note(&mut self, assumption: String) {
        self.notes.push(assumption);
    }

    pub fn start(&self) -> Timestamp {
        Timestamp(self.targets[0].trace.start_ms())
    }

    pub fn length(&self) -> Span {
        Span(self.targets[0].trace.duration_ms().unsigned_abs())
    }

    /// One that ends at `at`, which is after the warm-up, and one that is scored from there on.
    pub fn split_at(&self, at: Span) -> (Self, Self) {
        let (mut earlier, mut later) = (self.clone(), self.clone());
        earlier.targets.iter_mut().for_each(|it| it.trace = it.trace.slice(0, at.0 as i64));
        later.targets.iter_mut().for_each(|it| it.workload.warm_up = at);
        later.workload.warm_up = at;
        (earlier, later.with_targets_in_workload())
    }

    /// Finds what [`run`](Self::run) would refuse, without running.
    pub fn check(&self, contender: &Contender) -> Result<(), SimulationError> {
        self.adapted(contender)?.prepare(contender).map(drop)
    }

    pub fn run(
        &self,
        contender: &Contender,
        options: &Options<'_>,
    ) -> Result<Run, SimulationError> {
        let simulation = self.adapted(contender)?;
        let (scaler, feeds) = simulation.prepare(contender)?;
        let mut detail = Detail::default();
        loop {
            let engine = Engine::new(&simulation, scaler.clone(), &feeds, detail, options.timeline);
            match engine.run(options)? {
                Pass::Needs(more) => detail = more,
                Pass::Finished(scorecard, targets) => {
                    let mut metrics =
                        Vec::from_iter(feeds.iter().flatten().map(|it| it.spec.name.clone()));
                    let mut named = std::collections::HashSet::new();
                    metrics.retain(|name| named.insert(name.clone()));
                    return Ok(Run {
                        label: contender.label.clone(),
                        policy: contender.id().clone(),
                        settings: contender.settings.clone(),
                        metrics,
                        scorecard: *scorecard,
                        targets,
                        floor: contender.definition.as_ref().map(|_| simulation.floor()),
                    });
                }
            }
        }
    }

    /// Runs on all cores. Progress is that of all the runs together, and results are in order.
    pub fn run_all(
        &self,
        contenders: &[Contender],
        options: &Options<'_>,
    ) -> Vec<Result<Run, SimulationError>> {
        in_parallel(contenders, options, |contender, options| self.run(contender, options))
    }

    fn adapted(&self, contender: &Contender) -> Result<Cow<'_, Self>, Invalid> {
        let Some(definition) = &contender.definition else { return Ok(Cow::Borrowed(self)) };
        let mut adapted = self.under(definition)?;
        for (target, initial) in adapted.targets.iter_mut().zip(&contender.initial) {
            target.workload.initial = initial.or(target.workload.initial);
        }
        Ok(Cow::Owned(adapted))
    }

    /// Also gives each target's metrics.
    fn prepare(
        &self,
        contender: &Contender,
    ) -> Result<(Scaler, Vec<Vec<feed::Feed>>), SimulationError> {
        let (limits, definition) = (self.workload.call_limits()?, contender.definition.as_deref());
        // Until the policies have declared theirs, the targets' metrics are unknown.
        let unfed = |it: &Target| TargetSpec { metrics: None, ..it.workload.target(Vec::new()) };
        let spec = self.workload.scaler(self.targets.iter().map(unfed).collect());
        let live = contender.instances(spec.clone(), &limits)?;
        let fallback = contender.fallback_instance(&spec, &limits)?;
        let policies: Vec<_> = live.iter().chain(&fallback).collect();

        let (mut feeds, mut targets) = (Vec::new(), Vec::new());
        for Target { workload, .. } in &self.targets {
            let defined =
                definition.and_then(|it| it.targets.iter().find(|it| it.name == workload.name));
            let own =
                feed::feeds(&policies, workload, defined.and_then(|it| it.metrics.as_deref()))
                    .map_err(|invalid| SimulationError::UnknownMetric(invalid.message))?;
            targets.push(workload.target(own.iter().map(|feed| feed.spec.clone()).collect()));
            feeds.push(own);
        }
        let mut unmet =
            policies.iter().flat_map(|it| it.requirements.unmet(&it.member.to_string(), &targets));
        if let Some(unmet) = unmet.next() {
            return Err(SimulationError::UnknownMetric(unmet.error.message));
        }
        let max_cost_per_hour = definition.and_then(|it| it.max_cost_per_hour);
        let spec = ScalerSpec { targets, max_cost_per_hour, ..spec };
        Ok((Scaler::new(&spec, limits, live, fallback), feeds))
    }

    /// Where the model's step that holds the offset `at` ends. None spans the end of the warm-up.
    fn step_end(&self, at: u64) -> u64 {
        let is_coarse = self.targets.iter().all(|target| target.trace.bucket_ms() % 5000 == 0);
        let step = if is_coarse { 5000 } else { 1000 };
        let (end, warm_up) = ((at / step + 1) * step, self.workload.warm_up.0);
        if at < warm_up { end.min(warm_up) } else { end }
    }
}

/// Returns the length that is left.
fn cut_to_overlap(traces: &mut [Option<Trace>], notes: &mut Vec<String>) -> Result<Span, Invalid> {
    let spans =
        || traces.iter().flatten().map(|it| (it.start_ms(), it.start_ms() + it.duration_ms()));
    let (start, end) = spans().reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).unwrap_or_default();
    require(start < end, "trace", || "the targets' traces have no time in common".into())?;
    let length = Span((end - start).unsigned_abs());
    if spans().any(|span| span != (start, end)) {
        notes.push(format!(
            "only the {length} that all traces cover are simulated, from {}",
            Timestamp(start)
        ));
        for trace in traces.iter_mut().flatten() {
            *trace = trace.slice(start - trace.start_ms(), end - trace.start_ms());
        }
    }
    Ok(length)
}

fn in_parallel<T: Send>(
    contenders: &[Contender],
    options: &Options<'_>,
    run: impl Fn(&Contender, &Options<'_>) -> T + Sync,
) -> Vec<T> {
    let shares: Vec<AtomicU64> = contenders.iter().map(|_| AtomicU64::new(0)).collect();
    let run = |(contender, own): (&Contender, &AtomicU64)| {
        let progress = |share: f64| {
            own.store(share.to_bits(), Ordering::Relaxed);
            let all = shares.iter().map(|share| f64::from_bits(share.load(Ordering::Relaxed)));
            (options.progress)(all.sum::<f64>() / shares.len() as f64);
        };
        run(contender, &Options { progress: &progress, ..*options })
    };
    contenders.par_iter().zip(&shares).map(run).collect()
}
