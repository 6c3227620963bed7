//! Setting up a target.

use std::rc::Rc;
use std::time::Duration;

use super::host::{MetricRecords, Records, TargetQueries};
use crate::{
    Container, Metric, Offer, Proposal, Reading, Replica, Sample, ScaleEvent, Target, Timestamp,
    Verdict,
};

/// A target of a [`TestScaler`](super::TestScaler). It starts with 1 ready replica, bounds of
/// 0 and 1,000, and no metrics. What is set stays set from tick to tick.
#[derive(Debug)]
pub struct TestTarget(pub(super) Target);

impl TestTarget {
    pub(super) fn new(name: &str, now: Timestamp) -> Self {
        Self(Target {
            name: name.to_owned(),
            desired: 1,
            current: 1,
            ready: 1,
            min: 0,
            max: 1000,
            last_scale_up: None,
            last_scale_down: None,
            metrics: Vec::new(),
            now,
            queries: TargetQueries::default(),
        })
    }

    /// The target as the policy would see it now.
    pub fn get(&self) -> &Target {
        &self.0
    }

    /// Sets the desired, current and ready counts alike, leaving the history as it is.
    pub fn replicas(&mut self, count: u32) -> &mut Self {
        self.desired(count).current(count).ready(count)
    }

    /// Sets the desired count alone.
    pub fn desired(&mut self, count: u32) -> &mut Self {
        self.0.desired = count;
        self
    }

    /// Sets the current count alone.
    pub fn current(&mut self, count: u32) -> &mut Self {
        self.0.current = count;
        self
    }

    /// Sets the ready count alone.
    pub fn ready(&mut self, count: u32) -> &mut Self {
        self.0.ready = count;
        self
    }

    /// Sets `min` and `max`.
    pub fn bounds(&mut self, min: u32, max: u32) -> &mut Self {
        assert!(min <= max, "min is above max");
        (self.0.min, self.0.max) = (min, max);
        self
    }

    /// Gives a metric this value from now on. One that is not finite is missing.
    pub fn metric(&mut self, name: &str, value: f64) -> &mut Self {
        self.configure(name).latest = value.is_finite().then_some(Sample::new(self.0.now, value));
        self
    }

    /// Makes a metric configured, but without a value.
    pub fn missing_metric(&mut self, name: &str) -> &mut Self {
        self.configure(name).latest = None;
        self
    }

    /// Adds past values to a metric's series, oldest first and `step` apart; the last is one
    /// `step` old.
    pub fn series(
        &mut self,
        metric: &str,
        step: Duration,
        values: impl IntoIterator<Item = f64>,
    ) -> &mut Self {
        let values: Vec<f64> = values.into_iter().collect();
        let mut at = self.0.now;
        let samples = &mut self.metric_records(metric).samples;
        for value in values.into_iter().rev() {
            at -= step;
            samples.extend(value.is_finite().then_some(Sample::new(at, value)));
        }
        samples.sort_by_key(|sample| sample.at);
        self
    }

    /// Adds one replica's value of a metric. It does not go stale.
    pub fn reading(&mut self, metric: &str, reading: Reading) -> &mut Self {
        let readings = &mut self.metric_records(metric).readings;
        readings.insert(readings.partition_point(|other| other.at <= reading.at), reading);
        self
    }

    /// Records that the policy changed the count `ago`. See [`event`](Self::event).
    pub fn scaled(&mut self, ago: Duration, before: u32, after: u32) -> &mut Self {
        self.event(ScaleEvent::new(self.0.now - ago, before, after))
    }

    /// Adds to the history and the last-scale times, leaving the counts as they are.
    pub fn event(&mut self, event: ScaleEvent) -> &mut Self {
        if event.is_up() {
            self.0.last_scale_up = self.0.last_scale_up.max(Some(event.at));
        } else if event.is_down() {
            self.0.last_scale_down = self.0.last_scale_down.max(Some(event.at));
        }
        let history = &mut self.records().history;
        history.insert(history.partition_point(|other| other.at <= event.at), event);
        self
    }

    /// Lists a replica, in place of any with its id, leaving the counts as they are.
    pub fn replica(&mut self, replica: Replica) -> &mut Self {
        let replicas = &mut self.records().replicas;
        match replicas.iter_mut().find(|listed| listed.id == replica.id) {
            Some(listed) => *listed = replica,
            None => replicas.push(replica),
        }
        self
    }

    /// Lists a container.
    pub fn container(&mut self, container: Container) -> &mut Self {
        self.records().containers.push(container);
        self
    }

    /// Sets what one more replica would bring and cost.
    pub fn next_replica(&mut self, offer: Offer) -> &mut Self {
        self.records().offer = offer;
        self
    }

    /// Sets the verdict on the last proposal.
    pub fn last_verdict(&mut self, verdict: Verdict) -> &mut Self {
        self.records().verdict = Some(verdict);
        self
    }

    pub(super) fn set_now(&mut self, now: Timestamp) {
        self.0.now = now;
        for sample in self.0.metrics.iter_mut().filter_map(|metric| metric.latest.as_mut()) {
            sample.at = now;
        }
    }

    /// Adds each metric's present value to its series.
    pub(super) fn record_metrics(&mut self) {
        for Metric { name, latest } in self.0.metrics.clone() {
            let Some(sample) = latest else { continue };
            let samples = &mut self.metric_records(&name).samples;
            samples.insert(samples.partition_point(|other| other.at <= sample.at), sample);
        }
    }

    /// The count that a proposal comes to, within the bounds.
    pub(super) fn allowed(&self, proposal: &Proposal) -> u32 {
        (proposal.replicas.ceil() as u32).clamp(self.0.min, self.0.max)
    }

    pub(super) fn carry_out(&mut self, proposal: &Proposal) {
        let (now, before, after) = (self.0.now, self.0.desired, self.allowed(proposal));
        let mut verdict = Verdict::new(now, proposal.replicas, after);
        if proposal.replicas.ceil() > f64::from(after) {
            verdict.rules.push("max".to_owned());
        } else if proposal.replicas.ceil() < f64::from(after) {
            verdict.rules.push("min".to_owned());
        }
        self.last_verdict(verdict);
        if after == before {
            return;
        }
        for id in proposal.remove.iter().take(before.saturating_sub(after) as usize) {
            let records = self.records();
            records.replicas.retain(|replica| replica.id != *id);
            records.containers.retain(|container| container.replica != *id);
            for metric in records.metrics.values_mut() {
                metric.readings.retain(|reading| reading.replica != *id);
            }
        }
        self.replicas(after).event(ScaleEvent {
            reason: proposal.reason.clone(),
            settled: Some(now),
            ..ScaleEvent::new(now, before, after)
        });
    }

    fn records(&mut self) -> &mut Records {
        Rc::make_mut(&mut self.0.queries.0)
    }

    fn metric_records(&mut self, name: &str) -> &mut MetricRecords {
        if !self.0.has_metric(name) {
            self.0.metrics.push(Metric { name: name.to_owned(), latest: None });
        }
        self.records().metrics.entry(name.to_owned()).or_default()
    }

    fn configure(&mut self, name: &str) -> &mut Metric {
        self.metric_records(name);
        let metric = self.0.metrics.iter_mut().find(|metric| metric.name == name);
        metric.expect("it was just added")
    }
}
