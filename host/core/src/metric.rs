//! One metric of one target: from what a source reported to what a policy sees.
//! Unknown is not zero: whatever is in doubt becomes [`Missing`], with its cause.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::model::{Reading, Sample};
use crate::series::Series;
use crate::spec::{Across, MetricSpec, OverWindow};
use crate::time::{Span, Timestamp};

/// Bounds the memory that a long window over many replicas takes.
const MAX_READINGS_KEPT: usize = 50_000;

/// What a source reported at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measurement {
    /// Series that belong to no replica. If there are any, the metric's value comes from these.
    pub series: Vec<Sample>,
    pub readings: Vec<Reading>,
}

impl Measurement {
    pub fn single(at: Timestamp, value: f64) -> Self {
        Self { series: vec![Sample { at, value }], readings: Vec::new() }
    }

    pub fn by_replica(readings: Vec<Reading>) -> Self {
        Self { series: Vec::new(), readings }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Missing {
    #[error("it has not been read yet")]
    NotYetRead,
    #[error("its source failed: {0}")]
    Failed(String),
    #[error("its source returned no series; if that means no load, set `if_empty: 0`")]
    Empty,
    #[error("its value is not a finite number")]
    NotFinite,
    #[error("its newest sample is {0} old, which is over its max_age")]
    Stale(Span),
    #[error("its source returned {0} series; set `across` to say how they combine")]
    Ambiguous(usize),
}

#[derive(Clone, Debug)]
pub struct MetricState {
    spec: MetricSpec,
    pub series: Series,
    /// The source's own time for the newest sample. The series uses the time at which it was read.
    newest: Result<Timestamp, Missing>,
    /// The time of the first of the reads that have failed in a row.
    failing_since: Option<Timestamp>,
    /// Oldest first, each with the time at which it was read.
    batches: VecDeque<(Timestamp, Arc<Vec<Reading>>)>,
}

impl MetricState {
    pub fn new(spec: MetricSpec) -> Self {
        let series = Series::new(spec.window, spec.depth());
        Self {
            spec,
            series,
            newest: Err(Missing::NotYetRead),
            failing_since: None,
            batches: VecDeque::new(),
        }
    }

    pub fn spec(&self) -> &MetricSpec {
        &self.spec
    }

    /// Names what is measured, so that a changed query does not inherit another's series.
    pub fn key(&self) -> String {
        let MetricSpec { name, source, query, replica_label, across, .. } = &self.spec;
        serde_json::json!([name, source, query, replica_label, across]).to_string()
    }

    /// Takes over the data of a metric with the same [`key`](Self::key).
    pub fn inherit(&mut self, old: Self) {
        self.series = old.series.resized(self.spec.window, self.spec.depth());
        self.newest = old.newest;
        self.failing_since = old.failing_since;
        self.batches = old.batches;
    }

    pub fn record(&mut self, now: Timestamp, measurement: Result<Measurement, Missing>) {
        let mut readings = Vec::new();
        let sample = self.with_stand_ins(now, measurement).and_then(|measurement| {
            let Measurement { series, readings: all } = measurement;
            let of_replicas = self.usable_readings(now, all);
            let sample = match (&of_replicas, series.is_empty()) {
                (_, false) => self.combine_series(now, &series),
                (Ok(readings), true) => Ok(self.combine_readings(readings)),
                (Err(missing), true) => Err(missing.clone()),
            };
            readings = of_replicas.unwrap_or_default();
            sample.and_then(finite)
        });
        if let Ok(sample) = sample {
            self.series.push(Sample { at: now, value: sample.value });
        }
        self.failing_since = sample.is_err().then(|| self.failing_since.unwrap_or(now));
        self.newest = sample.map(|sample| sample.at.min(now));
        self.keep_readings(now, readings);
    }

    /// Applies `if_empty` and `if_nan`. A sample keeps its time, so a stale NaN is still missing.
    fn with_stand_ins(
        &self,
        now: Timestamp,
        measurement: Result<Measurement, Missing>,
    ) -> Result<Measurement, Missing> {
        let mut measurement = match measurement {
            Err(Missing::Empty) => Measurement::default(),
            other => other?,
        };
        if measurement == Measurement::default() {
            let value = self.spec.if_empty.ok_or(Missing::Empty)?;
            return Ok(Measurement::single(now, value));
        }
        if let Some(stand_in) = self.spec.if_nan {
            let series = measurement.series.iter_mut().map(|sample| &mut sample.value);
            let values = series.chain(measurement.readings.iter_mut().map(|it| &mut it.value));
            values.filter(|value| value.is_nan()).for_each(|value| *value = stand_in);
        }
        Ok(measurement)
    }

    /// One replica's bad sample does not make the metric missing.
    fn usable_readings(
        &self,
        now: Timestamp,
        mut readings: Vec<Reading>,
    ) -> Result<Vec<Reading>, Missing> {
        let newest = readings.iter().map(|reading| reading.at).max().ok_or(Missing::Empty)?;
        self.fresh(now, newest)?;
        readings.retain(|reading| reading.value.is_finite() && self.fresh(now, reading.at).is_ok());
        if readings.is_empty() { Err(Missing::NotFinite) } else { Ok(readings) }
    }

    /// Series that are not replicas are parts of one value, so one bad part spoils it.
    fn combine_series(&self, now: Timestamp, series: &[Sample]) -> Result<Sample, Missing> {
        if series.len() > 1 && self.spec.across.is_none() {
            return Err(Missing::Ambiguous(series.len()));
        }
        let mut at = now;
        for sample in series {
            self.fresh(now, finite(*sample)?.at)?;
            at = at.min(sample.at);
        }
        Ok(Sample { at, value: self.across(series.iter().map(|sample| sample.value)) })
    }

    fn combine_readings(&self, readings: &[Reading]) -> Sample {
        // Containers count only for a replica that has no reading of its own.
        let total = |parts: &[&Reading]| {
            let has_whole = parts.iter().any(|part| part.container.is_empty());
            let counted = parts.iter().filter(|part| part.container.is_empty() == has_whole);
            counted.fold(0.0, |sum, part| sum + part.value)
        };
        let mut sorted: Vec<_> = readings.iter().collect();
        sorted.sort_by_key(|reading| &reading.replica);
        let values = sorted.chunk_by(|a, b| a.replica == b.replica).map(total);
        let at = readings.iter().fold(Timestamp::MIN, |at, reading| at.max(reading.at));
        Sample { at, value: self.across(values) }
    }

    fn across(&self, values: impl Iterator<Item = f64>) -> f64 {
        match self.spec.across.unwrap_or(Across::Sum) {
            Across::Sum => values.sum(),
            Across::Mean => mean(values),
            Across::Min => values.fold(f64::INFINITY, f64::min),
            Across::Max => values.fold(f64::NEG_INFINITY, f64::max),
        }
    }

    fn keep_readings(&mut self, now: Timestamp, mut readings: Vec<Reading>) {
        if readings.is_empty() && self.batches.is_empty() {
            return;
        }
        let per_batch = readings.len().max(1);
        self.batches.retain(|(at, _)| *at < now && now.since(*at) < self.spec.window);
        let room = (MAX_READINGS_KEPT / per_batch).saturating_sub(1);
        self.batches.drain(..self.batches.len().saturating_sub(room));
        readings.shrink_to_fit();
        self.batches.push_back((now, readings.into()));
    }

    fn fresh(&self, now: Timestamp, at: Timestamp) -> Result<(), Missing> {
        match now.since(at) {
            age if age > self.spec.max_age() => Err(Missing::Stale(age.whole_seconds())),
            _ => Ok(()),
        }
    }

    /// How the last read went, however long ago it was.
    pub fn last_read(&self) -> Result<(), &Missing> {
        self.newest.as_ref().map(drop)
    }

    /// None while it has a value, and before the first read: time in which nobody looked is no outage.
    pub fn missing_for(&self, now: Timestamp) -> Option<Span> {
        self.latest(now).err()?;
        let stale_since = self.newest.as_ref().ok().map(|at| *at + self.spec.max_age());
        Some(now.since(self.failing_since.or(stale_since)?))
    }

    pub fn latest(&self, now: Timestamp) -> Result<Sample, Missing> {
        let at = self.newest.clone()?;
        self.fresh(now, at)?;
        let mut values = self.series.window_values();
        let value = match self.spec.over_window {
            OverWindow::Mean => mean(values),
            OverWindow::Min => values.fold(f64::INFINITY, f64::min),
            OverWindow::Max => values.fold(f64::NEG_INFINITY, f64::max),
            OverWindow::Last => values.next().unwrap_or(f64::NAN),
        };
        finite(Sample { at, value })
    }

    /// See `readings` in the contract.
    pub fn readings(&self, now: Timestamp, since: Option<Timestamp>) -> Vec<Reading> {
        let mut readings: Vec<Reading> = match since {
            None => {
                let newest = self.batches.back().into_iter().flat_map(|(_, batch)| batch.iter());
                newest.filter(|reading| self.fresh(now, reading.at).is_ok()).cloned().collect()
            }
            Some(since) => {
                // A source that is slower than the tick repeats itself.
                let all = self.batches.iter().flat_map(|(_, batch)| batch.iter());
                let distinct: BTreeMap<_, _> = all
                    .filter(|reading| reading.at >= since)
                    .map(|reading| ((reading.at, &reading.replica, &reading.container), reading))
                    .collect();
                distinct.into_values().cloned().collect()
            }
        };
        readings.sort_by_key(|reading| reading.at);
        readings
    }
}

fn finite(sample: Sample) -> Result<Sample, Missing> {
    if sample.value.is_finite() { Ok(sample) } else { Err(Missing::NotFinite) }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp(10_000_000);

    #[test]
    fn stand_ins_cover_only_a_fresh_answer() {
        let spec = MetricSpec { if_empty: Some(1.0), if_nan: Some(2.0), ..MetricSpec::new("m") };
        let seen = |measurement| {
            let mut metric = MetricState::new(spec.clone());
            metric.record(NOW, measurement);
            metric.latest(NOW).map(|sample| sample.value)
        };
        let (age, down) = (Span::minutes(3), Missing::Failed("down".into()));
        assert_eq!(seen(Ok(Measurement::default())), Ok(1.0));
        assert_eq!(seen(Ok(Measurement::single(NOW, f64::NAN))), Ok(2.0));
        assert_eq!(seen(Ok(Measurement::single(NOW - age, f64::NAN))), Err(Missing::Stale(age)));
        assert_eq!(seen(Ok(Measurement::single(NOW, f64::INFINITY))), Err(Missing::NotFinite));
        assert_eq!(seen(Err(down.clone())), Err(down));
    }

    fn after(measurement: Measurement) -> MetricState {
        let mut metric = MetricState::new(MetricSpec::new("load"));
        metric
            .record(NOW - Span::minutes(1), Ok(Measurement::single(NOW - Span::minutes(1), 99.0)));
        metric.record(NOW, Ok(measurement));
        metric
    }

    fn reading(replica: &str, container: &str, value: f64) -> Reading {
        Reading {
            replica: replica.into(),
            container: container.into(),
            at: NOW,
            value,
            window: Span::ZERO,
        }
    }

    #[test]
    fn doubt_is_missing_rather_than_zero_or_the_last_value() {
        let two = Measurement { series: vec![Sample { at: NOW, value: 1.0 }; 2], readings: vec![] };
        for (measurement, missing) in [
            (Measurement::default(), Missing::Empty),
            (Measurement::single(NOW, f64::NAN), Missing::NotFinite),
            (Measurement::single(NOW, f64::INFINITY), Missing::NotFinite),
            (Measurement::single(NOW - Span::hours(1), 1.0), Missing::Stale(Span::hours(1))),
            (two, Missing::Ambiguous(2)),
        ] {
            assert_eq!(after(measurement).latest(NOW), Err(missing));
        }
    }

    #[test]
    fn a_value_goes_stale_when_nothing_follows_it() {
        let metric = after(Measurement::by_replica(vec![reading("a", "", 1.0)]));
        let later = NOW + Span::minutes(3);
        assert_eq!(metric.latest(later), Err(Missing::Stale(Span::minutes(3))));
        assert_eq!(metric.readings(later, None), []);
    }

    #[test]
    fn one_replicas_bad_sample_leaves_the_rest() {
        let metric = after(Measurement::by_replica(vec![
            reading("a", "app", 1.0),
            reading("a", "proxy", 2.0),
            reading("b", "", 4.0),
            reading("b", "app", 3.0),
            reading("c", "", f64::NAN),
        ]));
        assert_eq!(metric.latest(NOW).unwrap().value, 7.0);
        assert_eq!(metric.readings(NOW, None).len(), 4);
    }

    #[test]
    fn the_window_is_averaged() {
        let mut metric = after(Measurement::single(NOW, 2.0));
        let later = NOW + Span::seconds(10);
        metric.record(later, Ok(Measurement::single(later, 4.0)));
        assert_eq!(metric.latest(later), Ok(Sample { at: later, value: 3.0 }));
    }

    #[test]
    fn a_repeated_reading_is_given_once() {
        let same = Measurement::by_replica(vec![reading("a", "", 1.0)]);
        let mut metric = after(same.clone());
        metric.record(NOW + Span::seconds(10), Ok(same));
        assert_eq!(metric.readings(NOW, Some(Timestamp::MIN)).len(), 1);
    }
}
