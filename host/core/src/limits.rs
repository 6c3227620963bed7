//! What one call to a policy may use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::Invalid;
use crate::time::Span;
use crate::units::Bytes;

/// Declares each limit once, with its default, and the range that any ceiling must be within.
macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr, $least:expr, $most:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        pub struct Limits { $($(#[$doc])* pub $name: $type,)+ }

        /// Limits as written in a file: any may be left out.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct LimitSettings {
            $($(#[$doc])* #[serde(default, skip_serializing_if = "Option::is_none")] pub $name: Option<$type>,)+
        }

        impl Limits {
            /// Fits a small policy in each of the five languages.
            pub const DEFAULT: Self = Self { $($name: $default,)+ };
            /// The most that an operator can allow.
            pub const MAX: Self = Self { $($name: $most,)+ };
        }

        impl LimitSettings {
            /// Fills in the defaults. A limit that was written above `ceiling` is an error; a
            /// default above it is lowered.
            pub fn under(&self, ceiling: &Limits) -> Result<Limits, Invalid> {
                Ok(Limits { $($name: match self.$name {
                    None => Limits::DEFAULT.$name.min(ceiling.$name),
                    Some(limit) if limit > ceiling.$name => {
                        let message = format!("{limit} is above the ceiling of {}", ceiling.$name);
                        return Err(Invalid::new(stringify!($name), message));
                    }
                    Some(limit) if limit < $least => {
                        let message = format!("must be at least {}", $least);
                        return Err(Invalid::new(stringify!($name), message));
                    }
                    Some(limit) => limit,
                },)+ })
            }
        }
    };
}

limits! {
    /// About one unit an instruction. Default 1000000000.
    fuel: u64 = 1_000_000_000, 1_u64, 1_000_000_000_000;
    /// All of the policy's memories and tables together. Default 64MiB.
    memory: Bytes = Bytes::mib(64), Bytes::kib(64), Bytes::mib(1024);
    /// A backstop behind fuel. Default 2s.
    wall_time: Span = Span::seconds(2), Span(10), Span::minutes(1);
    /// The whole decision, state included. Default 256KiB.
    output: Bytes = Bytes::kib(256), Bytes::kib(1), Bytes::mib(16);
    /// What is carried to the next call. Default 64KiB.
    state: Bytes = Bytes::kib(64), Bytes(0), Bytes::mib(8);
    /// The log of one call; the rest is cut. Default 16KiB.
    log: Bytes = Bytes::kib(16), Bytes(0), Bytes::mib(1);
}

impl Default for Limits {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl LimitSettings {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_ceiling_lowers_defaults_but_refuses_what_was_written() {
        let ceiling = Limits { fuel: 1000, ..Limits::DEFAULT };
        assert_eq!(LimitSettings::default().under(&ceiling).unwrap().fuel, 1000);
        let greedy = LimitSettings { fuel: Some(1001), ..Default::default() };
        assert_eq!(greedy.under(&ceiling).unwrap_err().path, "fuel");
    }
}
