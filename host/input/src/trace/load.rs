//! A load that is constant between known instants.

use std::sync::Arc;

use super::{SECOND_MS, Tokens};

/// Requests a second over time. Offsets count from [`start_ms`](Self::start_ms), and there is no
/// load outside the trace. Cloning is cheap, but for the tokens.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    start_ms: i64,
    duration_ms: i64,
    bucket_ms: i64,
    /// In order, the first at offset 0. Memory follows the rows, however long the gaps.
    steps: Arc<[Step]>,
    notes: Vec<String>,
    /// The size of requests, if the file gives it: [`buckets`](Self::buckets) of each.
    pub tokens: Option<Tokens>,
}

/// A rate that holds until the next step.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Step {
    offset_ms: i64,
    rate: f64,
    arrivals_before: f64,
}

impl Step {
    fn arrivals_until(&self, offset_ms: i64) -> f64 {
        self.arrivals_before + self.rate * seconds(offset_ms - self.offset_ms)
    }
}

pub(super) fn seconds(ms: i64) -> f64 {
    ms as f64 / SECOND_MS as f64
}

impl Trace {
    /// A trace of equal buckets, at least 1 ms long, each with its rate in requests a second. A
    /// rate that is negative or not finite is unknown, so the one before it holds.
    pub fn from_rates(start_ms: i64, bucket_ms: i64, rates: impl IntoIterator<Item = f64>) -> Self {
        let bucket_ms = bucket_ms.max(1);
        let (mut end_ms, mut held) = (0i64, 0.0);
        let mut changes = Vec::new();
        for rate in rates {
            if rate.is_finite() && rate >= 0.0 {
                held = rate;
            }
            changes.push((end_ms, held));
            end_ms = end_ms.saturating_add(bucket_ms);
        }
        Self::from_changes(start_ms, end_ms, bucket_ms, changes)
    }

    /// `changes` are offsets, rising from 0, and the rate from each on.
    pub(super) fn from_changes(
        start_ms: i64,
        duration_ms: i64,
        bucket_ms: i64,
        changes: impl IntoIterator<Item = (i64, f64)>,
    ) -> Self {
        let mut steps: Vec<Step> = Vec::new();
        for (offset_ms, rate) in changes {
            let last = steps.last();
            if last.is_none_or(|last| last.rate != rate) {
                let arrivals_before = last.map_or(0.0, |last| last.arrivals_until(offset_ms));
                steps.push(Step { offset_ms, rate, arrivals_before });
            }
        }
        Self {
            start_ms,
            duration_ms,
            bucket_ms,
            steps: steps.into(),
            notes: Vec::new(),
            tokens: None,
        }
    }

    pub(super) fn with_notes(self, notes: Vec<String>) -> Self {
        Self { notes, ..self }
    }

    /// When the trace begins, in milliseconds since the Unix epoch.
    pub fn start_ms(&self) -> i64 {
        self.start_ms
    }

    /// The time from the start to the end of the last bucket.
    pub fn duration_ms(&self) -> i64 {
        self.duration_ms
    }

    /// The usual time between rows: the finest detail that the trace has.
    pub fn bucket_ms(&self) -> i64 {
        self.bucket_ms
    }

    /// The number of buckets. The last may be short.
    pub fn buckets(&self) -> usize {
        self.duration_ms.unsigned_abs().div_ceil(self.bucket_ms.unsigned_abs()) as usize
    }

    /// The mean input and output tokens of a request at an offset. Outside the trace, those of its
    /// nearer end.
    pub fn tokens_at(&self, offset_ms: i64) -> Option<(f64, f64)> {
        let tokens = self.tokens.as_ref()?;
        let last = tokens.input.len().checked_sub(1)?;
        let bucket = ((offset_ms.max(0) / self.bucket_ms) as usize).min(last);
        Some((tokens.input[bucket], *tokens.output.get(bucket)?))
    }

    /// What was assumed in reading the file, a line each, to be shown to the user.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Requests a second at an offset. It is never interpolated, which would show a policy the
    /// future.
    pub fn rate_at(&self, offset_ms: i64) -> f64 {
        let step = self.step_at(offset_ms).filter(|_| offset_ms < self.duration_ms);
        step.map_or(0.0, |step| step.rate)
    }

    /// The number of requests between two offsets, in O(log n).
    pub fn arrivals(&self, from_ms: i64, to_ms: i64) -> f64 {
        let (from_ms, to_ms) = self.clamp(from_ms, to_ms);
        match (self.step_at(from_ms), self.step_at(to_ms)) {
            // Subtracting two large totals would lose the digits of a short stretch.
            (Some(from), Some(to)) if from == to => from.rate * seconds(to_ms - from_ms),
            (Some(from), Some(to)) => {
                (to.arrivals_until(to_ms) - from.arrivals_until(from_ms)).max(0.0)
            }
            _ => 0.0,
        }
    }

    /// Requests a second over the whole trace.
    pub fn mean_rate(&self) -> f64 {
        self.arrivals(0, self.duration_ms) / seconds(self.duration_ms.max(1))
    }

    /// Requests a second in the busiest bucket, in O(n).
    pub fn peak_rate(&self) -> f64 {
        self.steps.iter().map(|step| step.rate).fold(0.0, f64::max)
    }

    /// The trace with every rate multiplied by `factor`. No rate falls below 0.
    pub fn scaled(&self, factor: f64) -> Self {
        let changes = self.steps.iter().map(|s| (s.offset_ms, (s.rate * factor).max(0.0)));
        let scaled = Self::from_changes(self.start_ms, self.duration_ms, self.bucket_ms, changes);
        Self { notes: self.notes.clone(), tokens: self.tokens.clone(), ..scaled }
    }

    /// The part of the trace between two offsets, as a trace that starts at the first.
    pub fn slice(&self, from_ms: i64, to_ms: i64) -> Self {
        let (from_ms, to_ms) = self.clamp(from_ms, to_ms);
        let changes = self.steps[self.index_at(from_ms).unwrap_or(0)..]
            .iter()
            .map(|step| ((step.offset_ms - from_ms).max(0), step.rate))
            .take_while(|(offset_ms, _)| *offset_ms < to_ms - from_ms);
        let start_ms = self.start_ms.saturating_add(from_ms);
        let slice = Self::from_changes(start_ms, to_ms - from_ms, self.bucket_ms, changes);
        let tokens = self.tokens.as_ref().map(|_| {
            let starts = (0..slice.buckets() as i64).map(|i| from_ms + i * self.bucket_ms);
            let (input, output) = starts.filter_map(|offset_ms| self.tokens_at(offset_ms)).unzip();
            Tokens { input, output }
        });
        Self { notes: self.notes.clone(), tokens, ..slice }
    }

    fn clamp(&self, from_ms: i64, to_ms: i64) -> (i64, i64) {
        let from_ms = from_ms.clamp(0, self.duration_ms);
        (from_ms, to_ms.clamp(from_ms, self.duration_ms))
    }

    fn index_at(&self, offset_ms: i64) -> Option<usize> {
        self.steps.partition_point(|step| step.offset_ms <= offset_ms).checked_sub(1)
    }

    fn step_at(&self, offset_ms: i64) -> Option<&Step> {
        self.steps.get(self.index_at(offset_ms)?)
    }
}
