//! Numbers as spreadsheets and dashboards print them.

use super::names::{is_among, unit_ms};
use super::rows::Cells;
use super::source::Source;
use super::{Decimal, MINUTE_MS, SECOND_MS};
use crate::error::quote;
use crate::{ErrorKind, InputError};

const MISSING: [&str; 16] = [
    "",
    "-",
    "--",
    "–",
    "—",
    "nan",
    "null",
    "none",
    "nil",
    "na",
    "n/a",
    "#n/a",
    "undefined",
    "no data",
    "inf",
    "+inf",
];
const COUNTED: &str = "req request op c count hit query queries call event msg";

/// Whether a cell says that its value is not known.
pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// A number as it was written, before the decimal mark is known.
pub(super) struct Numeral<'a> {
    digits: &'a str,
    scale: f64,
    /// For a rate (`req/s`), the time that it is per, in milliseconds.
    pub per_ms: Option<i64>,
}

impl<'a> Numeral<'a> {
    pub fn parse(cell: &'a str) -> Option<Self> {
        let is_exponent = |at: usize| {
            matches!(cell.as_bytes()[at..], [b'e' | b'E', b'0'..=b'9' | b'+' | b'-', ..])
        };
        let unit = cell
            .char_indices()
            .find(|(at, c)| (c.is_alphabetic() || matches!(c, '%' | '/')) && !is_exponent(*at));
        let (digits, unit) = cell.split_at(unit.map_or(cell.len(), |(at, _)| at));
        let (scale, per_ms) = if unit.is_empty() { (1.0, None) } else { parse_unit(unit)? };
        Some(Self { digits: digits.trim_end(), scale, per_ms })
    }

    pub fn is_number(cell: &str) -> bool {
        let marks = [Decimal::Point, Decimal::Comma];
        Numeral::parse(cell).is_some_and(|n| marks.into_iter().any(|mark| n.value(mark).is_some()))
    }

    /// None if the digits make no sense with this decimal mark.
    pub fn value(&self, decimal: Decimal) -> Option<f64> {
        let mark = if decimal == Decimal::Point { '.' } else { ',' };
        let plain = (decimal == Decimal::Point).then(|| self.digits.parse().ok()).flatten();
        let value: f64 = plain.or_else(|| {
            let (whole, fraction) = self.digits.split_once(mark).unwrap_or((self.digits, ""));
            format!("{}.{fraction}", ungrouped(whole)?).parse().ok()
        })?;
        Some(value * self.scale).filter(|value| value.is_finite())
    }
}

/// `1,234,567`, `1 234 567` or `12,34,567` without its separators.
fn ungrouped(whole: &str) -> Option<String> {
    let is_separator = |c: char| matches!(c, '.' | ',' | '\'' | '’' | '_') || c.is_whitespace();
    let groups: Vec<&str> = whole.split(is_separator).collect();
    let sound = match groups[..] {
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.trim_start_matches(['+', '-']).len())
                && !first.starts_with('0')
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
                && last.len() == 3
        }
        _ => true,
    };
    sound.then(|| groups.concat())
}

