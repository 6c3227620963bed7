//! JSON Lines as a table: a row for each line, and a column for each field, such as `usage.prompt_tokens`.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::layout::{Column, Kind, Layout, commonest};
use super::rows::{Rows, Selection};
use super::source::{Source, filled_lines};
use super::{Decimal, MAX_JSON_LINE_BYTES, SECOND_MS, Trace, table};
use crate::{ErrorKind, InputError};

/// Lines looked at to find the fields.
const SAMPLE_LINES: usize = 1000;
const MAX_FIELDS: usize = 1000;
/// Mooncake's traces of LLM requests, which count their time in milliseconds.
const MOONCAKE: [&str; 3] = ["timestamp", "input_length", "output_length"];

/// Whether an object on one line is followed by the start of another. A few remarks may come first.
pub(super) fn matches(text: &str) -> bool {
    let mut lines = filled_lines(text).take(10).skip_while(|line| !line.starts_with(['{', '[']));
    let is_object = |line: &str| {
        line.starts_with('{') && serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok()
    };
    matches!((lines.next(), lines.next()), (Some(a), Some(b)) if b.starts_with('{') && is_object(a))
}

pub(super) fn read(source: &mut Source<'_>) -> Result<Trace, InputError> {
    if let Some(line) = source.text.lines().find(|line| line.len() > MAX_JSON_LINE_BYTES) {
        let message = format!("this line is over the limit of {} MiB", MAX_JSON_LINE_BYTES >> 20);
        return Err(source.error_at(ErrorKind::OverLimit, source.offset(line), message));
    }
    source.options.decimal.get_or_insert(Decimal::Point);
    let mut layout = Layout {
        delimiter: b',',
        has_header: true,
        columns: columns(source)?,
        body: 0,
        is_json: true,
        offset_unit_ms: SECOND_MS,
    };
    if MOONCAKE.iter().all(|name| layout.named(name).is_some()) {
        layout.offset_unit_ms = 1;
    }
    table::read(source, &layout, rows)
}

/// The fields that have a value in the sample, in the order in which they first appear.
fn columns(source: &Source<'_>) -> Result<Vec<Column>, InputError> {
    let mut columns: Vec<Column> = Vec::new();
    let mut places = BTreeMap::new();
    for line in filled_lines(source.text).take(SAMPLE_LINES) {
        for (name, cell) in cells(line).unwrap_or_default() {
            if Kind::of(&cell) == Kind::Missing {
                continue;
            }
            let place = *places.entry(name.clone()).or_insert(columns.len());
            if place == MAX_FIELDS {
                let message = format!("over the limit of {MAX_FIELDS} different fields");
                return Err(source.error_at(ErrorKind::OverLimit, source.offset(line), message));
            }
            if place == columns.len() {
                columns.push(Column { name, kind: Kind::Missing, sample: Vec::new() });
            }
            columns[place].sample.push(cell);
        }
    }
    for column in &mut columns {
        let kinds = column.sample.iter().map(|cell| Kind::of(cell));
        column.kind = commonest(kinds).unwrap_or(Kind::Missing);
    }
    Ok(columns)
}

fn rows(
    source: &mut Source<'_>,
    layout: &Layout,
    selection: &Selection,
) -> Result<Rows, InputError> {
    let mut rows = Rows::new(selection);
    let (mut skipped, mut first_skipped) = (0, None);
    for line in filled_lines(source.text) {
        let start = source.offset(line);
        let cells: HashMap<_, _> = cells(line).into_iter().flatten().collect();
        let cell =
            |column: usize| cells.get(&layout.columns[column].name).map_or("", String::as_str);
        let is_other = selection.filter.iter().any(|(column, wanted)| cell(*column) != wanted);
        if is_other && !cells.is_empty() {
            continue;
        }
        if cell(selection.time.main).is_empty() {
            skipped += 1;
            first_skipped.get_or_insert(start);
        } else {
            rows.push(source, start, selection.time, cell)?;
        }
    }
    source.note_skipped(skipped, first_skipped, "cut short or without a time");
    Ok(rows)
}

/// The name and text of each number and string in a line, outside lists. None if it is no object.
fn cells(line: &str) -> Option<Vec<(String, String)>> {
    let mut cells = Vec::new();
    flatten("", serde_json::from_str(line).ok()?, &mut cells);
    Some(cells)
}

/// serde_json limits the depth.
fn flatten(prefix: &str, object: Map<String, Value>, cells: &mut Vec<(String, String)>) {
    /// Longer names are data, and would be copied for every field below them.
    const MAX_NAME_BYTES: usize = 256;
    for (key, value) in object {
        let name = format!("{prefix}{key}");
        match value {
            _ if name.len() > MAX_NAME_BYTES => {}
            Value::Object(inner) => flatten(&(name + "."), inner, cells),
            Value::String(text) => cells.push((name, text)),
            Value::Number(number) => cells.push((name, number.to_string())),
            Value::Null | Value::Bool(_) | Value::Array(_) => {}
        }
    }
}
