//! Finding the table in a CSV file: its delimiter, its header, and what each column holds.

use std::cmp::Reverse;

use csv::StringRecord;

use super::date::Stamp;
use super::names::Name;
use super::number::{Numeral, is_missing};
use super::source::Source;
use super::{MAX_LINE_BYTES, SECOND_MS};
use crate::{ErrorKind, InputError};

/// Rows looked at to find the layout.
const SAMPLE_ROWS: usize = 200;
/// A byte that text never has, for a file of one column.
const NO_DELIMITER: u8 = 0;
/// The earlier wins a tie: `0;1,5` splits at its semicolon.
const DELIMITERS: [u8; 6] = [b'\t', b';', b'|', b',', NO_DELIMITER, b' '];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    DateTime,
    Date,
    Clock,
    Number,
    Text,
    Missing,
}

impl Kind {
    pub fn of(cell: &str) -> Self {
        match Stamp::parse(cell) {
            _ if is_missing(cell) => Self::Missing,
            _ if Numeral::is_number(cell) => Self::Number,
            Some(stamp) if !stamp.has_date() => Self::Clock,
            Some(stamp) if stamp.clock_ms.is_none() => Self::Date,
            Some(_) => Self::DateTime,
            None => Self::Text,
        }
    }

    pub fn is_stamp(self) -> bool {
        matches!(self, Self::DateTime | Self::Date | Self::Clock)
    }

    fn is_data(self) -> bool {
        self.is_stamp() || self == Self::Number
    }
}

/// Reads the rows of a file, passing over blank ones.
pub(super) struct Reader<'a> {
    csv: csv::Reader<&'a [u8]>,
    text: &'a str,
    start: usize,
    delimiter: u8,
    record: StringRecord,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, start: usize, delimiter: u8) -> Self {
        let csv = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .from_reader(&text.as_bytes()[start..]);
        Self { csv, text, start, delimiter, record: StringRecord::new() }
    }

    /// Moves to the next row, and gives the byte at which it starts.
    pub fn advance(&mut self) -> Option<usize> {
        loop {
            let from = self.start + self.csv.position().byte() as usize;
            let more = self.csv.read_record(&mut self.record);
            if !more.expect("text in memory, cut at ASCII bytes into rows of any length") {
                return None;
            }
            if self.cells().any(|cell| !cell.is_empty()) {
                let rest = &self.text.as_bytes()[from..];
                return Some(from + rest.iter().take_while(|b| **b == b'\n').count());
            }
        }
    }

    /// The current row, without padding and the marks that make a spreadsheet keep a cell as text.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let is_padding =
            |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}' | '\u{200b}');
        self.record
            .iter()
            .filter(|cell| self.delimiter != b' ' || !cell.is_empty())
            .map(move |cell| cell.strip_prefix("=\"").unwrap_or(cell).trim_matches(is_padding))
    }

    /// Whether a stray quote has drawn the following rows into a cell of this one.
    pub fn swallowed_rows(&self) -> bool {
        let is_row = |line: &str| {
            line.split(char::from(self.delimiter)).nth(1).is_some()
                && line
                    .split(char::from(self.delimiter))
                    .any(|cell| Kind::of(cell.trim()).is_data())
        };
        self.record.as_slice().contains('\n')
            && self.record.iter().any(|cell| cell.lines().skip(1).any(is_row))
    }
}

pub(super) struct Column {
    /// Empty if the file has no header.
    pub name: String,
    pub kind: Kind,
    /// Its first few cells.
    pub sample: Vec<String>,
}

pub(super) struct Layout {
    pub delimiter: u8,
    pub has_header: bool,
    pub columns: Vec<Column>,
    /// The byte at which the rows begin.
    pub body: usize,
    /// Whether the rows are JSON Lines, which are more often events than buckets.
    pub is_json: bool,
    /// The unit of times that count from 0, if their column's name gives none.
    pub offset_unit_ms: i64,
}

