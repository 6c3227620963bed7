//! Which column is the time, and which the load.

use std::cmp::Reverse;

use super::Decimal;
use super::date::is_month;
use super::layout::{Column, Kind, Layout};
use super::names::Name;
use super::number::Numeral;
use super::query::{self, Query};
use super::source::Source;
use crate::error::{quote, quote_all};
use crate::{ErrorKind, InputError, nearest};

/// Epoch seconds have been above this since 1989.
const LEAST_EPOCH: f64 = 6e8;

#[derive(Clone, Copy)]
pub(super) struct TimeColumns {
    pub main: usize,
    /// The time of day, where `main` has only the date.
    pub clock: Option<usize>,
}

/// What the header says of where the load is.
pub(super) enum Load {
    /// The user chose this column, or its name speaks of load more than any other.
    Named(usize),
    /// The user chose to add these up.
    Summed(Vec<usize>),
    /// These are equally named for load.
    Tied(Vec<usize>),
    /// No name speaks of load, but these hold numbers that might be.
    Unnamed(Vec<usize>),
}

impl Load {
    /// The columns whose sum is the load; none if that is in doubt.
    pub fn columns(&self) -> &[usize] {
        match self {
            Self::Named(column) => std::slice::from_ref(column),
            Self::Summed(columns) => columns,
            Self::Unnamed(columns) if columns.len() == 1 => columns,
            Self::Tied(_) | Self::Unnamed(_) => &[],
        }
    }
}

impl Layout {
    /// How a user would name a column in a flag.
    pub fn label(&self, column: usize) -> String {
        match self.columns[column].name.as_str() {
            "" => (column + 1).to_string(),
            name => name.to_owned(),
        }
    }

    pub fn labels(&self, columns: impl IntoIterator<Item = usize>) -> String {
        quote_all(columns.into_iter().map(|column| self.label(column)))
    }

