//! A column of times, as milliseconds since the epoch.

use super::date::Stamp;
use super::layout::{Column, Kind, Layout};
use super::names::Name;
use super::number::{Numeral, decimal_mark};
use super::rows::{Cells, not_a_time};
use super::source::{Source, duration};
use super::{DAY_MS, DateOrder, MINUTE_MS};
use crate::error::quote;
use crate::{ErrorKind, InputError};

/// Spreadsheets count days from 30 December 1899.
const SPREADSHEET_EPOCH_DAYS: f64 = 25_569.0;
/// Beyond the year 9999. Times are held below it so that their differences cannot overflow.
const MAX_MS: f64 = 1e15;

pub(super) fn read(
    source: &mut Source<'_>,
    cells: Cells<'_>,
    column: &Column,
    layout: &Layout,
) -> Result<Vec<i64>, InputError> {
    // 20240131 is a date, if every row is one.
    let is_packed_date = |(_, cell): (usize, &str)| {
        ["199", "200", "201", "202", "203"].iter().any(|decade| cell.starts_with(decade))
            && Stamp::parse(cell).and_then(|stamp| stamp.instant_ms(DateOrder::Dmy)).is_some()
    };
    match column.kind {
        Kind::Number if !cells.iter().all(is_packed_date) => {
            numbers(source, cells, &Name::new(&column.name), layout)
        }
        Kind::Clock => clocks(source, cells),
        _ => dates(source, cells),
    }
}

pub(super) fn to_ms(value: f64, unit_ms: f64) -> i64 {
    (value * unit_ms).round().clamp(-MAX_MS, MAX_MS) as i64
}

fn numbers(
    source: &mut Source<'_>,
    cells: Cells<'_>,
    name: &Name,
    layout: &Layout,
) -> Result<Vec<i64>, InputError> {
    let decimal = decimal_mark(source, cells, layout.delimiter)?;
    let number = |(row, cell)| {
        let value = Numeral::parse(cell).and_then(|numeral| numeral.value(decimal));
        value.ok_or_else(|| not_a_time(source, row, cell))
    };
    let values = cells.iter().map(number).collect::<Result<Vec<f64>, _>>()?;
    if are_spreadsheet_days(&values, name) {
        source.note("times are read as spreadsheet day numbers, in UTC");
        let seconds = |days: &f64| ((days - SPREADSHEET_EPOCH_DAYS) * 86_400.0).round();
        return Ok(values.iter().map(|days| to_ms(seconds(days), 1000.0)).collect());
    }
    // The middle row decides, so that a stray one cannot.
    let unit_ms = match (values.get(values.len() / 2).copied().unwrap_or(0.0), name.time_unit_ms())
    {
        (1e17.., _) => 1e-6,
        (1e14.., _) => 1e-3,
        (1e11.., _) | (_, Some(1)) => 1.0,
        (1e8.., _) => 1000.0,
        (_, unit_ms) => {
            let unit_ms = unit_ms.unwrap_or(layout.offset_unit_ms);
            source.note(format!(
                "times are read as offsets from 0, in units of {}",
                duration(unit_ms)
            ));
            unit_ms as f64
        }
    };
    Ok(values.into_iter().map(|value| to_ms(value, unit_ms)).collect())
}

/// Dates that lost their format: days between 1990 and 2050, within a day or whole minutes apart.
fn are_spreadsheet_days(values: &[f64], name: &Name) -> bool {
    let is_whole_minutes = |pair: &[f64]| {
        let minutes = (pair[1] - pair[0]) * (DAY_MS / MINUTE_MS) as f64;
        (minutes - minutes.round()).abs() < 0.02
    };
    let has_fractions = || values.iter().any(|days| (days * 10.0).fract() != 0.0);
    // As seconds, these would make a trace of under one second.
    let is_one_day = || values.iter().all(|days| (days - values[0]).abs() < 1.0);
    values.iter().all(|days| (32_874.0..54_789.0).contains(days))
        && (name.is_calendar()
            || has_fractions() && (is_one_day() || values.windows(2).all(is_whole_minutes)))
}

