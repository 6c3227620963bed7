//! What a user can say about a trace that the file leaves open.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

/// Each field is the command-line flag of the same name. What is unset is found from the file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TraceOptions {
    /// The column of times: its name, or its number from 1.
    pub time_column: Option<String>,
    /// The column of load: its name, or its number from 1. Of several series, a label's value,
    /// `label=value` pairs, or its number from 1. A final `*` adds up all that start alike.
    pub value_column: Option<String>,
    /// The column of input tokens a request: its name, or its number from 1.
    pub input_tokens: Option<String>,
    /// The column of output tokens a request: its name, or its number from 1.
    pub output_tokens: Option<String>,
    pub date_order: Option<DateOrder>,
    pub decimal: Option<Decimal>,
    pub values: Option<Values>,
    pub duplicates: Option<Duplicates>,
}

impl TraceOptions {
    pub(super) fn names_tokens(&self) -> bool {
        self.input_tokens.is_some() || self.output_tokens.is_some()
    }
}

/// How to read `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// The decimal mark. The other of the two separates thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decimal {
    Point,
    Comma,
}

/// What a row stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Values {
    /// The number of requests in the bucket that starts at its time.
    Counts,
    /// Requests a second, from its time on.
    Rates,
    /// One request, weighted by the column of load if that is named.
    Requests,
    /// The number of requests so far, as a Prometheus counter gives it.
    Cumulative,
}

/// What to make of rows that have the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Duplicates {
    Sum,
    Mean,
    Last,
}

/// Flags take the same words as files, and clap finds `FromStr` by itself.
macro_rules! from_str_as_in_files {
    ($($choice:ty),*) => {$(
        impl FromStr for $choice {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                Self::deserialize(StrDeserializer::new(&text.to_lowercase()))
            }
        }
    )*};
}

from_str_as_in_files!(DateOrder, Decimal, Values, Duplicates);