/// A multiplier and a unit, each optional: `K`, `req/s`, `K req/s`, `kreq/min`.
fn parse_unit(unit: &str) -> Option<(f64, Option<i64>)> {
    const SCALES: [(&str, f64); 9] = [
        ("", 1.0),
        ("Mil", 1e6),
        ("Bil", 1e9),
        ("K", 1e3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("m", 1e-3),
        ("µ", 1e-6),
    ];
    SCALES.iter().find_map(|(prefix, scale)| {
        let unit = unit.strip_prefix(prefix)?.trim().to_lowercase();
        let is_counted = |what: &str| what.is_empty() || is_among(what, COUNTED);
        let per_ms = match unit.split_once('/') {
            Some((what, per)) if is_counted(what.trim()) => Some(unit_ms(per.trim())?),
            None if is_among(&unit, "rps qps tps cps ops reqps") => Some(SECOND_MS),
            None if is_among(&unit, "rpm qpm cpm opm") => Some(MINUTE_MS),
            // A bare `m` is as likely minutes or millions as thousandths.
            None if unit == "%" || is_counted(&unit) && *scale >= 1.0 => None,
            _ => return None,
        };
        Some((*scale, per_ms))
    })
}

/// A column's numbers, None where a cell is missing.
pub(super) struct Numbers {
    pub values: Vec<Option<f64>>,
    /// If the cells carry the unit of a rate, the time that it is per, in milliseconds.
    pub per_ms: Option<i64>,
}

impl Numbers {
    pub fn read(
        source: &mut Source<'_>,
        cells: Cells<'_>,
        delimiter: u8,
    ) -> Result<Self, InputError> {
        let decimal = decimal_mark(source, cells, delimiter)?;
        let mut column_per_ms = None;
        let number = |(row, cell)| {
            if is_missing(cell) {
                return Ok(None);
            }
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
            let to_column_unit =
                |per_ms| *column_per_ms.get_or_insert(per_ms) as f64 / per_ms as f64;
            Ok(Some(value * per_ms.map_or(1.0, to_column_unit)))
        };
        let values = cells.iter().map(number).collect::<Result<_, _>>()?;
        Ok(Self { values, per_ms: column_per_ms })
    }
}

/// The decimal mark of a column. One cell that reads only one way settles it for all.
pub(super) fn decimal_mark(
    source: &mut Source<'_>,
    cells: Cells<'_>,
    delimiter: u8,
) -> Result<Decimal, InputError> {
    if let Some(decimal) = source.options.decimal {
        return Ok(decimal);
    }
    // The smallest number like `1,234`, read as thousands, and the largest without any mark.
    let mut doubtful: Option<(f64, usize, &str)> = None;
    let mut largest_bare = 0f64;
    for (row, cell) in cells.iter() {
        let Some(numeral) = Numeral::parse(cell) else {
            continue;
        };
        if !numeral.digits.contains(['.', ',']) {
            largest_bare = largest_bare.max(numeral.digits.parse().unwrap_or(0.0));
            continue;
        }
        match (numeral.value(Decimal::Point), numeral.value(Decimal::Comma)) {
            (Some(_), None) => return Ok(Decimal::Point),
            (None, Some(_)) => return Ok(Decimal::Comma),
            (Some(a), Some(b)) if doubtful.is_none_or(|(least, ..)| a.max(b) < least) => {
                doubtful = Some((a.max(b), row, cell));
            }
            _ => {}
        }
    }
    let Some((as_thousands, row, cell)) = doubtful else {
        return Ok(Decimal::Point);
    };

    let has_comma = cell.contains(',');
    let (as_fraction, as_grouped) = match has_comma {
        true => (Decimal::Comma, Decimal::Point),
        false => (Decimal::Point, Decimal::Comma),
    };
    // `987` beside `1,234` is a count that crossed a thousand.
    let crosses_a_thousand = largest_bare >= 100.0 && as_thousands < 10_000.0;
    let decimal = match (has_comma, delimiter) {
        _ if largest_bare >= as_thousands => as_fraction,
        (true, _) | (_, b';') if crosses_a_thousand => as_grouped,
        (true, b',') => as_grouped,
        (false, b',' | b' ') if !crosses_a_thousand => as_fraction,
        _ => {
            let message = format!(
                "{} could have a decimal mark or a thousands separator; pass --decimal point or --decimal comma",
                quote(cell)
            );
            return Err(source.error_in(ErrorKind::Ambiguous, row, cell, message));
        }
    };
    if let Some(value) = Numeral::parse(cell).and_then(|numeral| numeral.value(decimal)) {
        source.note(format!("{} is read as {value} (--decimal changes this)", quote(cell)));
    }
    Ok(decimal)
}