fn clocks(source: &mut Source<'_>, cells: Cells<'_>) -> Result<Vec<i64>, InputError> {
    let clock = |(row, cell)| {
        let stamp = Stamp::parse(cell).filter(|stamp| !stamp.has_date());
        stamp.and_then(|stamp| stamp.clock_ms).ok_or_else(|| not_a_time(source, row, cell))
    };
    let mut times = cells.iter().map(clock).collect::<Result<Vec<i64>, _>>()?;
    // In rows that otherwise go forward, a long step back is midnight.
    if times.windows(2).all(|pair| pair[0] <= pair[1] || pair[0] - pair[1] > DAY_MS / 2) {
        let (mut day_ms, mut previous) = (0, 0);
        for time in &mut times {
            day_ms += if *time < previous { DAY_MS } else { 0 };
            previous = *time;
            *time += day_ms;
        }
    }
    source.note("times have no date, and are read as hours and minutes from the first midnight");
    Ok(times)
}

fn dates(source: &mut Source<'_>, cells: Cells<'_>) -> Result<Vec<i64>, InputError> {
    let stamps = || cells.iter().filter_map(|(row, cell)| Some((row, cell, Stamp::parse(cell)?)));
    let order = source.options.date_order.unwrap_or(DateOrder::Dmy);
    let first = in_order(cells, order);
    if stamps().next().is_some_and(|(.., stamp)| !stamp.has_zone()) {
        source.note("times without a zone are read as UTC");
    }
    let failed = |source: &Source<'_>, (row, cell)| not_a_time(source, row, cell);
    let doubtful = match &first {
        Ok(reading) if !reading.needed_order => None,
        _ if source.options.date_order.is_some() => None,
        _ => stamps().find(|(.., stamp)| stamp.needs_order()),
    };
    let Some((row, cell, stamp)) = doubtful else {
        return first.map(|reading| reading.times).map_err(|bad| failed(source, bad));
    };
    let (dmy, mdy) = match (first, in_order(cells, DateOrder::Mdy)) {
        (Ok(dmy), Ok(mdy)) => (dmy.times, mdy.times),
        (Ok(only), Err(_)) | (Err(_), Ok(only)) => return Ok(only.times),
        // The order that got further is the file's own.
        (Err(dmy), Err(mdy)) => return Err(failed(source, dmy.max(mdy))),
    };
    let (times, order) = match (is_unbroken(&dmy), is_unbroken(&mdy)) {
        _ if dmy == mdy => return Ok(dmy),
        _ if stamp.dotted => (dmy, "day"),
        (true, false) => (dmy, "day"),
        (false, true) => (mdy, "month"),
        _ => {
            let message = format!(
                "{} could have the day or the month first; pass --date-order dmy or --date-order mdy",
                quote(cell)
            );
            return Err(source.error_in(ErrorKind::Ambiguous, row, cell, message));
        }
    };
    source.note(format!("dates are read with the {order} first (--date-order changes this)"));
    Ok(times)
}

struct Reading {
    times: Vec<i64>,
    needed_order: bool,
}

/// Every date read in one order, or the first row and cell that cannot be.
fn in_order(cells: Cells<'_>, order: DateOrder) -> Result<Reading, (usize, &str)> {
    let mut reading = Reading { times: Vec::new(), needed_order: false };
    for (row, cell) in cells.iter() {
        let stamp = Stamp::parse(cell).filter(Stamp::has_date).ok_or((row, cell))?;
        reading.needed_order |= stamp.needs_order();
        reading.times.push(stamp.instant_ms(order).ok_or((row, cell))?);
    }
    Ok(reading)
}

/// Whether no two neighbours are a day apart. Rows that run through midnight in one order jump
/// by a month in the other.
fn is_unbroken(times: &[i64]) -> bool {
    let mut sorted = times.to_vec();
    sorted.sort_unstable();
    sorted.windows(2).all(|pair| pair[1] - pair[0] < DAY_MS)
}
