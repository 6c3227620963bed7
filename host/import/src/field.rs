//! A value of the input that knows where it stands, and whether anything has read it.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;

use serde_json::Value;
use trimtab_core::quantity;
use trimtab_core::spec::MAX_REPLICAS;
use trimtab_core::text::shorten;
use trimtab_input::{Document, InputError};

use crate::{Note, NoteKind, Result, object};

pub struct File {
    document: Document,
    root: Value,
    /// For a document inside a string of another: that string's path.
    inside: Option<String>,
    read: RefCell<HashSet<String>>,
    /// Each with the number of its object.
    notes: RefCell<Vec<(usize, Note)>>,
}

impl File {
    pub fn new(document: Document) -> Self {
        let root = document.value();
        Self { document, root, inside: None, read: RefCell::default(), notes: RefCell::default() }
    }

    pub fn root(&self) -> Field<'_> {
        let path = self.inside.clone().unwrap_or_default();
        Field { file: self, path, value: &self.root, object: 0, root: &self.root }
    }

    pub fn take_notes(&self) -> Vec<(usize, Note)> {
        self.notes.take()
    }
}

/// An absent value is a null one.
#[derive(Clone)]
pub struct Field<'a> {
    file: &'a File,
    pub path: String,
    pub value: &'a Value,
    /// The number of the input's object that it is in.
    pub object: usize,
    root: &'a Value,
}

impl<'a> Field<'a> {
    /// As the root of an object.
    pub fn numbered(&self, object: usize) -> Self {
        Self { object, root: self.value, ..self.clone() }
    }

