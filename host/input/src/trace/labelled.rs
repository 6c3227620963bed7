//! Choosing among the labelled series that a monitoring system returns.

use std::collections::BTreeMap;

use super::series::{self, Point, Unit};
use super::source::Source;
use super::{Duplicates, Trace, Values};
use crate::error::{quote, quote_all};
use crate::{ErrorKind, InputError};

pub(super) struct Series<T> {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    /// None if the file does not say.
    pub unit: Option<Unit>,
    /// Left unread, so that only the chosen series cost memory.
    pub samples: T,
}

pub(super) fn labels<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    let filled = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    filled.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

impl<T> Series<T> {
    fn label(&self) -> String {
        let pairs: Vec<_> =
            self.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        pairs.join(",")
    }

    fn matches(&self, wanted: &str) -> bool {
        let fits = |value: &String, pattern: &str| match pattern.strip_suffix('*') {
            Some(prefix) => value.starts_with(prefix),
            None => value == pattern,
        };
        let has = |part: &str| {
            let has_pair = |(key, value): (&str, &str)| {
                self.labels.get(key.trim()).is_some_and(|v| fits(v, value.trim_matches('"')))
            };
            part.split_once('=').is_some_and(has_pair)
                || self.labels.values().any(|value| fits(value, part))
        };
        wanted == "*" || has(wanted) || wanted.trim_matches(['{', '}']).split(',').all(has)
    }
}

pub(super) fn read<T>(
    source: &mut Source<'_>,
    all: Vec<Series<T>>,
    read_points: impl Fn(&Source<'_>, T) -> Result<Vec<Point>, InputError>,
) -> Result<Trace, InputError> {
    source.refuse_token_flags()?;
    if source.options.values == Some(Values::Requests) {
        let message = "--values requests does not apply to the samples of a metric";
        return Err(source.error(ErrorKind::Invalid, message));
    }
    let chosen = choose(source, all)?;
    let name = chosen[0].name.clone();
    let unit_of = |series: &Series<T>| {
        let unit = Unit::settle(source.options.values, series.unit);
        unit.ok_or_else(|| series::unknown_unit(source, &series.name))
    };
    let unit = unit_of(&chosen[0])?;
    for other in &chosen[1..] {
        if unit == Unit::Cumulative {
            return Err(series::summed_counters(source));
        }
        if unit_of(other)? != unit {
            let labels = quote_all([chosen[0].label(), other.label()]);
            let message = format!("cannot add up {labels}, whose units differ");
            return Err(source.error(ErrorKind::Invalid, message));
        }
    }
    if chosen.len() > 1 && source.options.duplicates.is_none() {
        source.options.duplicates = Some(Duplicates::Sum);
        source.note(format!("the load is the sum of {} series", chosen.len()));
    }
    let mut points = Vec::new();
    for series in chosen {
        points.append(&mut read_points(source, series.samples)?);
        source.check_rows(points.len())?;
    }
    series::from_values(source, points, unit, &name)
}

/// At least one series, and several only if the user said to combine them.
fn choose<T>(source: &Source<'_>, mut all: Vec<Series<T>>) -> Result<Vec<Series<T>>, InputError> {
    if all.is_empty() {
        return Err(source.error(ErrorKind::Invalid, "the query matched no series"));
    }
    let wanted = source.options.value_column.as_deref();
    if let Some(wanted) = wanted {
        if !all.iter().any(|series| series.matches(wanted)) {
            if let Some(number) = wanted.parse().ok().filter(|n| (1..=all.len()).contains(n)) {
                return Ok(vec![all.swap_remove(number - 1)]);
            }
            let labels = quote_all(all.iter().map(Series::label));
            let message =
                format!("--value-column: no series matches {}; there are {labels}", quote(wanted));
            return Err(source.error(ErrorKind::Invalid, message));
        }
        all.retain(|series| series.matches(wanted));
    }
    let combines = wanted.is_some_and(|w| w.ends_with('*')) || source.options.duplicates.is_some();
    if all.len() == 1 || combines {
        return Ok(all);
    }
    let message = format!(
        "there are {} series; add them up with --value-column '*', or choose one with --value-column: {}",
        all.len(),
        quote_all(all.iter().map(Series::label))
    );
    Err(source.error(ErrorKind::Ambiguous, message))
}
