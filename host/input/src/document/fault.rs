//! Errors inside a document, and serde's complaints put into plain words.

use std::fmt::Display;

use serde::de::{self, Expected, Unexpected};

use crate::error::{Position, quote, quote_all};
use crate::{ErrorKind, InputError, nearest};

/// An [`InputError`] that does not know its file yet, and perhaps not its position.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Fault {
    kind: ErrorKind,
    message: String,
    position: Option<Position>,
}

impl Fault {
    pub fn invalid(message: impl Display) -> Self {
        Self { kind: ErrorKind::Invalid, message: message.to_string(), position: None }
    }

    pub fn over_limit(message: impl Display) -> Self {
        Self { kind: ErrorKind::OverLimit, ..Self::invalid(message) }
    }

    /// Gives the fault a position, unless a value further in has already.
    pub fn or_at(mut self, position: Position) -> Self {
        self.position.get_or_insert(position);
        self
    }

    pub fn into_error(self, name: &str, source: &str) -> InputError {
        let error = InputError::new(self.kind, name, self.message);
        match self.position {
            Some(position) => error.at(source, position),
            None => error,
        }
    }

    fn unknown(what: &str, word: &str, valid: &[&str]) -> Self {
        let advice = match nearest(word, valid) {
            Some(near) => format!("did you mean `{near}`?"),
            None if valid.is_empty() => "none is expected here".to_owned(),
            None => format!("expected one of {}", quote_all(valid)),
        };
        Self::invalid(format!("unknown {what} {}; {advice}", quote(word)))
    }
}

impl de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::invalid(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(value) => format!("`{value}`"),
            Unexpected::Unsigned(value) => format!("`{value}`"),
            Unexpected::Signed(value) => format!("`{value}`"),
            Unexpected::Float(value) => format!("`{value}`"),
            Unexpected::Str(text) => quote(text),
            Unexpected::Unit | Unexpected::Option => "no value".to_owned(),
            Unexpected::Seq => "a list".to_owned(),
            Unexpected::Map => "a map".to_owned(),
            other => other.to_string(),
        };
        Self::invalid(format!("expected {}, found {found}", plain_words(expected)))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn invalid_length(length: usize, expected: &dyn Expected) -> Self {
        Self::invalid(format!("expected {}, found {length} items", plain_words(expected)))
    }

    fn unknown_variant(variant: &str, valid: &'static [&'static str]) -> Self {
        Self::unknown("choice", variant, valid)
    }

    fn unknown_field(field: &str, valid: &'static [&'static str]) -> Self {
        Self::unknown("key", field, valid)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::invalid(format!("missing key `{field}`"))
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::invalid(format!("`{field}` is set twice, under two of its names"))
    }
}

/// Serde's own visitors describe themselves by their Rust types. Others already use words.
pub(super) fn plain_words(expected: &dyn Expected) -> String {
    let described = expected.to_string();
    let words = match described.as_str() {
        "u8" | "u16" | "u32" | "u64" | "u128" | "usize" => "a whole number, 0 or more",
        "i8" | "i16" | "i32" | "i64" | "i128" | "isize" => "a whole number",
        "f32" | "f64" => "a number",
        "a boolean" => "true or false",
        "a string" | "path string" => "text",
        "a sequence" => "a list",
        "unit" => "no value",
        other if other.starts_with("a nonzero u") => "a whole number, 1 or more",
        other if other.starts_with("a nonzero i") => "a whole number other than 0",
        other if other.starts_with("struct ") || other.contains("tagged enum ") => "a map",
        other if other.starts_with("tuple ") || other.starts_with("a tuple") => "a list",
        other => other,
    };
    words.to_owned()
}
