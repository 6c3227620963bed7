//! A scaler as its owner defines it. The doc comments here are the published schema's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::invalid::*;
use crate::limits::LimitSettings;
use crate::member::MemberSpec;
use crate::text::list;
use crate::time::Span;
use crate::units::Amount;
use crate::wire::words;

pub const MAX_TARGETS: usize = 256;
pub const MAX_METRICS: usize = 32;
pub const MAX_SETTINGS_BYTES: usize = 64 * 1024;
/// Kubernetes and Ray count replicas in a signed 32-bit integer.
pub const MAX_REPLICAS: u32 = i32::MAX.unsigned_abs();
pub const MAX_DEPTH: Span = Span::days(90);
pub const DEFAULT_TICK: Span = Span::seconds(10);

pub type Settings = serde_json::Map<String, serde_json::Value>;

/// A policy or several, and the targets that they decide on together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScalerSpec {
    /// Letters, digits, `-`, `_` and `.`. State and decisions are kept under this name.
    pub name: String,
    /// A built-in's name, oci://HOST/REPOSITORY:TAG, or the path of a .wasm file, relative to this file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy: String,
    /// Handed to the policy as JSON.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    pub settings: Settings,
    /// In place of `policy`: up to 8. The highest proposal wins, and those with `as: cap` limit it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<MemberSpec>,
    /// Decides while the policy faults, or every member that is not a cap. Without one, the scaler holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<PolicySpec>,
    /// A policy that decides beside the live one, and is only compared with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shadow: Option<ShadowSpec>,
    /// How often to decide, from 100ms to 1h.
    #[serde(default = "default_tick")]
    pub tick: Span,
    /// The platform of every target that does not name its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// Keep observing, but neither call the policy nor change anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// Decide and record, but change nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dry_run: bool,
    /// No target grows if all of them together would then cost more, by their `price_per_hour`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost_per_hour: Option<f64>,
    /// What one call may use, up to the operator's ceiling.
    #[serde(default, skip_serializing_if = "LimitSettings::is_empty")]
    pub limits: LimitSettings,
    pub targets: Vec<TargetSpec>,
}

/// A policy with its settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicySpec {
    /// A built-in's name, oci://HOST/REPOSITORY:TAG, or the path of a .wasm file, relative to this file.
    pub policy: String,
    /// Handed to the policy as JSON.
    #[serde(default, skip_serializing_if = "Settings::is_empty")]
    pub settings: Settings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShadowSpec {
    /// A built-in's name, oci://HOST/REPOSITORY:TAG, or the path of a .wasm file, relative to this file.
    pub policy: String,
    /// Handed to the policy as JSON. Default: those of the live policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    /// The one of the scaler's `policies` that it stands in for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
}

/// Anything with a replica count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TargetSpec {
    /// What the policy calls it.
    pub name: String,
    /// Where it lives, if not on the scaler's platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// What the platform calls it, such as APPLICATION/DEPLOYMENT on Ray Serve. Default: its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// The fewest replicas. 0 allows scaling to zero.
    #[serde(default = "one")]
    pub min: u32,
    /// The most replicas.
    pub max: u32,
    /// What one replica costs, for `max_cost_per_hour` and the policy. Default: a node pool's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub guardrails: Guardrails,
    /// What the policy sees. Default: those that the platform reports for every target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Vec<MetricSpec>>,
}

/// Limits on any policy's proposals. `min` and `max` outrank them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Guardrails {
    /// On growing. Its cooldown runs from the last rise.
    #[serde(skip_serializing_if = "is_default")]
    pub up: Pace,
    /// On shrinking. Its cooldown runs from the last change in either direction.
    #[serde(skip_serializing_if = "is_default")]
    pub down: Pace,
    /// Allow shrinking while one of the target's metrics is missing.
    #[serde(skip_serializing_if = "is_default")]
    pub shrink_on_missing_metric: bool,
    /// A floor for when a metric stays missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<Outage>,
    /// Bring it back to `min` when someone else sets it to 0, rather than leave it switched off.
    #[serde(skip_serializing_if = "is_default")]
    pub return_to_min: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    /// How long the metric must have been missing, up to 1d.
    pub after: Span,
    /// The fewest replicas from then on, until it is back.
    pub replicas: u32,
    /// Default: any that is not `optional`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<String>,
}

impl Outage {
    pub fn watches(&self, metric: &MetricSpec) -> bool {
        self.metric.as_ref().map_or(!metric.optional, |name| *name == metric.name)
    }

    /// A target with no metrics uses those of `all`. Until the platforms have filled in their default
    /// metrics, it cannot tell whether the guardrail could ever apply.
    fn validate(&self, target: &TargetSpec, all: &[TargetSpec]) -> Result<(), Invalid> {
        require_span(self.after, Span::ZERO, Span::days(1), "after")?;
        require(self.replicas <= target.max, "replicas", || {
            format!("{} is above max {}", self.replicas, target.max)
        })?;
        let has_none = target.metrics.as_ref().is_some_and(Vec::is_empty);
        let watched = if has_none { all } else { std::slice::from_ref(target) };
        let metrics = watched.iter().flat_map(TargetSpec::metrics);
        let can_apply = watched.iter().any(|it| it.metrics.is_none())
            || metrics.clone().any(|it| self.watches(it));
        require(can_apply, "metric", || {
            format!(
                "name the metric to watch, which must be one of {}",
                list(metrics.map(|it| &it.name))
            )
        })
    }
}

