//! What goes into a statement, and what comes out.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use trimtab_core::{Span, Timestamp};

use crate::{Result, StoreError};

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Integer(i64),
    Text(String),
    Blob(Vec<u8>),
    /// A blob too large to copy.
    Shared(Arc<[u8]>),
    /// Read as `SELECT value FROM json_each(?1) AS value`.
    List(Vec<String>),
}

macro_rules! into_value {
    ($($from:ty => |$it:ident| $value:expr;)*) => {$(
        impl From<$from> for Value {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )*};
}

into_value! {
    i64 => |it| Self::Integer(it);
    u32 => |it| Self::Integer(it.into());
    bool => |it| Self::Integer(it.into());
    u64 => |it| Self::Integer(it.try_into().unwrap_or(i64::MAX));
    Timestamp => |it| Self::Integer(it.0);
    Span => |it| it.0.into();
    String => |it| Self::Text(it);
    &str => |it| Self::Text(it.into());
    &String => |it| Self::Text(it.clone());
    &Arc<str> => |it| Self::Text(String::from(&**it));
    Vec<u8> => |it| Self::Blob(it);
    &Arc<[u8]> => |it| Self::Shared(it.clone());
    Vec<String> => |it| Self::List(it);
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub trait FromValue: Sized {
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($kind:ident($it:ident) => $to:ty: $value:expr;)*) => {$(
        impl FromValue for $to {
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$kind($it) = value { $value } else { None }
            }
        }
    )*};
}

from_value! {
    Integer(it) => i64: Some(it);
    Integer(it) => u32: it.try_into().ok();
    Integer(it) => u64: it.try_into().ok();
    Integer(it) => Timestamp: Some(Timestamp(it));
    Text(it) => String: Some(it);
    Blob(it) => Vec<u8>: Some(it);
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::from_value(value).map(Some) }
    }
}

/// Its columns are taken in order.
pub struct Row(std::vec::IntoIter<Value>);

pub type Rows = Vec<Row>;

impl Row {
    pub fn new(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }

    pub fn take<T: FromValue>(&mut self) -> Result<T> {
        self.0.next().and_then(T::from_value).ok_or_else(|| damaged("a column has the wrong type"))
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(serde_json::from_str(&self.take::<String>()?)?)
    }
}

pub fn each<T>(rows: Rows, read: impl Fn(&mut Row) -> Result<T>) -> Result<Vec<T>> {
    rows.into_iter().map(|mut row| read(&mut row)).collect()
}

pub fn damaged(why: impl std::fmt::Display) -> StoreError {
    StoreError::BadRecord(why.to_string())
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        damaged(error)
    }
}
