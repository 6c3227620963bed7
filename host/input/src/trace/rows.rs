//! The cells that matter, from every row of the table.

use super::MAX_ROWS;
use super::columns::TimeColumns;
use super::layout::{Kind, Layout, Reader};
use super::names::is_among;
use super::source::{Source, counted};
use crate::error::quote;
use crate::{ErrorKind, InputError};

/// So many unreadable rows under the table are no footer, but data that would be lost.
const MAX_FOOTER_ROWS: usize = 10;
const SUMMARIES: &str = "total subtotal grand sum summe gesamt average avg mean min max";

/// The time and load of each row as text, since a cell's meaning can depend on all the others.
#[derive(Default)]
pub(super) struct Rows {
    text: String,
    rows: Vec<Row>,
}

/// Offsets fit in 32 bits because of the limit on a file's size.
struct Row {
    start_in_file: u32,
    /// Where in `text` the time starts, the load starts, and the load ends.
    bounds: [u32; 3],
}

/// One column of [`Rows`].
#[derive(Clone, Copy)]
pub(super) struct Cells<'a> {
    rows: &'a Rows,
    index: usize,
}

impl<'a> Cells<'a> {
    /// Each cell, after the byte at which its row starts in the file.
    pub fn iter(self) -> impl Iterator<Item = (usize, &'a str)> {
        self.rows.rows.iter().map(move |row| {
            let cell = row.bounds[self.index] as usize..row.bounds[self.index + 1] as usize;
            (row.start_in_file as usize, &self.rows.text[cell])
        })
    }
}

impl Rows {
    pub fn times(&self) -> Cells<'_> {
        Cells { rows: self, index: 0 }
    }

    pub fn loads(&self) -> Cells<'_> {
        Cells { rows: self, index: 1 }
    }

    pub fn read(
        source: &mut Source<'_>,
        layout: &Layout,
        time: TimeColumns,
        load: Option<usize>,
    ) -> Result<Self, InputError> {
        let mut rows = Self::default();
        let mut skipped = Skipped::default();
        let mut reader = Reader::new(source.text, layout.body, layout.delimiter);
        while let Some(start) = reader.advance() {
            let fail = |kind, message: &str| Err(source.error_at(kind, start, message));
            let cell = |index| reader.cells().nth(index).unwrap_or_default();
            if reader.swallowed_rows() {
                return fail(ErrorKind::Invalid, "a quote on this line is not closed");
            }
            let when = cell(time.main);
            if source.text[start..].starts_with('#') && !is_time(when) {
                continue;
            }
            if !is_time(when) {
                let is_header =
                    layout.has_header && when.eq_ignore_ascii_case(&layout.columns[time.main].name);
                let is_harmless = is_header || is_remark(&reader);
                skipped.add(start, when, is_harmless);
                if let (Some((start, cell)), MAX_FOOTER_ROWS..) =
                    (&skipped.suspect, skipped.suspects)
                {
                    return Err(not_a_time(source, *start, cell));
                }
                continue;
            }
            // Lines under the table are a footer; in the middle of it they are damage.
            if let Some((start, cell)) = &skipped.suspect {
                return Err(not_a_time(source, *start, cell));
            }
            if load.is_some()
                && reader.cells().skip(layout.columns.len()).any(|cell| !cell.is_empty())
            {
                let message = "this row has more cells than the table has columns; a number or date with a comma in it needs quotes";
                return fail(ErrorKind::Invalid, message);
            }
            if rows.rows.len() == MAX_ROWS {
                return fail(ErrorKind::OverLimit, &format!("over the limit of {MAX_ROWS} rows"));
            }
            rows.push(start, when, time.clock.map(cell), load.map(cell));
        }
        if let Some(first) = skipped.first {
            if rows.rows.is_empty() {
                let (start, cell) = skipped.suspect.unwrap_or((first, String::new()));
                return Err(not_a_time(source, start, &cell));
            }
            let (count, line) = (counted(skipped.count, "row"), source.position(first).line);
            source.note(format!("skipped {count} without a time (totals, headers or remarks), the first on line {line}"));
        }
        Ok(rows)
    }

    fn push(&mut self, start: usize, time: &str, clock: Option<&str>, load: Option<&str>) {
        let time_start = self.text.len();
        self.text.push_str(time);
        if let Some(clock) = clock {
            self.text.extend([" ", clock]);
        }
        let load_start = self.text.len();
        self.text.extend(load);
        let bounds = [time_start, load_start, self.text.len()].map(|offset| offset as u32);
        self.rows.push(Row { start_in_file: start as u32, bounds });
    }
}

#[derive(Default)]
struct Skipped {
    count: usize,
    first: Option<usize>,
    suspects: usize,
    /// The first row that may only be skipped if the table has ended, and its time cell.
    suspect: Option<(usize, String)>,
}

impl Skipped {
    fn add(&mut self, start: usize, time: &str, is_harmless: bool) {
        self.count += 1;
        self.suspects += usize::from(!is_harmless);
        self.first.get_or_insert(start);
        if !is_harmless && self.suspect.is_none() {
            self.suspect = Some((start, time.to_owned()));
        }
    }
}

/// Whether a cell is meant as a time. It may yet turn out to be a wrong one.
fn is_time(cell: &str) -> bool {
    // "12 rows selected" is a footer.
    let is_sentence = || cell.split(' ').nth(1).is_some_and(|word| is_among(word, "row record"));
    match cell.as_bytes() {
        [b'0'..=b'9', ..] => !cell.contains('r') || !is_sentence(),
        _ => !matches!(Kind::of(cell), Kind::Text | Kind::Missing),
    }
}

/// A total, or a row with no figures in it, such as units or a rule.
fn is_remark(reader: &Reader<'_>) -> bool {
    let is_summary = |cell: &str| {
        let word = cell.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
        is_among(&word.to_lowercase(), SUMMARIES)
    };
    reader.cells().any(is_summary)
        || !reader.cells().any(|cell| cell.contains(|c: char| c.is_ascii_digit()))
}

pub(super) fn not_a_time(source: &Source<'_>, row: usize, cell: &str) -> InputError {
    if cell.is_empty() {
        return source.error_at(ErrorKind::Invalid, row, "this row has no time");
    }
    let message = format!(
        "expected a time such as `2024-01-31 12:00:00`, or seconds, as in the other rows; found {}",
        quote(cell)
    );
    source.error_in(ErrorKind::Invalid, row, cell, message)
}