struct Row {
    start: usize,
    cells: Vec<String>,
    kinds: Vec<Kind>,
}

impl Row {
    fn kind(&self, column: usize) -> Kind {
        self.kinds.get(column).copied().unwrap_or(Kind::Missing)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn has_data(&self) -> bool {
        self.kinds.iter().any(|kind| kind.is_data())
    }

    fn names_time(&self) -> bool {
        self.cells.iter().any(|cell| Name::new(cell).is_time())
    }
}

pub(super) fn find(source: &Source<'_>) -> Result<Layout, InputError> {
    let (start, declared) = declared_delimiter(source.text);
    let head = head(source, start)?;
    let candidates = declared.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let (delimiter, rows) = candidates
        .iter()
        .map(|delimiter| (*delimiter, sample(head, start, *delimiter)))
        .min_by_key(|(delimiter, rows)| Reverse(fitness(*delimiter, rows)))
        .expect("there is always a candidate");
    let rows = without_preamble(rows);
    arrange(delimiter, &rows).ok_or_else(|| {
        let message = match rows.len() {
            0 => "the file is empty",
            1 if rows[0].names_time() => "there is a header, but no rows under it",
            _ => "no rows with a time were found; expected CSV with rows like `2024-01-31 12:00:00,42`",
        };
        source.error(ErrorKind::Invalid, message)
    })
}

/// Excel's `sep=;` line: where the text after it starts, and the delimiter.
fn declared_delimiter(text: &str) -> (usize, Option<u8>) {
    let line = text.split_inclusive('\n').next().unwrap_or_default();
    match line.trim_start_matches('"').as_bytes() {
        [s @ .., b'\n'] if s.len() > 4 && s[..4].eq_ignore_ascii_case(b"sep=") => {
            (line.len(), Some(s[4]).filter(|b| b.is_ascii() && !b"\"\\".contains(b)))
        }
        _ => (0, None),
    }
}

/// The text up to the end of the sample, having checked the length of every line.
fn head<'a>(source: &Source<'a>, start: usize) -> Result<&'a str, InputError> {
    const MAX_SAMPLE_BYTES: usize = 4 * MAX_LINE_BYTES;
    let (mut offset, mut end, mut rows) = (start, start, 0);
    for line in source.text[start..].split_inclusive('\n') {
        if line.len() > MAX_LINE_BYTES {
            let message = format!("this line is over the limit of {} KiB", MAX_LINE_BYTES >> 10);
            return Err(source.error_at(ErrorKind::OverLimit, offset, message));
        }
        offset += line.len();
        if rows < SAMPLE_ROWS && end - start < MAX_SAMPLE_BYTES {
            rows += usize::from(line.contains(char::is_alphanumeric));
            end = offset;
        }
    }
    Ok(&source.text[..end])
}

fn sample(head: &str, start: usize, delimiter: u8) -> Vec<Row> {
    let mut reader = Reader::new(head, start, delimiter);
    let mut rows = Vec::new();
    while let Some(start) = reader.advance() {
        let cells: Vec<String> = reader.cells().map(str::to_owned).collect();
        let kinds = cells.iter().map(|cell| Kind::of(cell)).collect();
        rows.push(Row { start, cells, kinds });
    }
    rows
}

/// How well a delimiter splits the sample, by the number of rows in which it uncovers data.
fn fitness(delimiter: u8, rows: &[Row]) -> usize {
    let has_delimiter = |cell: &String| cell.contains([',', ';', '\t', '|']);
    let data = || rows.iter().filter(|row| row.has_data());
    match (delimiter, rows) {
        // Under a header of one word, the comma in `12:00:00,250` parts nothing.
        (NO_DELIMITER, [header, rest @ ..])
            if header.names_time()
                && !has_delimiter(&header.cells[0])
                && data().count() == rest.len() =>
        {
            usize::MAX
        }
        (NO_DELIMITER, _) => 2 * data().filter(|row| !has_delimiter(&row.cells[0])).count(),
        // Titles and dates have spaces too, so spaces must do much better than the rest.
        (b' ', _) => {
            let is_torn = |row: &Row| {
                let mut cells = row.cells.iter().zip(&row.kinds);
                cells.any(|(cell, kind)| *kind != Kind::Number && has_delimiter(cell))
            };
            data().filter(|row| row.cells.len() > 1 && !is_torn(row)).count()
        }
        _ => 2 * data().filter(|row| row.cells.len() > 1).count(),
    }
}

