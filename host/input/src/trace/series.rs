//! From rows in any order, with repeats and gaps, to a load over time.

use super::load::seconds;
use super::names::is_counter;
use super::source::{Source, counted, duration};
use super::{
    DAY_MS, Duplicates, HOUR_MS, MAX_SPAN_DAYS, MAX_VALUE, MINUTE_MS, SECOND_MS, Trace, Values,
};
use crate::error::quote;
use crate::{ErrorKind, InputError};

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub time_ms: i64,
    /// None if unknown.
    pub value: Option<f64>,
    /// The byte at which it stands in the file.
    pub row: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Count,
    Rate { per_ms: i64 },
    Cumulative,
}

impl Unit {
    pub const PER_SECOND: Self = Self::Rate { per_ms: SECOND_MS };

    /// What `--values` says, or else what the file does.
    pub fn settle(stated: Option<Values>, found: Option<Self>) -> Option<Self> {
        match (stated, found) {
            (None, _) | (Some(Values::Rates), Some(Self::Rate { .. })) => found,
            (Some(Values::Rates), _) => Some(Self::PER_SECOND),
            (Some(Values::Counts | Values::Requests), _) => Some(Self::Count),
            (Some(Values::Cumulative), _) => Some(Self::Cumulative),
        }
    }
}

pub(super) fn unknown_unit(source: &Source<'_>, name: &str) -> InputError {
    let message = format!(
        "cannot tell the unit of {}; pass --values rates if it is requests a second, or --values counts if it is requests in each bucket",
        quote(name)
    );
    source.error(ErrorKind::Ambiguous, message)
}

/// One counter's restart would look like a restart of the sum.
pub(super) fn summed_counters(source: &Source<'_>) -> InputError {
    let message = "running totals cannot be added up, since each restarts by itself; choose one with --value-column, or export their rates";
    source.error(ErrorKind::Invalid, message)
}

/// How far apart the times of a file are.
pub(super) struct Spacing {
    /// The usual step, or 0 if there is only one time.
    pub bucket_ms: i64,
    /// Whether the times keep to that step, gaps and jitter aside.
    pub is_regular: bool,
    /// Whether many rows share their time with another.
    pub has_repeats: bool,
}

impl Spacing {
    pub fn of(times: impl Iterator<Item = i64>) -> Self {
        let mut times: Vec<i64> = times.collect();
        times.sort_unstable();
        let mut steps: Vec<i64> =
            times.windows(2).map(|t| t[1] - t[0]).filter(|step| *step > 0).collect();
        steps.sort_unstable();
        // The commonest step survives many gaps; under jitter there is none, and the median serves.
        let commonest = steps.chunk_by(|a, b| a == b).rev().max_by_key(|run| run.len());
        let bucket_ms = match commonest {
            Some(run) if run.len() > 1 && run.len() * 4 >= steps.len() => run[0],
            Some(_) => steps[(steps.len() - 1) / 2],
            None => 0,
        };
        let near = steps.iter().filter(|step| (*step - bucket_ms).abs() * 10 <= bucket_ms).count();
        let on_grid = bucket_ms > SECOND_MS && steps.iter().all(|step| step % bucket_ms == 0);
        Self {
            bucket_ms,
            is_regular: on_grid || near * 2 >= steps.len(),
            has_repeats: (steps.len() + 1) * 5 < times.len() * 4,
        }
    }

    /// Whether the times are like those of requests: uneven, or several in a second.
    pub fn is_uneven(&self) -> bool {
        !self.is_regular || self.has_repeats && self.bucket_ms <= SECOND_MS
    }

    fn is_gap(&self, step_ms: i64) -> bool {
        step_ms * 2 > self.bucket_ms * 3
    }
}

