//! Load over time, read from the files that people export.
//!
//! A CSV file goes through `layout` (where the table is), `tools` (whose export it is), `columns`
//! (which ones matter), `rows` (their cells), then `times` and `number` (what the cells mean).
//! `json_lines` stands in for `layout` and `rows`. The answers of `prometheus`, `cloudwatch` and
//! `datadog` are labelled series, which `labelled` chooses from. These and `access_log` all end in
//! `series`, which turns rows into a [`Trace`].

mod access_log;
mod cloudwatch;
mod columns;
mod datadog;
mod date;
mod json;
mod json_lines;
mod labelled;
mod layout;
mod load;
mod names;
mod number;
mod options;
mod prometheus;
mod query;
mod rows;
mod series;
mod source;
mod table;
mod times;
mod token_columns;
mod tokens;
mod tools;

use std::path::Path;

use crate::text::{check_size, decode_lossy, normalized, read_bytes};
use crate::{ErrorKind, InputError};
pub use load::Trace;
pub use options::{DateOrder, Decimal, Duplicates, TraceOptions, Values};
use source::Source;
pub use tokens::Tokens;

/// The largest file.
pub const MAX_BYTES: u64 = 256 << 20;
/// The most rows, or samples of a series.
pub const MAX_ROWS: usize = 10_000_000;
/// The longest line of a CSV file.
pub const MAX_LINE_BYTES: usize = 64 << 10;
/// The longest line of JSON Lines, which may hold a whole prompt.
pub const MAX_JSON_LINE_BYTES: usize = 16 << 20;
/// The longest time from the first row to the last: five years.
pub const MAX_SPAN_DAYS: i64 = 1827;
/// The largest value in a row.
pub const MAX_VALUE: f64 = 1e18;

const SECOND_MS: i64 = 1000;
const MINUTE_MS: i64 = 60 * SECOND_MS;
const HOUR_MS: i64 = 60 * MINUTE_MS;
const DAY_MS: i64 = 24 * HOUR_MS;

impl Trace {
    /// Reads CSV, JSON Lines, an access log, or an answer of Prometheus, CloudWatch or Datadog.
    pub fn read(path: impl AsRef<Path>, options: &TraceOptions) -> Result<Self, InputError> {
        let path = path.as_ref();
        let name = path.display().to_string();
        // An invalid byte does no harm in a title or header, and makes a time or number unreadable.
        let (text, is_malformed) = decode_lossy(&name, &read_bytes(path, MAX_BYTES)?)?;
        Self::parse(&name, &text, options).map_err(|error| match is_malformed {
            true => error.with_hint("the file also has invalid text: save it as UTF-8"),
            false => error,
        })
    }

    /// As [`read`](Self::read), from text; `name` is for errors.
    pub fn parse(name: &str, text: &str, options: &TraceOptions) -> Result<Self, InputError> {
        check_size(name, text.len() as u64, MAX_BYTES)?;
        let normalized = normalized(text);
        let mut source = Source::new(name, normalized.as_deref().unwrap_or(text), options);
        let trace = if json_lines::matches(source.text) {
            json_lines::read(&mut source)?
        } else if json::matches(source.text) {
            json::read(&mut source)?
        } else if access_log::matches(source.text) {
            access_log::read(&mut source)?
        } else {
            let layout = layout::find(&source)?;
            table::read(&mut source, &layout, rows::Rows::read)?
        };
        Ok(trace.with_notes(source.into_notes()))
    }

    /// A trace from samples of (Unix seconds, requests a second), in any order, such as the pages
    /// of a range query. Of samples with one time the last counts, so pages may overlap. A value
    /// that is not finite is a gap. `name` is for errors.
    pub fn from_samples(
        name: &str,
        samples: impl IntoIterator<Item = (f64, f64)>,
    ) -> Result<Self, InputError> {
        let options = TraceOptions { duplicates: Some(Duplicates::Last), ..Default::default() };
        let mut source = Source::new(name, "", &options);
        let mut points = Vec::new();
        for (row, (seconds, rate)) in samples.into_iter().enumerate() {
            source.check_rows(row + 1)?;
            if !seconds.is_finite() {
                let message = format!("sample {} has the time {seconds}", row + 1);
                return Err(source.error(ErrorKind::Invalid, message));
            }
            let value = rate.is_finite().then_some(rate);
            points.push(series::Point { time_ms: times::to_ms(seconds, 1000.0), value, row });
        }
        let trace = series::from_values(&mut source, points, series::Unit::PER_SECOND, "")?;
        Ok(trace.with_notes(source.into_notes()))
    }
}
