//! Instants and lengths of time, in whole milliseconds. Arithmetic saturates, because policies
//! choose some of the operands.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::wire;

/// Milliseconds since the Unix epoch. Written as RFC 3339, or as a number when out of its range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);

    /// The time since `earlier`; zero if that is in fact later.
    pub fn since(self, earlier: Self) -> Span {
        Span(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// The start of the bucket of width `step` that holds this instant.
    pub fn floor(self, step: Span) -> Self {
        let into_bucket = self.0.rem_euclid(step.signed().max(1));
        Self(self.0.saturating_sub(into_bucket))
    }

    fn calendar(self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_millisecond(self.0).ok()
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Add<Span> for Timestamp {
    type Output = Self;
    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.signed()))
    }
}

impl Sub<Span> for Timestamp {
    type Output = Self;
    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.signed()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.calendar() {
            Some(time) => f.pad(&time.to_string()),
            None => self.0.fmt(f),
        }
    }
}

impl FromStr for Timestamp {
    type Err = String;

    /// A time with no zone is in UTC.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(millis) = text.parse() {
            return Ok(Self(millis));
        }
        let in_utc = |_| {
            let civil: jiff::civil::DateTime = text.parse()?;
            jiff::tz::Offset::UTC.to_timestamp(civil)
        };
        match text.parse::<jiff::Timestamp>().or_else(in_utc) {
            Ok(time) => Ok(Self(time.as_millisecond())),
            Err(_) => Err(format!(
                "`{text}` is not a time such as 2026-03-02T09:00:00Z, or milliseconds since 1970"
            )),
        }
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.calendar() {
            Some(time) => serializer.collect_str(&time),
            None => serializer.serialize_i64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        wire::parse_scalar(deserializer, "a time such as 2026-03-02T09:00:00Z")
    }
}

impl JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "RFC 3339, or milliseconds since 1970.",
            "type": ["string", "integer"],
        })
    }
}

/// A length of time in milliseconds, written as `90s` or `1h 30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(pub u64);

impl Span {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(u64::MAX);

    pub const fn seconds(count: u64) -> Self {
        Self(count * 1000)
    }
    pub const fn minutes(count: u64) -> Self {
        Self::seconds(count * 60)
    }
    pub const fn hours(count: u64) -> Self {
        Self::minutes(count * 60)
    }
    pub const fn days(count: u64) -> Self {
        Self::hours(count * 24)
    }

    pub fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }

    /// Rounded up to seconds, for messages.
    pub fn whole_seconds(self) -> Self {
        Self(self.0.div_ceil(1000).saturating_mul(1000))
    }

    fn signed(self) -> i64 {
        self.0.try_into().unwrap_or(i64::MAX)
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_millis(span.0)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(duration.as_millis().try_into().unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Days are the largest unit: months and years have no fixed length.
        let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")];
        let mut rest = self.0;
        let mut parts = Vec::new();
        for (length, unit) in units {
            if rest >= length {
                parts.push(format!("{}{unit}", rest / length));
                rest %= length;
            }
        }
        f.pad(&if parts.is_empty() { "0s".to_owned() } else { parts.join(" ") })
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.parse::<f64>().is_ok_and(|number| number > 0.0) {
            return Err(format!("`{text}` needs a unit, as in `{text}s` or `{text}m`"));
        }
        // Lower case, because `5M` would otherwise be five months.
        match humantime::parse_duration(&text.to_lowercase()) {
            Ok(duration) => Ok(duration.into()),
            Err(_) => Err(format!("`{text}` is not a duration such as 30s, 15m or 1h 30m")),
        }
    }
}

wire::serde_as_text!(Span, "a duration such as 30s, 15m or 1h 30m");

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Such as 500ms, 30s, 15m, 1h 30m or 7d.",
            "type": "string",
            // Only that it has a unit, or is 0.
            "pattern": "^ *0 *$|[0-9].*[a-zA-Z] *$",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_as_people_write_them() {
        for (text, millis) in [("0", 0), ("1.5s", 1500), ("5M", 300_000), ("1h 30m", 5_400_000)] {
            assert_eq!(text.parse(), Ok(Span(millis)), "{text}");
        }
        assert!("30".parse::<Span>().unwrap_err().contains("`30s`"));
        assert!("-5s".parse::<Span>().is_err());
        assert_eq!(Span(90_061_001).to_string(), "1d 1h 1m 1s 1ms");
    }

    #[test]
    fn every_timestamp_survives_json() {
        for time in [Timestamp::MIN, Timestamp(-1), Timestamp(1_772_442_000_123), Timestamp::MAX] {
            let json = serde_json::to_string(&time).unwrap();
            assert_eq!(serde_json::from_str::<Timestamp>(&json).unwrap(), time);
        }
        assert_eq!("1970-01-01 00:01".parse(), Ok(Timestamp(60_000)));
        assert_eq!("1970-01-01T01:00:00+01:00".parse(), Ok(Timestamp(0)));
    }

    #[test]
    fn floor_rounds_toward_the_past() {
        assert_eq!(Timestamp(-1).floor(Span::seconds(1)), Timestamp(-1000));
        assert_eq!(Timestamp(1999).floor(Span::seconds(1)), Timestamp(1000));
    }
}
