//! The answers to queries. Tests make them with `new` or `default`, and then set their fields.

use std::fmt;
use std::time::Duration;

use crate::Timestamp;

/// An enum for one of the contract's open sets of strings.
macro_rules! open_set {
    ($(#[$doc:meta])* $name:ident { $($(#[$case_doc:meta])* $case:ident = $text:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$case_doc])* $case,)+
            /// One that is newer than this SDK. Compare `as_str()`, which stays right once the
            /// SDK has a name for it.
            #[non_exhaustive]
            Other(String),
        }

        impl $name {
            /// As the contract spells it.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$case => $text,)+
                    Self::Other(text) => text,
                }
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$case,)+
                    _ => Self::Other(text.to_owned()),
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.as_str())
            }
        }
    };
}

open_set! {
    /// Who changed a count.
    Cause {
        /// The scaler's policy.
        Policy = "policy",
        /// Its fallback policy, after a fault.
        Fallback = "fallback",
        /// An operator, through the controller.
        Operator = "operator",
        /// Someone else, on the platform.
        Outside = "outside",
        /// The host, taking a change back: a launch failed, a drain was refused, or a call came late.
        Recovery = "recovery",
    }
}

open_set! {
    /// Where a replica is in its life.
    Phase {
        /// Not started yet.
        Pending = "pending",
        /// Started, whether ready or not.
        Running = "running",
        /// Being deleted or drained.
        Stopping = "stopping",
        /// Ended by an error.
        Failed = "failed",
    }
}

/// How the samples in one bucket of a series become one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Stat {
    /// Their average.
    Mean,
    /// The highest.
    Max,
}

impl Stat {
    /// As the contract spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Mean => "mean",
            Self::Max => "max",
        }
    }
}

/// A metric's value at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Sample {
    /// When it was measured; in a series, the start of its bucket.
    pub at: Timestamp,
    /// Always finite.
    pub value: f64,
}

impl Sample {
    /// A value at a time.
    pub fn new(at: Timestamp, value: f64) -> Self {
        Self { at, value }
    }
}

/// A change of a target's desired count.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScaleEvent {
    /// When it changed.
    pub at: Timestamp,
    /// The count before.
    pub before: u32,
    /// The count after.
    pub after: u32,
    /// Who changed it.
    pub cause: Cause,
    /// Why.
    pub reason: String,
    /// When `ready` reached `after`.
    pub settled: Option<Timestamp>,
}

impl ScaleEvent {
    /// A change made by the policy, not yet settled.
    pub fn new(at: Timestamp, before: u32, after: u32) -> Self {
        Self { at, before, after, cause: Cause::Policy, reason: String::new(), settled: None }
    }

    /// Whether the count rose.
    pub fn is_up(&self) -> bool {
        self.after > self.before
    }

    /// Whether the count fell.
    pub fn is_down(&self) -> bool {
        self.after < self.before
    }
}

/// Amounts by name: "cpu" (cores), "memory" (bytes), "nvidia.com/gpu" and so on.
/// Each is the float nearest to the exact amount: round to billionths before comparing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(Vec<(String, f64)>);

impl Resources {
    /// The amount of one resource, if it is listed.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter().find_map(|(listed, amount)| (listed == name).then_some(amount))
    }

    /// Every name and amount, in the host's order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    /// Whether none is listed.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<S: Into<String>> FromIterator<(S, f64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (S, f64)>>(amounts: I) -> Self {
        Self(amounts.into_iter().map(|(name, amount)| (name.into(), amount)).collect())
    }
}

impl<S: Into<String>, const N: usize> From<[(S, f64); N]> for Resources {
    fn from(amounts: [(S, f64); N]) -> Self {
        amounts.into_iter().collect()
    }
}

/// One pod, Serve replica or node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Replica {
    /// What [`Proposal::removing`](crate::Proposal::removing) names it by.
    pub id: String,
    /// Where it is in its life.
    pub phase: Phase,
    /// Whether it can take work.
    pub ready: bool,
    /// When it started.
    pub started: Option<Timestamp>,
    /// None when it has never reported readiness.
    pub ready_changed: Option<Timestamp>,
    /// None while it is busy, or when the platform cannot tell.
    pub idle_since: Option<Timestamp>,
    /// The host would refuse to remove it, busy or not.
    pub protected: bool,
    /// What it has: a pod's requests, a node's allocatable resources.
    pub capacity: Resources,
    /// What work placed on it has asked for.
    pub allocated: Resources,
}

impl Replica {
    /// A running, ready replica of which nothing else is known.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            phase: Phase::Running,
            ready: true,
            started: None,
            ready_changed: None,
            idle_since: None,
            protected: false,
            capacity: Resources::default(),
            allocated: Resources::default(),
        }
    }
}

/// A long-running container of a replica.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Container {
    /// The replica's id.
    pub replica: String,
    /// The container's name.
    pub name: String,
    /// What it has asked for.
    pub requests: Resources,
}

impl Container {
    /// A container with these requests.
    pub fn new(
        replica: impl Into<String>,
        name: impl Into<String>,
        requests: impl Into<Resources>,
    ) -> Self {
        Self { replica: replica.into(), name: name.into(), requests: requests.into() }
    }
}

/// One replica's value of a metric.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// The replica's id.
    pub replica: String,
    /// None for the whole replica.
    pub container: Option<String>,
    /// The end of `window`.
    pub at: Timestamp,
    /// How long it was measured over.
    pub window: Duration,
    /// The value.
    pub value: f64,
}

impl Reading {
    /// The value of a whole replica at one instant.
    pub fn new(replica: impl Into<String>, at: Timestamp, value: f64) -> Self {
        Self { replica: replica.into(), container: None, at, window: Duration::ZERO, value }
    }
}

/// What one more replica would bring and cost.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Offer {
    /// Less what every such replica runs anyway, such as DaemonSets.
    pub capacity: Resources,
    /// Its price, if known.
    pub price_per_hour: Option<f64>,
    /// How long it takes to become ready, if known.
    pub start_up: Option<Duration>,
    /// Set after a failed launch: the host refuses growth until then.
    pub unavailable_until: Option<Timestamp>,
}

/// Work that fits nowhere yet.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Demand {
    /// What each piece needs.
    pub needs: Resources,
    /// How many like pieces there are.
    pub count: u32,
    /// The targets that its selectors, affinity, tolerations and volumes allow.
    pub targets: Vec<String>,
    /// Demands of one gang start together or not at all.
    pub gang: Option<String>,
    /// At most one on a replica.
    pub spread: bool,
    /// When it began to wait.
    pub since: Timestamp,
}

impl Demand {
    /// One piece of work that may run on these targets.
    pub fn new(
        needs: impl Into<Resources>,
        targets: impl IntoIterator<Item = impl Into<String>>,
        since: Timestamp,
    ) -> Self {
        let targets = targets.into_iter().map(Into::into).collect();
        Self { needs: needs.into(), count: 1, targets, gang: None, spread: false, since }
    }
}

/// What the host made of a proposal.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Verdict {
    /// When it was decided.
    pub at: Timestamp,
    /// What the policy asked for.
    pub proposed: f64,
    /// What the host allowed.
    pub allowed: u32,
    /// What changed or stopped it: "max", "cooldown", "malformed", "dry-run" and so on.
    pub rules: Vec<String>,
}

impl Verdict {
    /// A verdict that names no rule.
    pub fn new(at: Timestamp, proposed: f64, allowed: u32) -> Self {
        Self { at, proposed, allowed, rules: Vec::new() }
    }
}