    /// The column with this name, in any letter case.
    pub fn named(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name.eq_ignore_ascii_case(name))
    }

    pub fn lookup(
        &self,
        source: &Source<'_>,
        flag: &str,
        wanted: &str,
    ) -> Result<usize, InputError> {
        let names = || self.columns.iter().map(|column| column.name.as_str());
        let folded = wanted.trim().to_lowercase();
        let number = folded.parse().ok().filter(|n| (1..=self.columns.len()).contains(n));
        names()
            .position(|name| name == wanted)
            .or_else(|| names().position(|name| name.to_lowercase() == folded))
            .or(number.map(|n| n - 1))
            .ok_or_else(|| {
                let advice = match nearest(wanted, names()) {
                    Some(near) => format!("did you mean {}?", quote(near)),
                    None => format!("the columns are {}", self.labels(0..self.columns.len())),
                };
                let message = format!("{flag}: there is no column {}; {advice}", quote(wanted));
                source.error(ErrorKind::Invalid, message)
            })
    }

    pub fn time_columns(&self, source: &mut Source<'_>) -> Result<TimeColumns, InputError> {
        let clock = self.columns.iter().position(|column| column.kind == Kind::Clock);
        let main = match &source.options.time_column {
            Some(wanted) => self.lookup(source, "--time-column", wanted)?,
            None => self.likeliest_time(source, clock.is_some())?,
        };
        refuse_months(source, &self.columns[main])?;
        Ok(TimeColumns { main, clock: clock.filter(|_| self.columns[main].kind == Kind::Date) })
    }

    fn likeliest_time(
        &self,
        source: &mut Source<'_>,
        has_clock: bool,
    ) -> Result<usize, InputError> {
        let ranked = self.columns.iter().enumerate().filter_map(|(index, column)| {
            let rank = time_rank(column, has_clock, self.columns.len() == 1)?;
            Some((Reverse((rank, Name::new(&column.name).is_time())), index))
        });
        if ranked.clone().all(|(Reverse((rank, _)), _)| rank == 0) {
            self.columns.iter().try_for_each(|column| refuse_months(source, column))?;
        }
        let Some((Reverse((rank, _)), index)) = ranked.clone().min() else {
            let message = format!(
                "none of the columns {} looks like a time; name one with --time-column",
                self.labels(0..self.columns.len())
            );
            return Err(source.error(ErrorKind::Ambiguous, message));
        };
        let rivals = ranked.filter(|(Reverse((rank, _)), other)| {
            *rank > 0 && *other != index && self.columns[*other].kind != Kind::Clock
        });
        if rank == 0 || rivals.count() > 0 {
            let label = quote(&self.label(index));
            source.note(format!("times are from column {label} (--time-column changes this)"));
        }
        Ok(index)
    }

    pub fn load_column(&self, source: &Source<'_>, time: TimeColumns) -> Result<Load, InputError> {
        // A series may have no values yet in the sample.
        let mut candidates: Vec<usize> = (0..self.columns.len())
            .filter(|&i| {
                i != time.main && matches!(self.columns[i].kind, Kind::Number | Kind::Missing)
            })
            .collect();
        if let Some(wanted) = &source.options.value_column {
            if let (None, Some(prefix)) = (self.named(wanted), wanted.strip_suffix('*')) {
                let prefix = prefix.to_lowercase();
                candidates.retain(|&i| {
                    let name = self.columns[i].name.to_lowercase();
                    name.starts_with(&prefix) && !(self.has_header && name.is_empty())
                });
                if !candidates.is_empty() {
                    return Ok(Load::Summed(candidates));
                }
            }
            let column = self.lookup(source, "--value-column", wanted)?;
            if column == time.main {
                let message = format!(
                    "--value-column: {} is the column of times; name another, or pass --time-column",
                    quote(wanted)
                );
                return Err(source.error(ErrorKind::Invalid, message));
            }
            return Ok(Load::Named(column));
        }
        let name = |index: usize| Name::new(&self.columns[index].name);
        let best = candidates.iter().map(|&i| name(i).load_rank()).max().unwrap_or(0);
        if best > 0 {
            candidates.retain(|&i| name(i).load_rank() == best);
            return Ok(match candidates[..] {
                [only] => Load::Named(only),
                _ => Load::Tied(candidates),
            });
        }
        candidates.retain(|&i| {
            let Column { name: text, kind, .. } = &self.columns[i];
            let is_row_number = self.has_header && text.is_empty();
            let is_query = !matches!(query::read(text), Query::Silent);
            *kind == Kind::Number && !is_row_number && (is_query || !name(i).is_not_load())
        });
        Ok(Load::Unnamed(candidates))
    }
}

fn refuse_months(source: &Source<'_>, column: &Column) -> Result<(), InputError> {
    let months = || column.sample.iter().filter(|cell| is_month(cell));
    match months().next() {
        Some(month) if column.kind == Kind::Text && months().count() * 2 > column.sample.len() => {
            let message = format!(
                "the times are months, such as {}, which are too coarse to scale on; export a row for each minute or hour",
                quote(month)
            );
            Err(source.error(ErrorKind::Invalid, message))
        }
        _ => Ok(()),
    }
}

/// How surely a column is the time; None if it is not.
fn time_rank(column: &Column, has_clock: bool, is_alone: bool) -> Option<u8> {
    let name = Name::new(&column.name);
    let numbers: Vec<f64> = column
        .sample
        .iter()
        .filter_map(|cell| {
            let numeral = Numeral::parse(cell)?;
            numeral.value(Decimal::Point).or_else(|| numeral.value(Decimal::Comma))
        })
        .collect();
    let is_epoch = numbers.iter().all(|number| *number >= LEAST_EPOCH);
    let in_order = numbers.is_sorted() || numbers.iter().rev().is_sorted();
    match column.kind {
        Kind::DateTime => Some(5),
        Kind::Date if has_clock => Some(5),
        Kind::Number if is_epoch && name.is_time() => Some(5),
        Kind::Clock => Some(4),
        Kind::Date => Some(3),
        Kind::Number if name.is_time() => Some(2),
        Kind::Number if name.load_rank() > 0 || name.is_not_load() => None,
        Kind::Number if is_epoch => Some(1),
        // Alone, small numbers are more likely counts without times than times without counts.
        Kind::Number if in_order && !is_alone => Some(0),
        Kind::Number | Kind::Text | Kind::Missing => None,
    }
}
