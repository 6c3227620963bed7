//! The unit of a PromQL, LogQL or Datadog query, which dashboards export as a series' name.

use jiff::{Span, SpanRelativeTo};

use super::series::Unit;
use super::{DAY_MS, HOUR_MS, MAX_SPAN_DAYS, MINUTE_MS};

pub(super) enum Query {
    Gives(Unit),
    /// It has a unit that cannot be worked out, as in `rate(x[5m]) * 60`.
    Unclear,
    /// It is no query, or calls no function that sets a unit.
    Silent,
}

pub(super) fn read(text: &str) -> Query {
    // Labels may hold any character.
    let parts = text.split('{').map(|part| part.rsplit('}').next().unwrap_or_default());
    let query = parts.collect::<String>().to_lowercase();
    let units: Vec<Option<Unit>> =
        query.match_indices('(').filter_map(|(at, _)| call(&query[..at], &query[at..])).collect();
    // Datadog's `per_minute(x.as_count())` has the unit of its outer function.
    let is_outermost = query.starts_with("per_");
    match units[..] {
        [] => Query::Silent,
        _ if query.contains(['*', '/']) => Query::Unclear,
        [Some(unit), ..] if is_outermost || units.iter().all(|other| *other == Some(unit)) => {
            Query::Gives(unit)
        }
        _ => Query::Unclear,
    }
}

/// For a function that sets the unit, that unit if it is known. `before` ends in its name.
fn call(before: &str, arguments: &str) -> Option<Option<Unit>> {
    let function = before.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next()?;
    let window = || arguments.split_once('[')?.1.split([']', ':']).next();
    let rate = |per_ms| Unit::Rate { per_ms };
    Some(match function {
        "rate" | "irate" => window().map(|_| Some(Unit::PER_SECOND))?,
        "increase" | "delta" | "count_over_time" => window_ms(window()?).map(rate),
        "as_rate" | "per_second" => Some(Unit::PER_SECOND),
        "per_minute" => Some(rate(MINUTE_MS)),
        "per_hour" => Some(rate(HOUR_MS)),
        "as_count" => Some(Unit::Count),
        _ => return None,
    })
}

fn window_ms(window: &str) -> Option<i64> {
    let span: Span = window.trim().parse().ok()?;
    let ms = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.as_millis();
    i64::try_from(ms).ok().filter(|ms| (1..=MAX_SPAN_DAYS * DAY_MS).contains(ms))
}