/// How fast a count may move in one direction. Changes made by others count too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Pace {
    /// The most in one change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Amount>,
    /// The most in any period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// The least time between changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cooldown: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub replicas: u32,
    /// Up to 1d.
    pub per: Span,
}

words! {
    /// How the samples of a window become one value.
    #[derive(Default)]
    OverWindow {
        #[default]
        Mean = "mean",
        Min = "min",
        Max = "max",
        Last = "last",
    }
}

words! {
    /// How several replicas or series become one sample.
    Across {
        Sum = "sum",
        Mean = "mean",
        Min = "min",
        Max = "max",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricSpec {
    /// What the policy calls it.
    pub name: String,
    /// Where it comes from. Default: the target's platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// What to ask the source for. Default: its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// The label whose value is a series' replica id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica_label: Option<String>,
    /// Default: the sum over replicas. Several series that are not replicas need it set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub across: Option<Across>,
    /// How far back samples are combined, up to 6h. 0s takes only the newest.
    #[serde(default = "default_window", skip_serializing_if = "is_default_window")]
    pub window: Span,
    #[serde(default, skip_serializing_if = "is_default")]
    pub over_window: OverWindow,
    /// An older sample is stale, and counts as missing. Default 2m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Span>,
    /// How much of its series is kept for the policy, up to 90d. Default: 1h, or more if the policy asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub depth: Option<Span>,
    /// Its value when the source answers with no series. Default: it is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_empty: Option<f64>,
    /// The value of a fresh NaN, which is what an idle service's latency is. Default: it is missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_nan: Option<f64>,
    /// The target may shrink while this one is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

fn default_tick() -> Span {
    DEFAULT_TICK
}
fn default_window() -> Span {
    Span::seconds(30)
}
fn is_default_window(window: &Span) -> bool {
    *window == default_window()
}
fn one() -> u32 {
    1
}
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The text that a policy is given.
pub fn settings_json(settings: &Settings) -> String {
    serde_json::to_string(settings).expect("a JSON map always serializes")
}

pub fn require_settings(settings: &Settings, path: &str) -> Result<(), Invalid> {
    require(settings_json(settings).len() <= MAX_SETTINGS_BYTES, path, || {
        format!("settings are limited to {MAX_SETTINGS_BYTES} bytes of JSON")
    })
}

impl ScalerSpec {
    /// Its `policies`, or its one `policy` as a member with no name.
    pub fn members(&self) -> Vec<MemberSpec> {
        match self.policies.is_empty() {
            true => vec![MemberSpec::sole(&self.policy, self.settings.clone())],
            false => self.policies.clone(),
        }
    }

    /// The policy and the settings at a place in [`members`](Self::members).
    pub fn member(&self, index: usize) -> (&String, &Settings) {
        self.policies
            .get(index)
            .map_or((&self.policy, &self.settings), |it| (&it.policy, &it.settings))
    }

    pub fn member_mut(&mut self, index: usize) -> (&mut String, &mut Settings) {
        let sole = (&mut self.policy, &mut self.settings);
        self.policies.get_mut(index).map_or(sole, |it| (&mut it.policy, &mut it.settings))
    }

    /// What it calls each member's policy, then its fallback, and then its shadow.
    pub fn references(&self) -> impl Iterator<Item = &String> {
        let members = (0..self.policies.len().max(1)).map(|index| self.member(index).0);
        let fallback = self.fallback.iter().map(|fallback| &fallback.policy);
        members.chain(fallback).chain(self.shadow.iter().map(|shadow| &shadow.policy))
    }

    /// The same, each with the path of its key.
    pub fn references_mut(&mut self) -> impl Iterator<Item = (String, &mut String)> {
        let sole = self.policies.is_empty().then(|| ("policy".into(), &mut self.policy));
        let members = self.policies.iter_mut().enumerate();
        let members =
            members.map(|(index, it)| (format!("policies[{index}].policy"), &mut it.policy));
        let fallback =
            self.fallback.iter_mut().map(|it| ("fallback.policy".into(), &mut it.policy));
        let shadow = self.shadow.iter_mut().map(|it| ("shadow.policy".into(), &mut it.policy));
        sole.into_iter().chain(members).chain(fallback).chain(shadow)
    }

    /// Such as `hpa`, or `hpa + formula`.
    pub fn describe_policies(&self) -> String {
        Vec::from_iter(self.members().into_iter().map(|member| member.policy)).join(" + ")
    }

    /// With every default, and no target yet.
    pub fn new(name: &str, policy: &str) -> Self {
        Self {
            name: name.into(),
            policy: policy.into(),
            settings: Settings::new(),
            policies: Vec::new(),
            fallback: None,
            shadow: None,
            tick: DEFAULT_TICK,
            platform: None,
            paused: false,
            dry_run: false,
            max_cost_per_hour: None,
            limits: LimitSettings::default(),
            targets: Vec::new(),
        }
    }

    /// Checks what can be checked without the platforms and the policy.
    pub fn validate(&self) -> Result<(), Invalid> {
        require_plain_name(&self.name, "name")?;
        require_span(self.tick, Span(100), Span::hours(1), "tick")?;
        require_price(self.max_cost_per_hour, "max_cost_per_hour")?;
        self.validate_policies()?;
        require((1..=MAX_TARGETS).contains(&self.targets.len()), "targets", || {
            format!("a scaler must have 1 to {MAX_TARGETS} targets")
        })?;
        require_named(
            "targets",
            &self.targets,
            |target| &target.name,
            |target| target.validate(&self.targets),
        )
    }

    fn validate_policies(&self) -> Result<(), Invalid> {
        self.fallback
            .iter()
            .try_for_each(|it| require_settings(&it.settings, "fallback.settings"))?;
        let mut of_shadow = self.shadow.iter().flat_map(|shadow| &shadow.settings);
        of_shadow.try_for_each(|settings| require_settings(settings, "shadow.settings"))?;
        if self.policies.is_empty() {
            require(!self.policy.is_empty(), "policy", || {
                "give a `policy`, or a list of `policies`".into()
            })?;
            return require_settings(&self.settings, "settings");
        }
        require(self.policy.is_empty(), "policy", || {
            "give `policy` or `policies`, not both".into()
        })?;
        require(self.settings.is_empty(), "settings", || {
            "with `policies`, each member has its own `settings`".into()
        })?;
        MemberSpec::validate_all(&self.policies)
    }
}

impl TargetSpec {
    pub fn new(name: &str, min: u32, max: u32) -> Self {
        let guardrails = Guardrails::default();
        Self {
            name: name.into(),
            platform: None,
            resource: None,
            min,
            max,
            price_per_hour: None,
            guardrails,
            metrics: None,
        }
    }

    pub fn resource(&self) -> &str {
        self.resource.as_deref().unwrap_or(&self.name)
    }

    pub fn metrics(&self) -> &[MetricSpec] {
        self.metrics.as_deref().unwrap_or_default()
    }

    fn validate(&self, all: &[Self]) -> Result<(), Invalid> {
        require(self.max <= MAX_REPLICAS, "max", || format!("max is at most {MAX_REPLICAS}"))?;
        require(self.min <= self.max, "min", || {
            format!("min {} is above max {}", self.min, self.max)
        })?;
        require_price(self.price_per_hour, "price_per_hour")?;
        self.guardrails.up.validate().map_err(|invalid| invalid.within("guardrails.up"))?;
        self.guardrails.down.validate().map_err(|invalid| invalid.within("guardrails.down"))?;
        if let Some(outage) = &self.guardrails.outage {
            outage.validate(self, all).map_err(|invalid| invalid.within("guardrails.outage"))?;
        }
        require(self.metrics().len() <= MAX_METRICS, "metrics", || {
            format!("a target has at most {MAX_METRICS} metrics")
        })?;
        require_named("metrics", self.metrics(), |metric| &metric.name, MetricSpec::validate)
    }
}

impl Pace {
    fn validate(&self) -> Result<(), Invalid> {
        match self.rate {
            Some(rate) => require_span(rate.per, Span::seconds(1), Span::days(1), "rate.per"),
            None => Ok(()),
        }
    }
}

impl MetricSpec {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            source: None,
            query: None,
            replica_label: None,
            across: None,
            window: default_window(),
            over_window: OverWindow::default(),
            max_age: None,
            depth: None,
            if_empty: None,
            if_nan: None,
            optional: false,
        }
    }

    /// A metric whose values arrive already aggregated.
    pub fn unwindowed(name: &str) -> Self {
        Self { window: Span::ZERO, ..Self::new(name) }
    }

    pub fn query(&self) -> &str {
        self.query.as_deref().unwrap_or(&self.name)
    }

    pub fn max_age(&self) -> Span {
        self.max_age.unwrap_or(Span::minutes(2))
    }

    pub fn depth(&self) -> Span {
        self.depth.unwrap_or(Span::hours(1))
    }

    fn validate(&self) -> Result<(), Invalid> {
        require_span(self.window, Span::ZERO, Span::hours(6), "window")?;
        require_span(self.depth(), Span::ZERO, MAX_DEPTH, "depth")?;
        require(self.max_age() > Span::ZERO, "max_age", || "every sample would be stale".into())?;
        for (key, value) in [("if_empty", self.if_empty), ("if_nan", self.if_nan)] {
            require(value.is_none_or(f64::is_finite), key, || "must be a finite number".into())?;
        }
        require(self.query().len() <= 8192, "query", || "a query is at most 8192 bytes".into())
    }
}
