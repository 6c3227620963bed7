//! The output of `aws cloudwatch get-metric-data` and `get-metric-statistics`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::labelled::{self, Series, labels};
use super::names::Name;
use super::series::Unit;
use super::source::Source;
use super::{Trace, json};
use crate::{ErrorKind, InputError};

const STATISTICS: [&str; 5] = ["Sum", "Average", "SampleCount", "Maximum", "Minimum"];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MetricData<'a> {
    #[serde(borrow)]
    metric_data_results: Vec<MetricDataResult<'a>>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MetricDataResult<'a> {
    #[serde(default)]
    id: String,
    #[serde(default)]
    label: String,
    #[serde(default)]
    status_code: String,
    #[serde(borrow)]
    timestamps: &'a RawValue,
    #[serde(borrow)]
    values: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MetricStatistics<'a> {
    #[serde(default)]
    label: String,
    #[serde(borrow)]
    datapoints: &'a RawValue,
}

pub(super) fn read_data(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let expected = "expected CloudWatch results with `Timestamps` and `Values`";
    let data: MetricData<'_> = json::parse(source, expected)?;
    if data.next_token.is_some() {
        source.note("the file has a NextToken, so CloudWatch has more data than it holds");
    }
    let mut all: Vec<Series<Vec<_>>> = Vec::new();
    let mut places = BTreeMap::new();
    for result in data.metric_data_results {
        let MetricDataResult { id, label, status_code, timestamps, values } = result;
        if matches!(status_code.as_str(), "InternalError" | "Forbidden") {
            return Err(json::query_failed(source, &format!("{id} has the status {status_code}")));
        }
        // The AWS CLI lists a series again for each page that it fetched.
        let labels = labels([("Id", &id), ("Label", &label)]);
        let place = *places.entry(labels.clone()).or_insert(all.len());
        if place == all.len() {
            all.push(Series { unit: unit_of(&label), name: label, labels, samples: Vec::new() });
        }
        all[place].samples.push((timestamps, values));
    }
    labelled::read(source, all, |source, pages| {
        let pages = pages.into_iter().map(|(times, values)| json::zipped(source, times, values));
        Ok(pages.collect::<Result<Vec<_>, _>>()?.concat())
    })
}

/// A result gives neither unit nor statistic, except in its label. Metric math is labelled by its id.
fn unit_of(label: &str) -> Option<Unit> {
    let name = Name::new(label);
    match name.rate_unit_ms() {
        Some(per_ms) => Some(Unit::Rate { per_ms }),
        None if name.has("average maximum minimum") => None,
        None => name.has("count sum request invocation").then_some(Unit::Count),
    }
}

pub(super) fn read_statistics(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let example = r#"{"Timestamp": "2026-01-05T08:00:00Z", "Sum": 42}"#;
    let MetricStatistics { label, datapoints } =
        json::parse(source, "expected CloudWatch's `Label` and `Datapoints`")?;
    let datapoints: Vec<&RawValue> = json::list(source, datapoints, '{', example)?;
    let first = datapoints.first().map(|point| json::fields(point.get())).unwrap_or_default();
    let is_rate = first.get("Unit").is_some_and(|unit| unit.get().ends_with("/Second\""));
    let series = |statistic: &'static str| Series {
        name: format!("{label} {statistic}"),
        labels: labels([("statistic", statistic)]),
        unit: match (statistic, is_rate) {
            ("SampleCount", _) | ("Sum", false) => Some(Unit::Count),
            ("Average" | "Maximum" | "Minimum", true) => Some(Unit::PER_SECOND),
            _ => None,
        },
        samples: statistic,
    };
    let all: Vec<_> =
        STATISTICS.into_iter().filter(|s| first.contains_key(*s)).map(series).collect();
    let usual = if is_rate { "Average" } else { "Sum" };
    if all.len() > 1 && first.contains_key(usual) && source.options.value_column.is_none() {
        source.note(format!("the load is the statistic `{usual}` (--value-column changes this)"));
        source.options.value_column = Some(usual.to_owned());
    }
    labelled::read(source, all, |source, statistic| {
        let point = |datapoint: &&RawValue| {
            let fields = json::fields(datapoint.get());
            let (Some(time), Some(value)) = (fields.get("Timestamp"), fields.get(statistic)) else {
                let message = format!("this datapoint lacks `Timestamp` or `{statistic}`");
                let start = source.offset(datapoint.get());
                return Err(source.error_at(ErrorKind::Invalid, start, message));
            };
            json::point(source, time, value)
        };
        datapoints.iter().map(point).collect()
    })
}
