//! The tree of a document, and paths into it.

use std::sync::Arc;

use serde_json::Value;

use super::scalar::{self, Untyped};
use crate::error::{Position, quote};

pub(super) const START: Position = Position { line: 1, column: 1 };

/// An alias shares its anchor's content, so cloning is cheap.
#[derive(Clone)]
pub(super) struct Node {
    pub position: Position,
    pub content: Content,
}

#[derive(Clone)]
pub(super) enum Content {
    /// Written without quotes: may be a number, a boolean, null or text.
    Plain(Arc<str>),
    /// Quoted, or a block of text.
    Quoted(Arc<str>),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone)]
pub(super) struct Entry {
    pub key: Arc<str>,
    pub position: Position,
    pub value: Node,
}

impl Entry {
    pub fn key_node(&self) -> Node {
        Node { position: self.position, content: Content::Quoted(self.key.clone()) }
    }

    /// Where to report a fault in the value. A nested block starts on a later line, where the
    /// reader would not see whose block it is.
    pub fn value_position(&self) -> Position {
        match self.value.text() {
            Some(text) if !text.is_empty() => self.value.position,
            _ => self.position,
        }
    }
}

impl Node {
    pub fn empty(position: Position) -> Self {
        Self { position, content: Content::Plain("".into()) }
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Plain(text) | Content::Quoted(text) => Some(text),
            Content::List(_) | Content::Map(_) => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.content, Content::Plain(text) if scalar::is_null(text))
    }

    /// What this is, to follow "found" in a message.
    pub fn describe(&self) -> String {
        match &self.content {
            Content::Plain(text) if text.is_empty() => "no value".to_owned(),
            Content::Quoted(text) if text.is_empty() => "empty text".to_owned(),
            Content::Plain(text) | Content::Quoted(text) => quote(text),
            Content::List(_) => "a list".to_owned(),
            Content::Map(_) => "a map".to_owned(),
        }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Plain(text) => match scalar::untyped(text) {
                Untyped::Null => Value::Null,
                Untyped::Bool(value) => value.into(),
                Untyped::Unsigned(value) => value.into(),
                Untyped::Signed(value) => value.into(),
                Untyped::Float(value) if value.is_finite() => value.into(),
                Untyped::Float(_) | Untyped::Text => (**text).into(),
            },
            Content::Quoted(text) => (**text).into(),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(entries) => {
                entries.iter().map(|entry| (&*entry.key, entry.value.to_json())).collect()
            }
        }
    }

    /// The position of the key or item at `path`, or of its nearest ancestor.
    pub fn locate(&self, path: &str) -> Position {
        self.follow(path, self.position).1
    }

    /// How much of `path` is left where it leaves the tree, and the position there.
    fn follow(&self, path: &str, here: Position) -> (usize, Position) {
        let found = match &self.content {
            _ if path.is_empty() => None,
            Content::List(items) => strip_index(path).and_then(|(index, rest)| {
                let item = items.get(index)?;
                Some(item.follow(rest, item.position))
            }),
            // A dot may part two keys or belong to one, so try each key that fits.
            Content::Map(entries) => entries
                .iter()
                .filter_map(|e| Some(e.value.follow(strip_key(path, &e.key)?, e.position)))
                .min_by_key(|(left, _)| *left),
            Content::Plain(_) | Content::Quoted(_) => None,
        };
        found.unwrap_or((path.len(), here))
    }
}

fn strip_index(path: &str) -> Option<(usize, &str)> {
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    Some((index.parse().ok()?, rest))
}

fn strip_key<'a>(path: &'a str, key: &str) -> Option<&'a str> {
    [(".", ""), ("", ""), ("[\"", "\"]"), ("[", "]")]
        .iter()
        .filter_map(|(open, close)| path.strip_prefix(open)?.strip_prefix(key)?.strip_prefix(close))
        .find(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
