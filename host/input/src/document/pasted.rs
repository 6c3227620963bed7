//! Damage from word processors and web pages, which YAML would take for ordinary text.

use super::fault::Fault;
use crate::error::Position;
use crate::text::is_false_space;

const CURLY_QUOTE: &str =
    "a curly quote does not quote anything here; use a straight one (\" or ')";
const FALSE_SPACE: &str =
    "a non-breaking or invisible space stands here; replace it with an ordinary space";
const LONG_DASH: &str = "a long dash or bullet stands here; use a hyphen (-)";
const SLASH_COMMENT: &str = "`//` starts no comment here; use `#`, or remove the line";
const FENCE: &str = "this line is a Markdown code fence; remove it";
const TAB: &str = "this line is indented with a tab; YAML allows only spaces";

/// Refuses an unquoted scalar that was surely meant as something else.
pub(super) fn check_plain(text: &str, start: Position) -> Result<(), Fault> {
    if text.is_ascii() {
        return Ok(());
    }
    let cause = match text {
        _ if text.starts_with(is_curly_quote) => CURLY_QUOTE,
        _ if text.starts_with(is_long_dash) => LONG_DASH,
        _ if has_false_space_as_syntax(text) => FALSE_SPACE,
        _ => return Ok(()),
    };
    Err(Fault::invalid(cause).or_at(start))
}

/// A better explanation of a syntax error, if its line has one.
pub(super) fn explain(source: &str, line: usize) -> Option<Fault> {
    let text = source.lines().nth(line.checked_sub(1)?)?;
    let find = |wanted: fn(char) -> bool| text.chars().position(wanted);
    let is_json = source.trim_start().starts_with(['{', '[']);
    let (index, cause) = [
        (tab_in_indent(text).filter(|_| !is_json), TAB),
        (find(is_false_space), FALSE_SPACE),
        (find(is_curly_quote), CURLY_QUOTE),
    ]
    .into_iter()
    .find_map(|(index, cause)| Some((index?, cause)))?;
    Some(Fault::invalid(cause).or_at(Position { line, column: index + 1 }))
}

/// A line of another language that caused a syntax error. The parser may notice two lines later.
pub(super) fn foreign_line(source: &str, line: usize) -> Option<Fault> {
    let mut suspects = (1..=line).zip(source.lines()).skip(line.saturating_sub(3));
    suspects.find_map(|(line, text)| {
        let marks = [("//", SLASH_COMMENT), ("```", FENCE)];
        let (_, cause) = marks.iter().find(|(mark, _)| text.trim_start().starts_with(mark))?;
        Some(Fault::invalid(*cause).or_at(Position { line, column: 1 }))
    })
}

/// The first line after `line` that is indented with a tab.
pub(super) fn next_tab(source: &str, line: usize) -> Fault {
    let tab = source.lines().enumerate().skip(line).find_map(|(index, text)| {
        Some(Position { line: index + 1, column: tab_in_indent(text)? + 1 })
    });
    Fault::invalid(TAB).or_at(tab.unwrap_or(Position { line, column: 1 }))
}

fn tab_in_indent(line: &str) -> Option<usize> {
    line.chars().take_while(|c| c.is_whitespace()).position(|c| c == '\t')
}

/// Between two words a non-breaking space is only text. Elsewhere it was meant to part something.
fn has_false_space_as_syntax(text: &str) -> bool {
    text.match_indices(is_false_space).any(|(at, space)| {
        let (before, after) = (&text[..at], &text[at + space.len()..]);
        matches!(before, "" | "-")
            || before.ends_with([':', ' '])
            || after.is_empty()
            || after.starts_with('#')
    })
}

fn is_curly_quote(c: char) -> bool {
    matches!(c, '\u{2018}'..='\u{201f}')
}

fn is_long_dash(c: char) -> bool {
    matches!(c, '\u{2010}'..='\u{2015}' | '\u{2022}' | '\u{2212}')
}
