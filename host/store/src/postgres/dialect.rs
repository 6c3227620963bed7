//! Where PostgreSQL's spelling and values differ from SQLite's.

use tokio_postgres::types::{ToSql, Type};

use super::connection::Answer;
use crate::sql::Value;

/// PostgreSQL's text cannot hold NUL. This code point, which Unicode sets aside for such uses,
/// stands for NUL when `0` follows it, and for itself when doubled.
const ESCAPE: char = '\u{ffff}';

pub fn translate(sql: &str) -> String {
    sql.replace('?', "$").replace(" AS BLOB)", " AS BYTEA)").replace("json_each(", "unnest(")
}

/// A statement is prepared once, so only a column's own value may be null, and only a number's.
pub fn type_of(value: &Value) -> Type {
    match value {
        Value::Null | Value::Integer(_) => Type::INT8,
        Value::Text(_) => Type::TEXT,
        Value::Blob(_) | Value::Shared(_) => Type::BYTEA,
        Value::List(_) => Type::TEXT_ARRAY,
    }
}

pub fn parameter(value: &Value) -> Box<dyn ToSql + Send + Sync + '_> {
    match value {
        Value::Null => Box::new(None::<i64>),
        Value::Integer(number) => Box::new(number),
        Value::Text(text) => Box::new(escape(text)),
        Value::Blob(bytes) => Box::new(bytes),
        Value::Shared(bytes) => Box::new(&**bytes),
        Value::List(items) => Box::new(items.iter().map(|it| escape(it)).collect::<Vec<_>>()),
    }
}

/// For a column of any type, which may be null.
pub fn cell<'a>(value: &'a Value, column: &Type) -> Box<dyn ToSql + Send + Sync + 'a> {
    match (value, column) {
        (Value::Null, &Type::TEXT) => Box::new(None::<&str>),
        (Value::Null, &Type::BYTEA) => Box::new(None::<&[u8]>),
        _ => parameter(value),
    }
}

pub fn row(row: &tokio_postgres::Row) -> Answer<Vec<Value>> {
    let value = |(index, column): (usize, &tokio_postgres::Column)| {
        Ok(match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
            Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(index)?.into(),
            _ => row.try_get::<_, Option<&str>>(index)?.map(unescape).into(),
        })
    };
    row.columns().iter().enumerate().map(value).collect()
}

fn escape(text: &str) -> std::borrow::Cow<'_, str> {
    if !text.contains('\0') && !text.contains(ESCAPE) {
        return text.into();
    }
    text.replace(ESCAPE, "\u{ffff}\u{ffff}").replace('\0', "\u{ffff}0").into()
}

fn unescape(text: &str) -> String {
    if !text.contains(ESCAPE) {
        return text.into();
    }
    let mut letters = text.chars();
    let next = || match letters.next()? {
        ESCAPE if letters.next() == Some('0') => Some('\0'),
        letter => Some(letter),
    };
    std::iter::from_fn(next).collect()
}
