//! A web server's access log: the Common Log Format, and those that add fields around it.

use super::date::Stamp;
use super::series::{self, Point};
use super::source::{Source, filled_lines};
use super::{DateOrder, Trace, Values};
use crate::{ErrorKind, InputError};

/// Lines looked at to recognise a log. A container's log starts with other messages.
const SAMPLE_LINES: usize = 200;

pub(super) fn matches(text: &str) -> bool {
    let sample = || filled_lines(text).take(SAMPLE_LINES);
    let requests = sample().filter_map(split_at_request).count();
    requests > 0 && requests * 4 >= sample().count()
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Trace, InputError> {
    let weight = source.options.value_column.clone();
    let is_bytes = |name: &String| name.eq_ignore_ascii_case("bytes");
    if !weight.as_ref().is_none_or(is_bytes) {
        let message = "--value-column: an access log can only be weighted by `bytes`";
        return Err(source.error(ErrorKind::Invalid, message));
    }
    source.refuse_token_flags()?;
    if matches!(source.options.values, Some(Values::Rates | Values::Cumulative)) {
        let message = "--values: each line of an access log is one request";
        return Err(source.error(ErrorKind::Invalid, message));
    }
    let mut points = Vec::new();
    let (mut skipped, mut first_skipped) = (0, None);
    let mut lacks_zone = false;
    for line in filled_lines(source.text) {
        let row = source.offset(line);
        let request = split_at_request(line).and_then(|(stamp, rest)| {
            lacks_zone |= !stamp.has_zone();
            let order = source.options.date_order.unwrap_or(DateOrder::Dmy);
            Some(Point { time_ms: stamp.instant_ms(order)?, value: Some(bytes_sent(rest)?), row })
        });
        match request {
            Some(point) => points.push(point),
            None => {
                skipped += 1;
                first_skipped.get_or_insert(row);
            }
        }
        source.check_rows(points.len())?;
    }
    source.note("read as a web server's access log");
    if lacks_zone {
        source.note("times without a zone are read as UTC");
    }
    source.note_skipped(skipped, first_skipped, "cut short or not of a request");
    series::from_requests(source, points, weight.as_deref())
}

/// The time of `host - user [time] "request" status bytes`, and what follows the first quote.
fn split_at_request(line: &str) -> Option<(Stamp<'_>, &str)> {
    let (before, rest) = line.split_once('"')?;
    let (_, time) = before.strip_suffix("] ")?.rsplit_once('[')?;
    let stamp = Stamp::parse(time).filter(|stamp| stamp.has_date() && !stamp.needs_order())?;
    Some((stamp, rest))
}

/// The size of the response, given a line from its request on. None if the line is cut short.
fn bytes_sent(rest: &str) -> Option<f64> {
    // Apache puts a backslash before a quote or backslash within a field.
    let mut is_escaped = false;
    let mut quotes = rest.bytes().enumerate().filter_map(|(at, byte)| {
        let is_quote = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_quote.then_some(at)
    });
    let mut fields = rest[quotes.next()? + 1..].split_whitespace();
    fields.next()?.parse::<u16>().ok()?;
    // An empty response is `-`.
    let bytes = fields.next()?.parse::<u64>().unwrap_or(0);
    quotes.count().is_multiple_of(2).then_some(bytes as f64)
}
