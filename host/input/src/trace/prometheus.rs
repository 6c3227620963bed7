//! The answer of Prometheus's `/api/v1/query_range`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::series::{self, Point, Unit};
use super::source::Source;
use super::times::to_ms;
use super::{MAX_ROWS, SECOND_MS, Trace, Values};
use crate::error::{Position, quote, quote_all};
use crate::{ErrorKind, InputError};

const EXPECTED: &str =
    "a trace in JSON must be the answer of a Prometheus range query (query_range)";

/// The whole answer, or only its `data`.
#[derive(Deserialize)]
struct Answer<'a> {
    error: Option<String>,
    #[serde(borrow)]
    data: Option<Box<Answer<'a>>>,
    #[serde(borrow)]
    result: Option<Vec<Series<'a>>>,
}

#[derive(Deserialize)]
struct Series<'a> {
    #[serde(default)]
    metric: BTreeMap<String, String>,
    /// Left as text, so that only the chosen series costs memory.
    #[serde(borrow)]
    values: &'a RawValue,
}

impl Series<'_> {
    fn label(&self) -> String {
        let pairs: Vec<_> =
            self.metric.iter().map(|(key, value)| format!("{key}={value}")).collect();
        pairs.join(",")
    }

    fn matches(&self, wanted: &str) -> bool {
        let has = |part: &str| match part.split_once('=') {
            Some((key, value)) => {
                self.metric.get(key.trim()).is_some_and(|v| v == value.trim_matches('"'))
            }
            None => self.metric.values().any(|value| value == part),
        };
        has(wanted) || wanted.trim_matches(['{', '}']).split(',').all(has)
    }
}

pub(super) fn is_json(text: &str) -> bool {
    let text = text.trim_start();
    text.strip_prefix('[').unwrap_or(text).trim_start().starts_with('{')
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let all = all_series(source)?;
    let chosen = choose(source, &all)?;
    let unit = match source.options.values {
        None | Some(Values::Rates) => Unit::Rate { per_ms: SECOND_MS },
        Some(Values::Counts) => Unit::Count,
        Some(Values::Cumulative) => Unit::Cumulative,
        Some(Values::Requests) => {
            let message = "--values requests does not apply to Prometheus samples";
            return Err(source.error(ErrorKind::Invalid, message));
        }
    };
    let points = points(source, chosen.values.get())?;
    series::from_values(
        source,
        points,
        unit,
        chosen.metric.get("__name__").map_or("", String::as_str),
    )
}

fn all_series<'a>(source: &Source<'a>) -> Result<Vec<Series<'a>>, InputError> {
    let malformed = |error: serde_json::Error| {
        let position = Position { line: error.line(), column: error.column().max(1) };
        let message = match error.classify() {
            serde_json::error::Category::Data => EXPECTED.to_owned(),
            _ => format!("not valid JSON: {error}"),
        };
        source.error(ErrorKind::Invalid, message).at(source.text, position)
    };
    // promtool prints the list of series alone.
    if source.text.trim_start().starts_with('[') {
        return serde_json::from_str(source.text).map_err(malformed);
    }
    let answer: Answer<'a> = serde_json::from_str(source.text).map_err(malformed)?;
    if let Some(error) = answer.error {
        return Err(source.error(ErrorKind::Invalid, format!("the query failed: {error}")));
    }
    let result = answer.data.and_then(|data| data.result).or(answer.result);
    result.ok_or_else(|| source.error(ErrorKind::Invalid, EXPECTED))
}

fn choose<'s, 'a>(
    source: &Source<'_>,
    all: &'s [Series<'a>],
) -> Result<&'s Series<'a>, InputError> {
    let wanted = source.options.value_column.as_deref();
    let mut matching: Vec<_> = all.iter().filter(|s| wanted.is_none_or(|w| s.matches(w))).collect();
    if matching.is_empty() {
        matching.extend(wanted.and_then(|w| all.get(w.parse::<usize>().ok()?.checked_sub(1)?)));
    }
    let (kind, message) = match (&matching[..], wanted) {
        ([only], _) => return Ok(only),
        ([], Some(wanted)) if !all.is_empty() => {
            let labels = quote_all(all.iter().map(Series::label));
            (
                ErrorKind::Invalid,
                format!("--value-column: no series matches {}; there are {labels}", quote(wanted)),
            )
        }
        ([], _) => (ErrorKind::Invalid, "the query matched no series".to_owned()),
        (several, _) => {
            let (count, labels) = (several.len(), quote_all(several.iter().map(|s| s.label())));
            (
                ErrorKind::Ambiguous,
                format!(
                    "there are {count} series; sum() them in the query, or choose one with --value-column: {labels}"
                ),
            )
        }
    };
    Err(source.error(kind, message))
}

/// `values` is a part of the source's text.
fn points(source: &Source<'_>, values: &str) -> Result<Vec<Point>, InputError> {
    let offset = |part: &str| part.as_ptr().addr() - source.text.as_ptr().addr();
    if values.matches('[').count() > MAX_ROWS + 1 {
        return Err(
            source.error(ErrorKind::OverLimit, format!("over the limit of {MAX_ROWS} samples"))
        );
    }
    let samples: Vec<(f64, &RawValue)> = serde_json::from_str(values).map_err(|_| {
        source.error_at(
            ErrorKind::Invalid,
            offset(values),
            "expected samples like [1700000000, \"42\"]",
        )
    })?;
    let point = |(time, value): (f64, &RawValue)| {
        let row = offset(value.get());
        let value = match value.get().trim_matches('"') {
            "null" => f64::NAN,
            text => text.parse().map_err(|_| {
                source.error_at(
                    ErrorKind::Invalid,
                    row,
                    format!("expected a number, found {}", quote(text)),
                )
            })?,
        };
        let unit_ms = if time >= 1e11 { 1.0 } else { 1000.0 };
        Ok(Point { time_ms: to_ms(time, unit_ms), value: value.is_finite().then_some(value), row })
    };
    samples.into_iter().map(point).collect()
}