/// A trace from one point a request. Here a stretch without rows is a stretch without load.
/// With `weight`, the name of a column, each request counts as its value.
pub(super) fn from_requests(
    source: &mut Source<'_>,
    mut points: Vec<Point>,
    weight: Option<&str>,
) -> Result<Trace, InputError> {
    check_values(source, &points)?;
    sort(source, &mut points)?;
    // Times that were cut to the minute would otherwise be a burst in each minute's first second.
    let is_cut_to = |unit: &i64| points.len() > 1 && points.iter().all(|p| p.time_ms % unit == 0);
    let bucket_ms = [DAY_MS, HOUR_MS, MINUTE_MS].into_iter().find(is_cut_to).unwrap_or(SECOND_MS);
    let bucket = |point: &Point| point.time_ms.div_euclid(bucket_ms) * bucket_ms;
    let start_ms = points.first().map_or(0, bucket);

    let mut changes = Vec::new();
    let mut end_ms = 0;
    for requests in points.chunk_by(|a, b| bucket(a) == bucket(b)) {
        let offset_ms = bucket(&requests[0]) - start_ms;
        if offset_ms > end_ms {
            changes.push((end_ms, 0.0));
        }
        let total = match weight {
            Some(_) => requests.iter().map(|point| point.value.unwrap_or(0.0)).sum(),
            None => requests.len() as f64,
        };
        changes.push((offset_ms, total / seconds(bucket_ms)));
        end_ms = offset_ms + bucket_ms;
    }
    let bucket = duration(bucket_ms);
    let weighted = weight.map(|name| format!(" weighted by {}", quote(name))).unwrap_or_default();
    source.note(format!(
        "each row is read as one request{weighted}, counted per {bucket} (--values changes this)"
    ));
    let unknown = points.iter().filter(|point| point.value.is_none()).count();
    if weight.is_some() && unknown > 0 {
        source.note(format!("skipped {} without a value", counted(unknown, "row")));
    }
    Ok(Trace::from_changes(start_ms, end_ms, bucket_ms, changes))
}

/// A trace from the values of the column or series `name`.
pub(super) fn from_values(
    source: &mut Source<'_>,
    mut points: Vec<Point>,
    unit: Unit,
    name: &str,
) -> Result<Trace, InputError> {
    check_values(source, &points)?;
    sort(source, &mut points)?;
    let spacing = Spacing::of(points.iter().map(|point| point.time_ms));
    let bucket_ms = spacing.bucket_ms;
    let rows = points.len();
    points.retain(|point| point.value.is_some());
    let unknown = rows - points.len();
    let known = merge_duplicates(source, &points)?;
    drop(points);
    let (Some(&(start_ms, _)), Some(&(last_ms, _)), 1..) = (known.first(), known.last(), bucket_ms)
    else {
        let message = match known.len() {
            0 => "no row has a value",
            _ => "a trace needs rows at two or more times, to tell how long a bucket is",
        };
        return Err(source.error(ErrorKind::Invalid, message));
    };
    if source.options.values.is_none() && is_counter(name) && only_rises(&known) {
        let message = format!(
            "{} looks like a running total; pass --values cumulative if it is, or else --values counts or --values rates",
            quote(name)
        );
        return Err(source.error(ErrorKind::Ambiguous, message));
    }

    // Uneven counts have no bucket that could be missing, and holding a rate would invent requests.
    let has_gaps = spacing.is_regular || unit != Unit::Count;
    let rate = |(index, &(time_ms, value)): (usize, &(i64, f64))| {
        let next = known.get(index + 1).map(|(next_ms, next)| (next_ms - time_ms, *next));
        let rate = match unit {
            Unit::Rate { per_ms } => value / seconds(per_ms),
            // A count is spread over its own step, so that jitter loses no request.
            Unit::Count => {
                let step_ms =
                    next.map(|(ms, _)| ms).filter(|ms| !(has_gaps && spacing.is_gap(*ms)));
                value / seconds(step_ms.unwrap_or(bucket_ms))
            }
            // A counter that falls was restarted from 0.
            Unit::Cumulative => {
                let (step_ms, next) = next?;
                (if next < value { next } else { next - value }) / seconds(step_ms)
            }
        };
        Some((time_ms - start_ms, rate))
    };
    let (meaning, end_ms) = match unit {
        Unit::Count if !has_gaps => ("requests until the next row".to_owned(), last_ms + bucket_ms),
        Unit::Count => {
            (format!("requests per {} bucket", duration(bucket_ms)), last_ms + bucket_ms)
        }
        Unit::Rate { per_ms } => {
            (format!("a rate, in requests per {}", duration(per_ms)), last_ms + bucket_ms)
        }
        Unit::Cumulative => ("a running total".to_owned(), last_ms),
    };
    if source.is_file() {
        source.note(format!("values are read as {meaning} (--values changes this)"));
    }
    if unknown > 0 {
        source.note(format!("skipped {} without a value", counted(unknown, "row")));
    }
    if has_gaps {
        note_uneven_steps(source, &known, &spacing, unit);
    }
    let changes = known.iter().enumerate().filter_map(rate);
    Ok(Trace::from_changes(start_ms, end_ms - start_ms, bucket_ms, changes))
}

