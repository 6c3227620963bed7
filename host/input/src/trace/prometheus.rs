//! The answer of Prometheus's `/api/v1/query_range`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::labelled;
use super::series::Unit;
use super::source::Source;
use super::{Trace, json};
use crate::{ErrorKind, InputError};

const EXPECTED: &str = "a trace in JSON must be JSON Lines, or the answer of a Prometheus range query (query_range), of CloudWatch or of Datadog";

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

pub(super) fn read(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let labelled = all_series(source)?.into_iter().map(|series| labelled::Series {
        name: series.metric.get("__name__").cloned().unwrap_or_default(),
        labels: series.metric,
        unit: Some(Unit::PER_SECOND),
        samples: series.values,
    });
    labelled::read(source, labelled.collect(), json::pairs)
}

fn all_series<'a>(source: &Source<'a>) -> Result<Vec<Series<'a>>, InputError> {
    // promtool prints the list of series alone.
    if source.text.trim_start().starts_with('[') {
        return json::parse(source, EXPECTED);
    }
    let answer: Answer<'a> = json::parse(source, EXPECTED)?;
    if let Some(error) = answer.error {
        return Err(json::query_failed(source, &error));
    }
    let result = answer.data.and_then(|data| data.result).or(answer.result);
    result.ok_or_else(|| source.error(ErrorKind::Invalid, EXPECTED))
}
