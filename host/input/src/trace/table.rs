//! A table as a trace: deciding what its rows stand for.

use super::columns::Load;
use super::layout::{Kind, Layout};
use super::names::Name;
use super::number::Numbers;
use super::query::{self, Query};
use super::rows::{Rows, Selection};
use super::series::{self, Point, Spacing, Unit};
use super::source::Source;
use super::token_columns::TokenColumns;
use super::{Duplicates, MINUTE_MS, SECOND_MS, Trace, Values, datadog, times, tools};
use crate::error::quote;
use crate::{ErrorKind, InputError};

pub(super) type ReadRows = fn(&mut Source<'_>, &Layout, &Selection) -> Result<Rows, InputError>;

pub(super) fn read(
    source: &mut Source<'_>,
    layout: &Layout,
    read_rows: ReadRows,
) -> Result<Trace, InputError> {
    if let Some(columns) = datadog::csv_columns(layout) {
        return datadog::read_csv(source, layout, columns, read_rows);
    }
    let filter = tools::recognise(source, layout);
    let time = layout.time_columns(source)?;
    let load = layout.load_column(source, time)?;
    let tokens = TokenColumns::find(source, layout)?;
    let stated = source.options.values;
    let is_chosen = source.options.value_column.is_some();
    let loads = if stated == Some(Values::Requests) && !is_chosen { &[] } else { load.columns() };
    let columns = loads.iter().copied().chain(tokens.iter().flat_map(|tokens| tokens.0)).collect();
    let selection = Selection { time, columns, filter };
    let rows = read_rows(source, layout, &selection)?;
    if let (true, Some((column, wanted))) = (rows.is_empty(), selection.filter.first()) {
        let message = format!("no row has {} in {}", quote(wanted), layout.labels([*column]));
        return Err(source.error(ErrorKind::Invalid, message));
    }
    let times = times::read(source, rows.times(), &layout.columns[time.main], layout)?;
    let mut points: Vec<Point> = (rows.times().iter().zip(times))
        .map(|((row, _), time_ms)| Point { time_ms, value: None, row })
        .collect();
    let spacing = Spacing::of(points.iter().map(|point| point.time_ms));

    let is_log = || is_request_log(&load, &spacing, layout.is_json, tokens.is_some());
    if !is_chosen && stated.map_or_else(is_log, |values| values == Values::Requests) {
        let sizes = tokens.map(|tokens| tokens.of_requests(source, layout, &rows, &points));
        let sizes = sizes.transpose()?;
        let trace = series::from_requests(source, points, None)?;
        return Ok(trace.with_sizes(source, sizes));
    }
    let others = (0..layout.columns.len()).filter(|&i| {
        i != time.main && Some(i) != time.clock && layout.columns[i].kind != Kind::Missing
    });
    let Some(&first) = loads.first() else {
        return Err(no_single_load(source, layout, load, others.collect()));
    };
    let labels = layout.labels(loads.iter().copied());
    if loads.len() > 1 {
        source.note(format!("the load is the sum of columns {labels}"));
    } else if !is_chosen && others.filter(|&i| layout.columns[i].kind == Kind::Number).count() > 1 {
        source.note(format!("the load is column {labels} (--value-column changes this)"));
    }

    let name = &layout.columns[first].name;
    let found = read_loads(source, &rows, layout, loads, &mut points)?;
    if is_weight(source, name, found, &spacing) {
        if tokens.is_some() {
            source.note("tokens are left out, since the load is weighted");
        }
        let weight: Vec<String> = loads.iter().map(|column| layout.label(*column)).collect();
        return series::from_requests(source, points, Some(&weight.join(" + ")));
    }
    let unit = match (Unit::settle(stated, found), query::read(name)) {
        (Some(Unit::Cumulative), _) if loads.len() > 1 => {
            return Err(series::summed_counters(source));
        }
        (Some(unit), _) => unit,
        (None, Query::Unclear) => return Err(series::unknown_unit(source, name)),
        (None, _) if spacing.is_regular => Unit::Count,
        (None, _) => {
            let message = format!(
                "the rows are not evenly spaced; pass --values requests if each is one request, or --values rates or --values counts to use column {labels}"
            );
            return Err(source.error(ErrorKind::Ambiguous, message));
        }
    };
    let sizes = match tokens {
        Some(tokens) => {
            tokens.of_buckets(source, layout, &rows, &points, unit, spacing.bucket_ms)?
        }
        None => None,
    };
    drop(rows);
    Ok(series::from_values(source, points, unit, name)?.with_sizes(source, sizes))
}

/// Requests arrive unevenly, or several in a second; buckets come one after another.
fn is_request_log(load: &Load, spacing: &Spacing, is_json: bool, has_tokens: bool) -> bool {
    let Load::Unnamed(numbers) = load else {
        return false;
    };
    // A load generator sends its requests evenly.
    if is_json && (has_tokens || numbers.is_empty()) && spacing.bucket_ms < MINUTE_MS {
        return true;
    }
    match numbers.len() {
        0 => spacing.is_uneven() || spacing.has_repeats,
        // One unexplained number may as well be a gauge that was sampled unevenly.
        1 if !is_json && !has_tokens => false,
        _ => spacing.is_uneven(),
    }
}

/// Whether each row is a request, and the column `name` says how much it counts.
fn is_weight(source: &Source<'_>, name: &str, found: Option<Unit>, spacing: &Spacing) -> bool {
    let adds_up = matches!(source.options.duplicates, None | Some(Duplicates::Sum));
    let name = Name::new(name);
    match source.options.values {
        Some(Values::Requests) => true,
        // Any other column may as well be a gauge that was sampled unevenly.
        None => adds_up && found.is_none() && name.has("token") && spacing.is_uneven(),
        Some(Values::Counts) if adds_up && spacing.bucket_ms <= SECOND_MS => {
            !spacing.is_regular || spacing.has_repeats && name.is_not_load()
        }
        _ => false,
    }
}

fn no_single_load(
    source: &Source<'_>,
    layout: &Layout,
    load: Load,
    others: Vec<usize>,
) -> InputError {
    let candidates = match load {
        Load::Tied(columns) | Load::Unnamed(columns) if !columns.is_empty() => columns,
        _ => others,
    };
    if candidates.is_empty() {
        let message =
            "there is no column of values; pass --values requests if each row is one request";
        return source.error(ErrorKind::Ambiguous, message);
    }
    let message = format!(
        "cannot tell which column is the load; name one of {} with --value-column, add them up with --value-column '*', or pass --values requests if each row is one request",
        layout.labels(candidates)
    );
    source.error(ErrorKind::Ambiguous, message)
}

/// Fills in the value of each point, the sum of its cells in `columns`. Gives the unit, if the
/// cells or the header say it.
fn read_loads(
    source: &mut Source<'_>,
    rows: &Rows,
    layout: &Layout,
    columns: &[usize],
    points: &mut [Point],
) -> Result<Option<Unit>, InputError> {
    let mut first: Option<(usize, Option<Unit>)> = None;
    for &column in columns {
        let Numbers { values, per_ms } =
            Numbers::read(source, rows.column(column), layout.delimiter)?;
        if values.iter().all(Option::is_none) {
            continue;
        }
        let name = &layout.columns[column].name;
        let rate = |per_ms| Unit::Rate { per_ms };
        let unit = per_ms.map(rate).or_else(|| match query::read(name) {
            Query::Gives(unit) => Some(unit),
            Query::Unclear => None,
            Query::Silent => Name::new(name).rate_unit_ms().map(rate),
        });
        let (other, other_unit) = *first.get_or_insert((column, unit));
        if other_unit != unit {
            let labels = layout.labels([other, column]);
            let message = format!("--value-column: cannot add up {labels}, whose units differ");
            return Err(source.error(ErrorKind::Invalid, message));
        }
        // A pod that is not running has empty cells, which add nothing.
        for (point, value) in points.iter_mut().zip(values) {
            point.value = point.value.into_iter().chain(value).reduce(|sum, value| sum + value);
        }
    }
    Ok(first.and_then(|(_, unit)| unit))
}
