//! Sizes and amounts as people write them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::wire;

/// A size, written as `64MiB`, `500kB` or a number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const fn kib(count: u64) -> Self {
        Self(count << 10)
    }
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }
    pub fn of(length: usize) -> Self {
        Self(length as u64)
    }
    pub fn as_usize(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
    /// To one decimal, for people; `Display` is exact.
    pub fn rounded(self) -> String {
        bytesize::ByteSize(self.0).display().iec().to_string()
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shift, unit) = [(30, "GiB"), (20, "MiB"), (10, "KiB")]
            .into_iter()
            .find(|(shift, _)| self.0 > 0 && self.0.trailing_zeros() >= *shift)
            .unwrap_or((0, "B"));
        write!(f, "{} {unit}", self.0 >> shift)
    }
}

impl FromStr for Bytes {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<bytesize::ByteSize>() {
            Ok(size) => Ok(Self(size.0)),
            Err(_) => Err(format!("`{text}` is not a size such as 16KiB or 64MiB")),
        }
    }
}

wire::serde_as_text!(Bytes, "a size such as 16KiB or 64MiB");

impl JsonSchema for Bytes {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "description": "Such as 16KiB, or a number of bytes.", "type": ["string", "integer"] })
    }
}

/// A number of replicas (`4`), or a share of the present count (`50%`).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Replicas(u32),
    Percent(u32),
}

impl Amount {
    /// A share is at least one replica, or a target could never leave 0 or reach it.
    pub fn of(self, count: u32) -> u32 {
        match self {
            Self::Replicas(replicas) => replicas,
            Self::Percent(percent) => {
                let share = u64::from(count) * u64::from(percent) / 100;
                share.max(1).try_into().unwrap_or(u32::MAX)
            }
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Replicas(replicas) => write!(f, "{replicas}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl FromStr for Amount {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let amount = match text.trim().strip_suffix('%') {
            Some(number) => number.trim().parse().ok().filter(|&n| n > 0).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Replicas),
        };
        amount.ok_or_else(|| format!("`{text}` is not a count such as 4, or a share such as 50%"))
    }
}

wire::serde_as_text!(Amount, "a count such as 4, or a share such as 50%");

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "description": "A count such as 4, or a share such as 50%.", "type": ["string", "integer"] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_written_exactly() {
        for size in [Bytes(0), Bytes(1025), Bytes::kib(1536), Bytes::mib(2048)] {
            assert_eq!(size.to_string().parse(), Ok(size));
        }
        assert_eq!("64Mi".parse(), Ok(Bytes::mib(64)));
    }

    #[test]
    fn a_share_is_at_least_one_replica() {
        assert_eq!("50 %".parse::<Amount>().unwrap().of(9), 4);
        assert_eq!(Amount::Percent(50).of(0), 1);
    }
}
