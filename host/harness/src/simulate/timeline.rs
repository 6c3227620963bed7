//! A run over time, in a bounded number of columns that keep the extremes of what they cover.

use serde::Serialize;
use trimtab_core::text::shorten;
use trimtab_core::{Span, Tick, Timestamp, Verdict};

use super::latency::Service;
use super::queue::{Departure, Wait};
use super::scorecard::{Stretch, replicas_for};

pub const MAX_COLUMNS: u64 = 6000;
/// How many decisions a column keeps: faults first, then the largest changes.
const DECISIONS_KEPT: usize = 4;
const MAX_REASON_BYTES: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Decision {
    pub at: Timestamp,
    pub before: u32,
    pub after: u32,
    pub fault: bool,
    pub reason: String,
}

impl Decision {
    fn weight(&self) -> (bool, u32) {
        (self.fault, self.after.abs_diff(self.before))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Column {
    /// In replicas' worth of work.
    pub peak_load: f64,
    /// The most by which load was above ready capacity.
    pub peak_shortfall: f64,
    pub least_ready: Option<u32>,
    pub most_starting: u32,
    pub most_billed: u32,
    pub requests: f64,
    pub timed_out: f64,
    /// In order of time. With no change or fault, the first decision to hold.
    pub decisions: Vec<Decision>,
    /// Changes and faults, kept or not.
    pub events: u32,
    /// The longest mean latency, and its shape.
    worst: Option<(f64, Wait, Service)>,
}

impl Column {
    /// The 95th percentile of latency, in seconds, at its worst moment.
    pub fn worst_p95(&self) -> Option<f64> {
        self.worst.map(|(_, wait, service)| service.quantile(wait, 0.95))
    }
}

#[derive(Clone, Debug)]
pub struct Timeline {
    pub start: Timestamp,
    /// A whole number of ticks.
    pub width: Span,
    pub columns: Vec<Column>,
}

impl Timeline {
    pub(super) fn new(start: Timestamp, length: Span, tick: Span) -> Self {
        let width = tick.times(length.0.div_ceil(tick.0).div_ceil(MAX_COLUMNS).max(1));
        let columns = vec![Column::default(); length.0.div_ceil(width.0).max(1) as usize];
        Self { start, width, columns }
    }

    fn column(&mut self, at: Timestamp) -> &mut Column {
        let last = self.columns.len() - 1;
        &mut self.columns[((at.since(self.start).0 / self.width.0) as usize).min(last)]
    }

    pub(super) fn stretch(&mut self, from: Timestamp, stretch: &Stretch) {
        let column = self.column(from);
        column.peak_load = column.peak_load.max(stretch.load);
        if stretch.ready < replicas_for(stretch.load) {
            column.peak_shortfall =
                column.peak_shortfall.max(stretch.load - f64::from(stretch.ready));
        }
        column.least_ready = Some(stretch.ready.min(column.least_ready.unwrap_or(u32::MAX)));
        column.most_starting = column.most_starting.max(stretch.billed - stretch.ready);
        column.most_billed = column.most_billed.max(stretch.billed);
    }

    pub(super) fn departure(&mut self, at: Timestamp, departure: Departure, service: Service) {
        let column = self.column(at);
        column.requests += departure.count;
        let wait = match departure.wait {
            Wait::TimedOut => return column.timed_out += departure.count,
            Wait::Backlog(a, b) => Wait::Backlog(a.max(b), a.max(b)),
            by_chance => by_chance,
        };
        let mean = service.mean(wait);
        if column.worst.is_none_or(|(worst, ..)| mean > worst) {
            column.worst = Some((mean, wait, service));
        }
    }

    pub(super) fn verdict(&mut self, tick: &Tick, verdict: &Verdict) {
        let column = self.column(tick.at);
        let fault = tick.fault().is_some();
        let event = fault || verdict.changes();
        if !event && !column.decisions.is_empty() {
            return;
        }
        if column.events == 0 {
            column.decisions.clear();
        }
        column.events += u32::from(event);
        let (before, after) = (verdict.before, verdict.replicas);
        let mut reason = shorten(&verdict.explanation(), MAX_REASON_BYTES);
        let others = verdict.votes.iter().filter(|vote| !vote.won);
        reason.extend(others.map(|vote| format!("; {}", vote.headline())));
        let kept = &mut column.decisions;
        kept.push(Decision { at: tick.at, before, after, fault, reason });
        if kept.len() > DECISIONS_KEPT
            && let Some(least) = (0..kept.len()).min_by_key(|&index| kept[index].weight())
        {
            kept.remove(least);
        }
    }
}
