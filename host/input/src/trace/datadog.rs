//! Datadog's CSV export of a graph, and the answers of its query APIs.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::labelled::{self, Series, labels};
use super::layout::Layout;
use super::names::unit_ms;
use super::number::Numbers;
use super::query::{self, Query};
use super::rows::Selection;
use super::series::{Point, Unit};
use super::source::Source;
use super::table::ReadRows;
use super::{Trace, json, times};
use crate::InputError;

/// What is measured and, for a rate, what it is per.
type Units = Option<Vec<Option<UnitName>>>;

#[derive(Deserialize)]
struct UnitName {
    name: Option<String>,
}

/// Without `.as_rate()` or `.as_count()` the unit depends on the metric's type, which no export gives.
fn unit_of(query: &str, units: &Units) -> Option<Unit> {
    let per_ms = || unit_ms(units.as_ref()?.get(1)?.as_ref()?.name.as_deref()?);
    match query::read(query) {
        Query::Gives(unit) => Some(unit),
        Query::Unclear => None,
        Query::Silent => per_ms().map(|per_ms| Unit::Rate { per_ms }),
    }
}

#[derive(Deserialize)]
struct AnswerV1<'a> {
    error: Option<String>,
    query: Option<String>,
    #[serde(borrow)]
    series: Vec<SeriesV1<'a>>,
}

#[derive(Deserialize)]
struct SeriesV1<'a> {
    #[serde(default)]
    metric: String,
    #[serde(default)]
    scope: String,
    expression: Option<String>,
    unit: Units,
    #[serde(borrow)]
    pointlist: &'a RawValue,
}

/// The answer of `/api/v1/query`.
pub(super) fn read_v1(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let answer: AnswerV1<'_> = json::parse(source, "expected Datadog series with a `pointlist`")?;
    if let Some(error) = answer.error {
        return Err(json::query_failed(source, &error));
    }
    let all = answer.series.into_iter().map(|series| {
        let query = series.expression.or_else(|| answer.query.clone());
        Series {
            labels: labels([("metric", &series.metric), ("scope", &series.scope)]),
            // With no query, the points are only a name over evenly spaced values, as in any CSV file.
            unit: unit_of(query.as_deref().unwrap_or_default(), &series.unit)
                .or(query.is_none().then_some(Unit::Count)),
            name: query.unwrap_or(series.metric),
            samples: series.pointlist,
        }
    });
    labelled::read(source, all.collect(), json::pairs)
}

#[derive(Deserialize)]
struct AnswerV2<'a> {
    errors: Option<String>,
    #[serde(borrow)]
    data: DataV2<'a>,
}

#[derive(Deserialize)]
struct DataV2<'a> {
    #[serde(borrow)]
    attributes: AttributesV2<'a>,
}

#[derive(Deserialize)]
struct AttributesV2<'a> {
    series: Vec<SeriesV2>,
    #[serde(borrow)]
    times: &'a RawValue,
    #[serde(borrow)]
    values: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct SeriesV2 {
    #[serde(default)]
    query_index: u32,
    #[serde(default)]
    group_tags: Vec<String>,
    unit: Units,
}

/// The answer of `/api/v2/query/timeseries`, which does not repeat the query.
pub(super) fn read_v2(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let expected = "expected Datadog's `series`, `times` and `values`";
    let answer: AnswerV2<'_> = json::parse(source, expected)?;
    if let Some(error) = answer.errors.filter(|error| !error.is_empty()) {
        return Err(json::query_failed(source, &error));
    }
    let AttributesV2 { series, times, values } = answer.data.attributes;
    let all = series.into_iter().zip(values).map(|(series, samples)| {
        let name = format!("query{}", u64::from(series.query_index) + 1);
        let labels = labels([("query", &name), ("group", &series.group_tags.join(","))]);
        Series { name, labels, unit: unit_of("", &series.unit), samples }
    });
    labelled::read(source, all.collect(), |source, values| json::zipped(source, times, values))
}

/// The query, group and value, if this is the header of Datadog's export.
pub(super) fn csv_columns(layout: &Layout) -> Option<[usize; 3]> {
    layout.named("time")?;
    Some([layout.named("query")?, layout.named("group")?, layout.named("value")?])
}

pub(super) fn read_csv(
    source: &mut Source<'_>,
    layout: &Layout,
    columns: [usize; 3],
    read_rows: ReadRows,
) -> Result<Trace, InputError> {
    let [query, group, value] = columns;
    // Here the flag chooses a series, and naming the column of values chooses none.
    source.options.value_column.take_if(|name| name.eq_ignore_ascii_case("value"));
    let time = layout.time_columns(source)?;
    let selection = Selection { time, columns: columns.to_vec(), filter: Vec::new() };
    let rows = read_rows(source, layout, &selection)?;
    let times = times::read(source, rows.times(), &layout.columns[time.main], layout)?;
    let values = Numbers::read(source, rows.column(value), layout.delimiter)?.values;

    let mut series: BTreeMap<(&str, &str), Vec<Point>> = BTreeMap::new();
    let keys = rows.column(query).iter().zip(rows.column(group).iter());
    for (((row, query), (_, group)), (time_ms, value)) in keys.zip(times.into_iter().zip(values)) {
        series.entry((query, group)).or_default().push(Point { time_ms, value, row });
    }
    let all = series.into_iter().map(|((query, group), samples)| Series {
        name: query.to_owned(),
        labels: labels([("query", query), ("group", group)]),
        unit: unit_of(query, &None),
        samples,
    });
    labelled::read(source, all.collect(), |_, points| Ok(points))
}
