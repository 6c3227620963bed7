//! A CSV file as a trace: deciding what its rows stand for.

use super::columns::Load;
use super::layout::{self, Kind, Layout};
use super::names::Name;
use super::number::{Numeral, decimal_mark, is_missing};
use super::rows::Rows;
use super::series::{self, Point, Spacing, Unit};
use super::source::Source;
use super::{SECOND_MS, Trace, Values, times};
use crate::error::quote;
use crate::{ErrorKind, InputError};

pub(super) fn read(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let layout = layout::find(source)?;
    let time = layout.time_columns(source)?;
    let load = layout.load_column(source, time)?;
    let stated = source.options.values;
    let column = load.single().filter(|_| stated != Some(Values::Requests));
    let rows = Rows::read(source, &layout, time, column)?;
    let times = times::read(source, rows.times(), &layout.columns[time.main], layout.delimiter)?;
    let mut points: Vec<Point> = (rows.times().iter().zip(times))
        .map(|((row, _), time_ms)| Point { time_ms, value: None, row })
        .collect();
    let spacing = Spacing::of(points.iter().map(|point| point.time_ms));

    let others: Vec<usize> = (0..layout.columns.len())
        .filter(|&i| {
            i != time.main && Some(i) != time.clock && layout.columns[i].kind != Kind::Missing
        })
        .collect();
    if stated == Some(Values::Requests) || stated.is_none() && is_request_log(&load, &spacing) {
        return series::from_requests(source, points);
    }
    let Some(column) = column else {
        return Err(no_single_load(source, &layout, load, others));
    };
    let label = quote(&layout.label(column));
    let numeric = others.iter().filter(|&&i| layout.columns[i].kind == Kind::Number).count();
    if numeric > 1 && source.options.value_column.is_none() {
        source.note(format!("the load is column {label} (--value-column changes this)"));
    }

    let name = &layout.columns[column].name;
    let per_ms =
        read_loads(source, &rows, &layout, &mut points)?.or(Name::new(name).rate_unit_ms());
    drop(rows);
    let unit = match (stated, per_ms) {
        (Some(Values::Counts), _) => Unit::Count,
        (Some(Values::Cumulative), _) => Unit::Cumulative,
        (Some(_), _) | (None, Some(_)) => Unit::Rate { per_ms: per_ms.unwrap_or(SECOND_MS) },
        (None, None) if spacing.is_regular => Unit::Count,
        (None, None) => {
            let message = format!(
                "the rows are not evenly spaced; pass --values requests if each is one request, or --values rates or --values counts to use column {label}"
            );
            return Err(source.error(ErrorKind::Ambiguous, message));
        }
    };
    series::from_values(source, points, unit, name)
}

/// Requests arrive unevenly, or several in a second; buckets come one after another.
fn is_request_log(load: &Load, spacing: &Spacing) -> bool {
    let Load::Unnamed(numbers) = load else {
        return false;
    };
    let is_uneven = !spacing.is_regular || spacing.has_repeats && spacing.bucket_ms <= SECOND_MS;
    match numbers.len() {
        0 => is_uneven || spacing.has_repeats,
        // One unexplained number may as well be a gauge that was sampled unevenly.
        1 => false,
        _ => is_uneven,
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
        "cannot tell which column is the load; name one of {} with --value-column, or pass --values requests if each row is one request",
        layout.labels(candidates)
    );
    source.error(ErrorKind::Ambiguous, message)
}

/// Fills in the value of each point. If the cells carry the unit of a rate, gives the time that
/// it is per, in milliseconds.
fn read_loads(
    source: &mut Source<'_>,
    rows: &Rows,
    layout: &Layout,
    points: &mut [Point],
) -> Result<Option<i64>, InputError> {
    let decimal = decimal_mark(source, rows.loads(), layout.delimiter)?;
    let mut column_per_ms = None;
    for ((row, cell), point) in
        rows.loads().iter().zip(points).filter(|((_, cell), _)| !is_missing(cell))
    {
        let read = Numeral::parse(cell).and_then(|n| Some((n.value(decimal)?, n.per_ms)));
        let Some((value, per_ms)) = read else {
            let message = match Numeral::is_number(cell) {
                true => format!(
                    "{} has another decimal mark than the rest of its column, or than --decimal gives",
                    quote(cell)
                ),
                false => format!("expected a number, found {}", quote(cell)),
            };
            return Err(source.error_in(ErrorKind::Invalid, row, cell, message));
        };
        let to_column_unit = |per_ms| *column_per_ms.get_or_insert(per_ms) as f64 / per_ms as f64;
        point.value = Some(value * per_ms.map_or(1.0, to_column_unit));
    }
    Ok(column_per_ms)
}
