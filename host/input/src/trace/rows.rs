//! The cells that matter, from every row of the table.

use super::columns::TimeColumns;
use super::layout::{Kind, Layout, Reader};
use super::names::is_among;
use super::source::{Source, counted};
use crate::error::quote;
use crate::{ErrorKind, InputError};

/// So many unreadable rows under the table are no footer, but data that would be lost.
const MAX_FOOTER_ROWS: usize = 10;
const SUMMARIES: &str = "total subtotal grand sum summe gesamt average avg mean min max";

/// What to take from a table.
pub(super) struct Selection {
    pub time: TimeColumns,
    /// The columns to keep beside the time.
    pub columns: Vec<usize>,
    /// Only rows with this text in these columns count.
    pub filter: Vec<(usize, String)>,
}

/// The selected cells of each row as text, since a cell's meaning can depend on all the others.
/// Offsets fit in 32 bits because of the limit on a file's size.
pub(super) struct Rows {
    text: String,
    /// The columns of the file that follow the time in each row.
    columns: Vec<usize>,
    starts_in_file: Vec<u32>,
    /// Where in `text` each cell starts, and the last one ends.
    bounds: Vec<u32>,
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
        let Rows { text, columns, starts_in_file, bounds } = self.rows;
        starts_in_file.iter().enumerate().map(move |(row, start)| {
            let cell = row * (columns.len() + 1) + self.index;
            (*start as usize, &text[bounds[cell] as usize..bounds[cell + 1] as usize])
        })
    }
}

impl Rows {
    pub fn new(selection: &Selection) -> Self {
        let columns = selection.columns.clone();
        Self { text: String::new(), columns, starts_in_file: Vec::new(), bounds: vec![0] }
    }

    pub fn is_empty(&self) -> bool {
        self.starts_in_file.is_empty()
    }

    pub fn times(&self) -> Cells<'_> {
        Cells { rows: self, index: 0 }
    }

    /// A column by its place in the file.
    pub fn column(&self, column: usize) -> Cells<'_> {
        let index = self.columns.iter().position(|selected| *selected == column);
        Cells { rows: self, index: 1 + index.expect("only selected columns are read") }
    }

    /// Reads the rows of a CSV file.
    pub fn read(
        source: &mut Source<'_>,
        layout: &Layout,
        selection: &Selection,
    ) -> Result<Self, InputError> {
        let time = selection.time;
        let mut rows = Self::new(selection);
        let mut skipped = Skipped::default();
        let mut reader = Reader::new(source.text, layout.body, layout.delimiter);
        while let Some(start) = reader.advance() {
            let fail = |kind, message: &str| Err(source.error_at(kind, start, message));
            let cell = |index| reader.cells().nth(index).unwrap_or_default();
            if reader.swallowed_rows() {
                return fail(ErrorKind::Invalid, "a quote on this line is not closed");
            }
            if selection.filter.iter().any(|(column, wanted)| cell(*column) != wanted) {
                continue;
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
            if !selection.columns.is_empty()
                && reader.cells().skip(layout.columns.len()).any(|cell| !cell.is_empty())
            {
                let message = "this row has more cells than the table has columns; a number or date with a comma in it needs quotes";
                return fail(ErrorKind::Invalid, message);
            }
            rows.push(source, start, time, cell)?;
        }
        if let Some(first) = skipped.first {
            if rows.is_empty() {
                let (start, cell) = skipped.suspect.unwrap_or((first, String::new()));
                return Err(not_a_time(source, start, &cell));
            }
            let (count, line) = (counted(skipped.count, "row"), source.position(first).line);
            source.note(format!("skipped {count} without a time (totals, headers or remarks), the first on line {line}"));
        }
        Ok(rows)
    }

    /// Adds the row that starts at byte `start`. `cell` gives the text of a column.
    pub fn push<S: AsRef<str>>(
        &mut self,
        source: &Source<'_>,
        start: usize,
        time: TimeColumns,
        cell: impl Fn(usize) -> S,
    ) -> Result<(), InputError> {
        source.check_rows(self.starts_in_file.len() + 1)?;
        self.starts_in_file.push(start as u32);
        self.text.push_str(cell(time.main).as_ref());
        if let Some(clock) = time.clock {
            self.text.extend([" ", cell(clock).as_ref()]);
        }
        self.bounds.push(self.text.len() as u32);
        for column in &self.columns {
            self.text.push_str(cell(*column).as_ref());
            self.bounds.push(self.text.len() as u32);
        }
        Ok(())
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
