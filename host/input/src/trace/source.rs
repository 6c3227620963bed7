//! The file being read: its text, the user's options, and what there is to say about it.

use std::fmt::Display;

use jiff::SignedDuration;

use super::{MAX_ROWS, TraceOptions};
use crate::error::Position;
use crate::text::revealed;
use crate::{ErrorKind, InputError};

pub(super) struct Source<'a> {
    name: &'a str,
    pub text: &'a str,
    /// The user's, and then what a recognised format settles.
    pub options: TraceOptions,
    notes: Vec<String>,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, text: &'a str, options: &TraceOptions) -> Self {
        Self { name, text, options: options.clone(), notes: Vec::new() }
    }

    /// Samples that come from no file have no lines to point at, and no flags.
    pub fn is_file(&self) -> bool {
        !self.text.is_empty()
    }

    /// The byte at which `part`, a slice of the text, starts.
    pub fn offset(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }

    pub fn check_rows(&self, count: usize) -> Result<(), InputError> {
        if count <= MAX_ROWS {
            return Ok(());
        }
        let message = format!("over the limit of {MAX_ROWS} rows or samples");
        Err(self.error(ErrorKind::OverLimit, message))
    }

    /// For a format that has no tokens.
    pub fn refuse_token_flags(&self) -> Result<(), InputError> {
        if !self.options.names_tokens() {
            return Ok(());
        }
        let message = "--input-tokens and --output-tokens apply only to CSV and JSON Lines";
        Err(self.error(ErrorKind::Invalid, message))
    }

    /// Notes the lines of a log that were left out, given the byte at which the first starts.
    pub fn note_skipped(&mut self, count: usize, first: Option<usize>, why: &str) {
        if let Some(first) = first {
            let line = self.position(first).line;
            self.note(format!(
                "skipped {} {why}, the first on line {line}",
                counted(count, "line")
            ));
        }
    }

    pub fn note(&mut self, note: impl AsRef<str>) {
        self.notes.push(revealed(note.as_ref()));
    }

    pub fn into_notes(self) -> Vec<String> {
        self.notes
    }

    pub fn error(&self, kind: ErrorKind, message: impl Display) -> InputError {
        InputError::new(kind, self.name, message)
    }

    /// An error at a byte offset.
    pub fn error_at(&self, kind: ErrorKind, offset: usize, message: impl Display) -> InputError {
        let error = self.error(kind, message);
        if self.is_file() { error.at(self.text, self.position(offset)) } else { error }
    }

    /// An error at the cell that reads `cell`, in the row that starts at byte `row`.
    pub fn error_in(
        &self,
        kind: ErrorKind,
        row: usize,
        cell: &str,
        message: impl Display,
    ) -> InputError {
        let line = self.text.get(row..).and_then(|rest| rest.lines().next());
        let within = line.and_then(|line| line.rfind(cell)).unwrap_or(0);
        self.error_at(kind, row + within, message)
    }

    /// Rows keep only their byte offset, since few are ever reported.
    pub fn position(&self, offset: usize) -> Position {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line = before.rsplit('\n').next().unwrap_or_default();
        Position { line: before.matches('\n').count() + 1, column: line.chars().count() + 1 }
    }
}

/// The lines that are not blank, without padding.
pub(super) fn filled_lines(text: &str) -> impl Iterator<Item = &str> {
    let is_padding = |c: char| c.is_whitespace() || c == '\u{feff}';
    text.lines().map(move |line| line.trim_matches(is_padding)).filter(|line| !line.is_empty())
}

/// A length of time for a message, such as `1h 30m`.
pub(super) fn duration(ms: i64) -> String {
    format!("{:#}", SignedDuration::from_millis(ms))
}

/// `1 gap`, `2 gaps`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
