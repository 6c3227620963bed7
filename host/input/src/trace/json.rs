//! One JSON document: whose answer it is, and the samples in it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::date::Stamp;
use super::series::Point;
use super::source::Source;
use super::times::to_ms;
use super::{DateOrder, Trace, cloudwatch, datadog, prometheus};
use crate::error::{Position, quote};
use crate::{ErrorKind, InputError};

pub(super) fn matches(text: &str) -> bool {
    let text = text.trim_start();
    text.strip_prefix('[').unwrap_or(text).trim_start().starts_with('{')
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let top = fields(source.text);
    let is_in_data = |key| top.get("data").is_some_and(|data| fields(data.get()).contains_key(key));
    if top.contains_key("MetricDataResults") {
        cloudwatch::read_data(source)
    } else if top.contains_key("Datapoints") {
        cloudwatch::read_statistics(source)
    } else if top.contains_key("series") {
        datadog::read_v1(source)
    } else if is_in_data("attributes") {
        datadog::read_v2(source)
    } else if let Some(errors) = top.get("errors") {
        Err(query_failed(source, errors.get()))
    } else {
        prometheus::read(source)
    }
}

/// Empty for anything but an object.
pub(super) fn fields(text: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(text).unwrap_or_default()
}

/// The whole file. `expected` is the message for valid JSON of another shape.
pub(super) fn parse<'a, T: Deserialize<'a>>(
    source: &Source<'a>,
    expected: &str,
) -> Result<T, InputError> {
    serde_json::from_str(source.text).map_err(|error| {
        let position = Position { line: error.line(), column: error.column().max(1) };
        let message = match error.classify() {
            serde_json::error::Category::Data => expected.to_owned(),
            _ => format!("not valid JSON: {error}"),
        };
        source.error(ErrorKind::Invalid, message).at(source.text, position)
    })
}

pub(super) fn query_failed(source: &Source<'_>, cause: &str) -> InputError {
    source.error(ErrorKind::Invalid, format!("the query failed: {cause}"))
}

/// A list that is part of the source's text. Each item has one `marker`, by which they are
/// counted before they cost memory.
pub(super) fn list<'a, T: Deserialize<'a>>(
    source: &Source<'_>,
    list: &'a RawValue,
    marker: char,
    example: &str,
) -> Result<Vec<T>, InputError> {
    source.check_rows(list.get().matches(marker).count().saturating_sub(1))?;
    serde_json::from_str(list.get()).map_err(|_| {
        let message = format!("expected samples like {example}");
        source.error_at(ErrorKind::Invalid, source.offset(list.get()), message)
    })
}

/// Samples as `[[time, value], ...]`.
pub(super) fn pairs(source: &Source<'_>, samples: &RawValue) -> Result<Vec<Point>, InputError> {
    let pairs = list(source, samples, '[', "[1700000000, \"42\"]")?;
    pairs.into_iter().map(|(time, value)| point(source, time, value)).collect()
}

/// Samples as a list of times and a list of values.
pub(super) fn zipped(
    source: &Source<'_>,
    times: &RawValue,
    values: &RawValue,
) -> Result<Vec<Point>, InputError> {
    let start = source.offset(values.get());
    let times: Vec<&RawValue> = list(source, times, ',', "[1700000000, 1700000060]")?;
    let values: Vec<&RawValue> = list(source, values, ',', "[42, 43]")?;
    if times.len() != values.len() {
        let message = format!("there are {} times but {} values", times.len(), values.len());
        return Err(source.error_at(ErrorKind::Invalid, start, message));
    }
    times.into_iter().zip(values).map(|(time, value)| point(source, time, value)).collect()
}

pub(super) fn point(
    source: &Source<'_>,
    time: &RawValue,
    value: &RawValue,
) -> Result<Point, InputError> {
    let unexpected = |found: &RawValue, expected: &str| {
        let message = format!("expected {expected}, found {}", quote(unquoted(found)));
        source.error_at(ErrorKind::Invalid, source.offset(found.get()), message)
    };
    let time_ms = match time.get().parse::<f64>() {
        Ok(time) => Some(to_ms(time, if time >= 1e11 { 1.0 } else { 1000.0 })),
        Err(_) => Stamp::parse(unquoted(time))
            .filter(|stamp| stamp.has_date() && !stamp.needs_order())
            .and_then(|stamp| stamp.instant_ms(DateOrder::Dmy)),
    };
    let number = match unquoted(value) {
        "null" => f64::NAN,
        text => text.parse().map_err(|_| unexpected(value, "a number"))?,
    };
    Ok(Point {
        time_ms: time_ms.ok_or_else(|| unexpected(time, "a time"))?,
        value: number.is_finite().then_some(number),
        row: source.offset(value.get()),
    })
}

fn unquoted(value: &RawValue) -> &str {
    value.get().trim_matches('"')
}
