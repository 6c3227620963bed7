//! The keys that a pool has on every cloud.

use trimtab_core::Span;
use trimtab_core::pool::Rules;
use trimtab_core::spec::{Invalid, require, require_price, require_span};

use super::Shape;

/// With a hyphen and 12 digits after it, a prefix makes a host name of 63 characters at most.
const MAX_PREFIX: usize = 50;
const MAX_ENTRIES: usize = 64;

/// Declares a cloud's pool: its own keys, then the common ones. Flattening a struct would do,
/// were it not that serde then lets a mistyped key pass.
macro_rules! pool_config {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($own)*
            /// What a new node offers to work, such as `{cpu: 8, memory: 30Gi, nvidia.com/gpu: 1}`.
            pub resources: std::collections::BTreeMap<String, $crate::pool::Amount>,
            /// What one node costs, in any one currency.
            pub price_per_hour: Option<f64>,
            /// How long a new node usually takes to become ready.
            pub start_up: Option<trimtab_core::Span>,
            /// A new node that has not joined the cluster by then is deleted. Default 15m.
            pub join_timeout: Option<trimtab_core::Span>,
            /// A removal is cancelled if the node is not drained by then. Default 10m.
            pub drain_timeout: Option<trimtab_core::Span>,
            /// No growth for this long after a failed launch, doubling up to 8 times as long. Default 5m.
            pub back_off: Option<trimtab_core::Span>,
            /// The labels that a new node will have.
            #[serde(default)]
            pub labels: std::collections::BTreeMap<String, String>,
            /// The taints that a new node will have.
            #[serde(default)]
            pub taints: Vec<$crate::pool::Taint>,
        }

        impl $name {
            fn describe(&self, name_prefix: &str) -> $crate::pool::Description {
                use trimtab_core::Span;
                let resources = self.resources.iter().map(|(name, amount)| {
                    trimtab_core::model::Quantity { name: name.clone(), amount: amount.0 }
                });
                let (labels, taints) = (self.labels.clone(), self.taints.clone());
                $crate::pool::Description {
                    shape: $crate::pool::Shape { resources: resources.collect(), labels, taints },
                    price_per_hour: self.price_per_hour,
                    start_up: self.start_up,
                    rules: trimtab_core::pool::Rules {
                        name_prefix: name_prefix.into(),
                        join_timeout: self.join_timeout.unwrap_or(Span::minutes(15)),
                        drain_timeout: self.drain_timeout.unwrap_or(Span::minutes(10)),
                        back_off: self.back_off.unwrap_or(Span::minutes(5)),
                    },
                }
            }
        }
    };
}
pub(crate) use pool_config;

pub(crate) struct Description {
    pub shape: Shape,
    pub price_per_hour: Option<f64>,
    pub start_up: Option<Span>,
    pub rules: Rules,
}

impl Description {
    pub(super) fn checked(mut self) -> Result<Self, Invalid> {
        let Shape { resources, labels, taints } = &self.shape;
        require(!resources.is_empty(), "resources", || {
            "say what a node offers, such as `{cpu: 8, memory: 30Gi}`".into()
        })?;
        for (key, count) in
            [("resources", resources.len()), ("labels", labels.len()), ("taints", taints.len())]
        {
            require(count <= MAX_ENTRIES, key, || format!("a pool has at most {MAX_ENTRIES}"))?;
        }
        require_price(self.price_per_hour, "price_per_hour")?;
        let Rules { join_timeout, drain_timeout, back_off, .. } = self.rules;
        for (key, span) in [
            ("join_timeout", join_timeout),
            ("drain_timeout", drain_timeout),
            ("back_off", back_off),
        ] {
            require_span(span, Span::seconds(1), Span::days(1), key)?;
        }
        require(self.start_up.is_none_or(|it| it < join_timeout), "start_up", || {
            format!("every node would be deleted first: raise `join_timeout`, now {join_timeout}")
        })?;
        self.rules.name_prefix.truncate(MAX_PREFIX);
        Ok(self)
    }
}

/// Checks a name that becomes part of a URL and of host names.
pub(crate) fn require_label(name: &str, path: &str) -> Result<(), Invalid> {
    let plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    require(plain && name.len() <= 63, path, || {
        "this name is up to 63 lower-case letters, digits and `-`, and starts with a letter".into()
    })
}