/// Drops lines such as `Replicas,4` above a plain header, which in a short file could pass for
/// the table.
fn without_preamble(mut rows: Vec<Row>) -> Vec<Row> {
    let is_header = |row: &Row| row.filled() > 1 && !row.has_data() && row.names_time();
    let header = rows.windows(2).position(|pair| is_header(&pair[0]) && pair[1].has_data());
    // Under an earlier header, they are the table.
    if let Some(header) =
        header.filter(|&i| !rows[..i].iter().any(|row| row.cells == rows[i].cells))
    {
        let start = rows[header].start;
        rows.retain(|row| row.start >= start || !row.has_data());
    }
    rows
}

fn arrange(delimiter: u8, rows: &[Row]) -> Option<Layout> {
    let data: Vec<&Row> = rows.iter().filter(|row| row.has_data()).collect();
    let width = commonest(data.iter().map(|row| row.cells.len()))?;
    let kind_in = |rows: &[&Row], column: usize| {
        let kinds = rows.iter().map(|row| row.kind(column));
        commonest(kinds.filter(|kind| *kind != Kind::Missing)).unwrap_or(Kind::Missing)
    };
    let kinds: Vec<Kind> = (0..width).map(|column| kind_in(&data, column)).collect();

    // Rows of the table are told from titles by the column that most looks like the time.
    let key = kinds.iter().position(|kind| kind.is_stamp());
    let key = key.or_else(|| kinds.iter().position(|kind| kind.is_data()))?;
    let fits =
        |row: &Row| row.kind(key).is_data() && row.kind(key).is_stamp() == kinds[key].is_stamp();
    let first = (0..rows.len()).find(|&i| {
        let is_complete = rows[i].filled() >= width && width > 1;
        fits(&rows[i]) && (is_complete || rows.get(i + 1).is_none_or(fits))
    })?;

    let is_header = |row: &Row| {
        let is_wide =
            row.filled() > 1 || width == 1 || (row.cells.len() == width && row.cells[0].is_empty());
        let starts_as_data = |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit());
        is_wide && !row.cells.get(key).is_some_and(starts_as_data)
    };
    let header = (0..first)
        .filter(|&i| is_header(&rows[i]))
        .max_by_key(|&i| (rows[i].filled().min(width), !rows[i].has_data(), rows[i].names_time()));
    let names = header.map_or(&[][..], |i| &rows[i].cells);

    let table: Vec<&Row> = rows[first..].iter().filter(|row| fits(row)).collect();
    let columns = (0..if header.is_some() { names.len() } else { width }).map(|i| Column {
        name: names.get(i).map_or("", |name| name.trim_start_matches(['#', ' '])).to_owned(),
        kind: kind_in(&table, i),
        sample: table.iter().filter_map(|row| row.cells.get(i).cloned()).collect(),
    });
    Some(Layout {
        delimiter,
        has_header: header.is_some(),
        columns: columns.collect(),
        body: rows[header.map_or(first, |i| i + 1)].start,
        is_json: false,
        offset_unit_ms: SECOND_MS,
    })
}

/// The most frequent of a few items; the later wins a tie, since titles come first.
pub(super) fn commonest<T: PartialEq>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut counts: Vec<(T, usize)> = Vec::new();
    for item in items {
        match counts.iter_mut().find(|(known, _)| *known == item) {
            Some((_, count)) => *count += 1,
            None => counts.push((item, 1)),
        }
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(item, _)| item)
}