    /// Of its object.
    pub fn namespace(&self) -> &'a str {
        object::namespace(self.root)
    }

    /// Of its object, such as "ScaledObject shop/mailer".
    pub fn title(&self) -> String {
        let Some(kind) = self.root["kind"].as_str() else {
            return format!("the document on line {}", self.line());
        };
        let parts = ["namespace", "name"].map(|key| self.root["metadata"][key].as_str());
        format!("{kind} {}", Vec::from_iter(parts.into_iter().flatten()).join("/"))
    }

    fn child(&self, key: &str) -> Self {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { path, value: &self.value[key], ..*self }
    }

    pub fn get(&self, key: &str) -> Self {
        let child = self.child(key);
        if child.is_set() {
            self.file.read.borrow_mut().insert(child.path.clone());
        }
        child
    }

    /// The one that is set, of a key's several spellings.
    pub fn either(&self, keys: &[&str]) -> Result<Self> {
        keys[1..].iter().try_fold(self.get(keys[0]), |found, key| found.or_same(self.get(key)))
    }

    /// Of two places for one setting, the one that is set. They may not disagree.
    pub fn or_same(self, other: Self) -> Result<Self> {
        let same = self.shown() == other.shown()
            || self.value.as_f64().is_some_and(|it| other.value.as_f64() == Some(it));
        if self.is_set() && other.is_set() && !same {
            let (first, second) = (self.described(), other.described());
            return Err(other.error(format!("two values for one setting: {first} and {second}")));
        }
        Ok(self.or(other))
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_set() || !other.is_set() { self } else { other }
    }

    pub fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    pub fn map(self) -> Result<Self> {
        if self.value.is_object() || !self.is_set() {
            Ok(self)
        } else {
            Err(self.expected("a map"))
        }
    }

    pub fn items(&self) -> Result<Vec<Self>> {
        let item =
            |(index, value)| Self { path: format!("{}[{index}]", self.path), value, ..*self };
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => Ok(items.iter().enumerate().map(item).collect()),
            _ => Err(self.expected("a list")),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.value.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
    }

    pub fn text(&self) -> Result<Option<String>> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.trim().to_owned()).filter(|it| !it.is_empty())),
            Value::Number(_) | Value::Bool(_) => Ok(Some(self.value.to_string())),
            _ => Err(self.expected("text")),
        }
    }

    pub fn required(&self) -> Result<String> {
        self.text()?.ok_or_else(|| self.absent())
    }

    /// Annotations and triggers hold their numbers in quotes.
    pub fn number(&self) -> Result<Option<f64>> {
        let parse =
            |text: String| text.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
        let expected = || self.expected("a number, 0 or above");
        self.text().map_err(|_| expected())?.map(|it| parse(it).ok_or_else(expected)).transpose()
    }

    pub fn count(&self) -> Result<Option<u32>> {
        match self.number() {
            Ok(None) => Ok(None),
            Ok(Some(it)) if it.fract() == 0.0 && it <= MAX_REPLICAS.into() => Ok(Some(it as u32)),
            _ => Err(self.expected(&format!("a whole number from 0 to {MAX_REPLICAS}"))),
        }
    }

    /// As Go reads one.
    pub fn flag(&self, default: bool) -> Result<bool> {
        match self.text()?.map(|it| it.to_lowercase()).as_deref() {
            None => Ok(default),
            Some("false" | "f" | "0") => Ok(false),
            Some("true" | "t" | "1") => Ok(true),
            Some(_) => Err(self.expected("true or false")),
        }
    }

    /// Its amount, and how to write it.
    pub fn quantity(&self) -> Result<(f64, Value)> {
        let text = self.required()?;
        let amount = quantity::parse(&text);
        let amount = amount.map_err(|_| self.expected("a quantity, such as 30, 500m or 2Gi"))?;
        Ok((amount, text.parse().map_or_else(|_| text.into(), number)))
    }

    /// Reads the YAML or JSON that this string holds. Its notes and errors point at the string.
    pub fn embedded<T>(&self, read: impl FnOnce(Field<'_>) -> Result<T>) -> Result<T> {
        let inner = Document::parse(self.key(), self.value.as_str().unwrap_or_default());
        let root = match inner {
            Ok(inner) if self.value.is_string() => inner.value(),
            Ok(_) => self.value.clone(),
            Err(error) => return Err(self.error(error.summary())),
        };
        let (document, inside) = (self.file.document.clone(), Some(self.path.clone()));
        let file =
            File { document, root, inside, read: RefCell::default(), notes: RefCell::default() };
        let result = read(Field { object: self.object, root: self.root, ..file.root() });
        self.file.notes.borrow_mut().extend(file.take_notes());
        self.skip();
        result
    }

    pub fn line(&self) -> usize {
        self.file.document.line(&self.path)
    }

    /// Its path within its object, or an annotation's name.
    pub fn key(&self) -> &str {
        let listed = self.path.strip_prefix("items[").and_then(|it| it.split_once("]."));
        let path = listed.map_or(&*self.path, |(_, rest)| rest);
        path.strip_prefix("metadata.annotations.").unwrap_or(path)
    }

    fn shown(&self) -> String {
        shorten(&self.value.as_str().map_or_else(|| self.value.to_string(), Into::into), 80)
    }

    pub fn place(&self) -> String {
        format!("`{}`, line {}", self.key(), self.line())
    }

    fn described(&self) -> String {
        format!("{} ({})", self.shown(), self.place())
    }

    pub fn error(&self, message: impl Display) -> InputError {
        self.file.document.error_at(&self.path, message)
    }

    pub fn absent(&self) -> InputError {
        self.error(format!("`{}` is missing", self.key()))
    }

    pub fn expected(&self, what: &str) -> InputError {
        let name =
            if self.path.is_empty() { "the document".into() } else { format!("`{}`", self.key()) };
        self.error(format!("{name} must be {what}, not `{}`", self.shown()))
    }

    fn say(&self, line: usize, kind: NoteKind, message: impl Into<String>) {
        let note = Note { line, kind, message: message.into() };
        self.file.notes.borrow_mut().push((self.object, note));
    }

    pub fn note(&self, message: impl Into<String>) {
        self.say(self.line(), NoteKind::Remark, message);
    }

    pub fn change(&self, message: impl Into<String>) {
        self.say(self.line(), NoteKind::Change, message);
    }

    pub fn step(&self, message: impl Into<String>) {
        self.say(self.line(), NoteKind::Step, message);
    }

    pub fn lose(&self, message: impl Into<String>) {
        self.say(self.line(), NoteKind::Loss, message);
        self.skip();
    }

    pub fn fail(&self, error: &InputError) {
        self.say(error.line().unwrap_or(self.line()), NoteKind::Error, error.message());
    }

    /// Says, if it is set, that it is not carried over.
    pub fn leave(&self, why: &str) {
        if self.is_set() {
            self.change(format!("`{}` is not carried over: {why}", self.key()));
            self.skip();
        }
    }

    /// Only for what is known to have no effect, on the original too.
    pub fn ignore(&self, why: &str) {
        if self.is_set() {
            self.note(format!("`{}` has no effect: {why}", self.key()));
            self.skip();
        }
    }

    /// Says, if it is not set, which default stands in for it.
    pub fn note_default(&self, default: &str) {
        if !self.is_set() {
            self.note(format!("`{}` is not set, so {default}", self.key()));
        }
    }

    /// Counts all that it holds as read.
    pub fn skip(&self) {
        self.keys().for_each(|key| self.get(key).skip());
        self.items().iter().flatten().for_each(Self::skip);
    }

    /// Reports every key in it, at any depth, that nothing has read.
    pub fn report_rest(&self) {
        self.report_keys(|_| true);
        self.keys().for_each(|key| self.child(key).report_rest());
        self.items().iter().flatten().for_each(Self::report_rest);
    }

    /// Reports those of its own keys that nothing has read, if they `matter`.
    pub fn report_keys(&self, matter: impl Fn(&str) -> bool) {
        for key in self.keys().filter(|key| matter(key)) {
            if !self.file.read.borrow().contains(&self.child(key).path) {
                self.get(key).leave(
                    "the import does not know it, so check whether the workload relies on it",
                );
            }
        }
    }
}

/// Without a needless `.0`.
pub fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() < 1e15 { (value as i64).into() } else { value.into() }
}