fn check_values(source: &Source<'_>, points: &[Point]) -> Result<(), InputError> {
    for Point { value, row, .. } in points {
        let (kind, message) = match value {
            Some(value) if *value < 0.0 => {
                (ErrorKind::Invalid, format!("a load cannot be negative, found {value}"))
            }
            Some(value) if *value > MAX_VALUE => {
                (ErrorKind::OverLimit, format!("{value:e} is over the limit of {MAX_VALUE:e}"))
            }
            _ => continue,
        };
        return Err(source.error_at(kind, *row, message));
    }
    Ok(())
}

/// Puts points in order of time, then of the file, and checks their span.
fn sort(source: &Source<'_>, points: &mut [Point]) -> Result<(), InputError> {
    points.sort_unstable_by_key(|point| (point.time_ms, point.row));
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return Err(source.error(ErrorKind::Invalid, "there are no rows"));
    };
    let days = (last.time_ms - first.time_ms) / DAY_MS;
    if days <= MAX_SPAN_DAYS {
        return Ok(());
    }
    let middle_ms = points[points.len() / 2].time_ms;
    let stray = if middle_ms - first.time_ms > last.time_ms - middle_ms { first } else { last };
    let message = format!(
        "with this row the trace spans {days} days, over the limit of {MAX_SPAN_DAYS}; is its time right?"
    );
    Err(source.error_at(ErrorKind::OverLimit, stray.row, message))
}

/// One time and value for each time in `points`, which are sorted and all have values.
fn merge_duplicates(
    source: &mut Source<'_>,
    points: &[Point],
) -> Result<Vec<(i64, f64)>, InputError> {
    let mut merged = Vec::with_capacity(points.len());
    for same in points.chunk_by(|a, b| a.time_ms == b.time_ms) {
        let values = || same.iter().filter_map(|point| point.value);
        let value = match (
            source.options.duplicates,
            same.iter().find(|p| p.value != same[0].value),
        ) {
            (Some(Duplicates::Sum), _) => values().sum(),
            (Some(Duplicates::Mean), _) => values().sum::<f64>() / same.len() as f64,
            (Some(Duplicates::Last), _) | (None, None) => values().next_back().unwrap_or(0.0),
            (None, Some(other)) => {
                let message = format!(
                    "this row has the same time as line {} but another value; pass --duplicates sum, mean or last, or --values requests if each row is one request",
                    source.position(same[0].row).line
                );
                return Err(source.error_at(ErrorKind::Ambiguous, other.row, message));
            }
        };
        merged.push((same[0].time_ms, value));
    }
    if merged.len() < points.len() && source.options.duplicates.is_none() {
        let count = counted(points.len() - merged.len(), "repeated row");
        source.note(format!("dropped {count} (--duplicates sum adds them up)"));
    }
    Ok(merged)
}

/// Whether values grow as a counter does, which falls only at a rare restart.
fn only_rises(known: &[(i64, f64)]) -> bool {
    let rises = known.windows(2).filter(|pair| pair[1].1 > pair[0].1).count();
    let falls = known.windows(2).filter(|pair| pair[1].1 < pair[0].1).count();
    rises >= 2 && falls * 10 <= rises
}

fn note_uneven_steps(source: &mut Source<'_>, known: &[(i64, f64)], spacing: &Spacing, unit: Unit) {
    let steps = || known.windows(2).map(|pair| pair[1].0 - pair[0].0);
    let gaps = || steps().filter(|ms| spacing.is_gap(*ms)).map(|ms| ms - spacing.bucket_ms);
    if let Some(longest) = gaps().max() {
        let (count, total) = (counted(gaps().count(), "gap"), duration(gaps().sum()));
        let filling = match unit {
            Unit::Cumulative => "the increase is spread evenly",
            Unit::Count | Unit::Rate { .. } => "the last known rate is held",
        };
        source.note(format!(
            "{count} without data ({total} in all, the longest {}), where {filling}",
            duration(longest)
        ));
    }
    let short = steps().filter(|ms| ms * 2 < spacing.bucket_ms).count();
    if short > 0 && matches!(unit, Unit::Count) {
        let count = counted(short, "bucket");
        source.note(format!(
            "{count} under half the usual length, where the same count is a higher rate"
        ));
    }
}
