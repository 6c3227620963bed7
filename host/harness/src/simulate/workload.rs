//! The service that is simulated. The doc comments here are the published schema's descriptions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_core::limits::LimitSettings;
use trimtab_core::spec::{
    Across, Guardrails, Invalid, MAX_TARGETS, MetricSpec, OverWindow, ScalerSpec, TargetSpec,
    require, require_span,
};
use trimtab_core::{Limits, Span};
use trimtab_input::{Document, InputError};

use super::feed;
use super::fleet::StartUp;
use super::llm::Llm;
use super::signal::Signal;

/// The most replicas in a simulation.
pub const MAX_REPLICAS: u32 = 1_000_000;
const MAX_CONCURRENCY: u32 = 1_000_000;
const MAX_FACTOR: f64 = 1e12;

/// The service behind a trace, and how it is scaled. Every key may be left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Workload {
    /// What the policy calls the target.
    pub name: String,
    /// The mean time to serve one request, from 1ms to 1h. Default 1s.
    pub service_time: Option<Span>,
    /// How many requests one replica serves at once. Default 5.
    pub concurrency: Option<u32>,
    /// A request that takes longer, waiting included, has missed. Default: 10 service times.
    pub latency_objective: Option<Span>,
    /// A request that has waited this long is dropped; up to 1d. Default: 30 service times, or with `llm` 1m.
    pub queue_timeout: Option<Span>,
    /// With `false` nothing waits: load above ready capacity is lost at once.
    pub carry_over: bool,
    /// In place of `service_time`, `concurrency` and `latency_objective`: an LLM server.
    pub llm: Option<Llm>,
    /// From asking for a replica until it serves, or a range such as 2m..6m. It is billed meanwhile.
    pub start_up: StartUp,
    /// How old a sample is when the policy first sees it, up to 1h.
    pub metric_delay: Span,
    /// Of one replica, in any currency.
    pub price_per_hour: f64,
    /// How often to decide, from 100ms to 1h.
    pub tick: Span,
    /// The fewest replicas. 0 allows scaling to zero.
    pub min: u32,
    /// The most replicas.
    pub max: u32,
    /// Replicas that are ready at the start. Default: twice what the opening load needs.
    pub initial: Option<u32>,
    pub guardrails: Guardrails,
    /// What one call to the policy may use.
    pub limits: LimitSettings,
    /// Metrics for the policy, besides or in place of those that it is given anyway.
    pub metrics: Vec<WorkloadMetric>,
    pub load: LoadScaling,
    /// The start of the trace that is simulated but not scored.
    pub warm_up: Span,
    /// The file of its load, relative to this one. Default: that of --trace.
    pub trace: Option<PathBuf>,
    /// The trace's column or series that has its load.
    pub column: Option<String>,
    /// With --prometheus: what to ask for.
    pub queries: Queries,
    /// In place of a trace: earlier targets, each with the requests that one served there makes here.
    pub from: BTreeMap<String, f64>,
    /// Several targets, with these same keys. Those outside `targets` are then their defaults.
    pub targets: Vec<Workload>,
}

/// Each is PromQL that gives one series.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Queries {
    /// Requests a second.
    pub load: Option<String>,
    /// The count that was set, for a line of what really ran.
    pub replicas: Option<String>,
    /// The mean tokens of a request.
    pub input_tokens: Option<String>,
    pub output_tokens: Option<String>,
}

/// Give one of the two. With neither, the trace is taken as it is, unless `service_time` and
/// `concurrency` are left out too: then a very light or heavy one is scaled by a power of ten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LoadScaling {
    /// Multiplies every rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<f64>,
    /// Scales the trace so that on average it keeps this many replicas fully busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_replicas: Option<f64>,
}

/// A metric as a scaler would define it, with a simulated signal for its source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkloadMetric {
    /// What the policy calls it.
    pub name: String,
    /// What it measures. Default: what a metric of this name usually does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,
    /// Multiplies the signal, as 100 does for a percentage. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub factor: Option<f64>,
    /// Default: the sum over replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub across: Option<Across>,
    /// How far back samples are combined, up to 6h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub over_window: Option<OverWindow>,
    /// An older sample counts as missing. Default: 2m more than the metric delay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_age: Option<Span>,
    /// How much of its series is kept for the policy, up to 90d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<Span>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            name: "service".into(),
            service_time: None,
            concurrency: None,
            latency_objective: None,
            queue_timeout: None,
            carry_over: true,
            llm: None,
            start_up: Span::minutes(1).into(),
            metric_delay: Span::seconds(15),
            price_per_hour: 1.0,
            tick: Span::seconds(15),
            min: 1,
            max: 1000,
            initial: None,
            guardrails: Guardrails::default(),
            limits: LimitSettings::default(),
            metrics: Vec::new(),
            load: LoadScaling::default(),
            warm_up: Span::ZERO,
            trace: None,
            column: None,
            queries: Queries::default(),
            from: BTreeMap::new(),
            targets: Vec::new(),
        }
    }
}

impl Workload {
    /// Gives each of its `targets` the keys that it leaves to the top level, and checks the result.
    pub fn from_document(document: &Document) -> Result<Self, InputError> {
        let mut workload: Self = document.deserialize()?;
        let written = document.value();
        let top = as_written(&workload, &written);
        let own = written["targets"].as_array().into_iter().flatten();
        for (target, own) in workload.targets.iter_mut().zip(own) {
            let merged = serde_json::from_value(with_defaults(&as_written(target, own), &top));
            *target = merged.map_err(|error| document.error_at("targets", error))?;
        }
        workload.validate().map_err(|invalid| document.error_at(&invalid.path, &invalid))?;
        Ok(workload)
    }

    /// Its `targets`, or itself.
    pub fn each(&self) -> &[Self] {
        if self.targets.is_empty() { std::slice::from_ref(self) } else { &self.targets }
    }

    pub fn each_mut(&mut self) -> &mut [Self] {
        if self.targets.is_empty() { std::slice::from_mut(self) } else { &mut self.targets }
    }

    /// The same error, seen from the workload in which this is the target at `index`.
    pub(super) fn locate(&self, index: usize, invalid: Invalid) -> Invalid {
        if self.targets.is_empty() {
            invalid
        } else {
            invalid.within(format_args!("targets[{index}]"))
        }
    }

    /// With the defaults of its service.
    pub(super) fn filled(&self) -> Self {
        let is_plain = self.llm.is_none();
        Self {
            service_time: is_plain.then(|| self.service_time()),
            concurrency: is_plain.then(|| self.concurrency()),
            latency_objective: is_plain.then(|| self.latency_objective()),
            queue_timeout: Some(self.queue_timeout()),
            llm: self.llm.as_ref().map(Llm::filled),
            ..self.clone()
        }
    }

    pub fn service_time(&self) -> Span {
        self.service_time.unwrap_or(Span::seconds(1))
    }

    pub fn concurrency(&self) -> u32 {
        let batch = self.llm.as_ref().and_then(|llm| llm.filled().max_batch);
        self.concurrency.or(batch.map(|batch| batch as u32)).unwrap_or(5)
    }

    /// For an LLM server, that of the first token.
    pub fn latency_objective(&self) -> Span {
        self.latency_objective
            .or(self.llm.as_ref().map(Llm::ttft_objective))
            .unwrap_or(self.service_time().times(10))
    }

    pub fn queue_timeout(&self) -> Span {
        match self.carry_over {
            true if self.llm.is_some() => self.queue_timeout.unwrap_or(Span::minutes(1)),
            true => self.queue_timeout.unwrap_or(self.service_time().times(30).min(Span::days(1))),
            false => Span::ZERO,
        }
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        require(self.targets.len() <= MAX_TARGETS, "targets", || {
            format!("there are at most {MAX_TARGETS}")
        })?;
        for (index, target) in self.each().iter().enumerate() {
            let checked = target
                .validate_place(self, &self.each()[..index])
                .and_then(|()| target.validate_target());
            checked.map_err(|invalid| self.locate(index, invalid))?;
        }
        Ok(())
    }

    /// As a target of `whole`, after the `earlier` ones.
    fn validate_place(&self, whole: &Self, earlier: &[Self]) -> Result<(), Invalid> {
        for (key, is_same) in [
            ("tick", self.tick == whole.tick),
            ("metric_delay", self.metric_delay == whole.metric_delay),
            ("warm_up", self.warm_up == whole.warm_up),
            ("limits", self.limits == whole.limits),
            ("targets", self.targets.is_empty()),
        ] {
            require(is_same, key, || "all targets share it: put it outside `targets`".into())?;
        }
        let is_earlier = |name: &String| earlier.iter().any(|target| target.name == *name);
        require(!is_earlier(&self.name), "name", || "give each target a name of its own".into())?;
        for (name, factor) in &self.from {
            let key = format!("from.{name}");
            require(is_earlier(name), &key, || "no target before this one has that name".into())?;
            require_number(Some(*factor), 0.0, &key)?;
        }
        let has_own_load =
            self.trace.is_some() || self.column.is_some() || self.queries.load.is_some();
        require(self.from.is_empty() || !has_own_load, "from", || {
            "its load comes from a trace or from other targets, not both".into()
        })
    }

    fn validate_target(&self) -> Result<(), Invalid> {
        if let Some(llm) = &self.llm {
            llm.validate().map_err(|invalid| invalid.within("llm"))?;
            let is_plain = self.service_time.or(self.latency_objective).is_some()
                || self.concurrency.is_some();
            require(!is_plain && self.carry_over, "llm", || {
                "it takes the place of `service_time`, `concurrency`, `latency_objective` and `carry_over`".into()
            })?;
        }
        let day = Span::days(1);
        require_span(self.service_time(), Span(1), Span::hours(1), "service_time")?;
        require_span(self.latency_objective(), Span(1), day, "latency_objective")?;
        require_span(self.queue_timeout(), Span::ZERO, day, "queue_timeout")?;
        require_span(self.start_up.longest, Span::ZERO, day, "start_up")?;
        require_span(self.metric_delay, Span::ZERO, Span::hours(1), "metric_delay")?;
        let unused = !self.carry_over && self.queue_timeout.is_some_and(|span| span > Span::ZERO);
        require(!unused, "queue_timeout", || "nothing waits with `carry_over: false`".into())?;
        require((1..=MAX_CONCURRENCY).contains(&self.concurrency()), "concurrency", || {
            format!("a replica serves 1 to {MAX_CONCURRENCY} requests at once")
        })?;
        require(self.max <= MAX_REPLICAS, "max", || {
            format!("a simulation has at most {MAX_REPLICAS} replicas")
        })?;
        require_number(Some(self.price_per_hour), 0.0, "price_per_hour")?;
        require_number(self.load.scale, 1.0 / MAX_FACTOR, "load.scale")?;
        require_number(self.load.mean_replicas, 1.0 / MAX_FACTOR, "load.mean_replicas")?;
        require(self.load.scale.and(self.load.mean_replicas).is_none(), "load", || {
            "give `scale` or `mean_replicas`, not both".into()
        })?;
        self.call_limits()?;

        let mut metrics = Vec::new();
        for (index, metric) in self.metrics.iter().enumerate() {
            let within = |invalid: Invalid| invalid.within(format_args!("metrics[{index}]"));
            require_number(metric.factor, 0.0, "factor").map_err(within)?;
            metrics.push(feed::resolve(metric, self).map_err(within)?.spec);
        }
        self.scaler(vec![self.target(metrics)]).validate().map_err(|invalid| {
            Invalid::new(invalid.path.trim_start_matches("targets[0]."), invalid.message)
        })?;
        let fits = self.initial.is_none_or(|count| (self.min..=self.max).contains(&count));
        require(fits, "initial", || format!("must be from min {} to max {}", self.min, self.max))
    }

    pub(super) fn call_limits(&self) -> Result<Limits, Invalid> {
        self.limits.under(&Limits::MAX).map_err(|invalid| invalid.within("limits"))
    }

    pub(super) fn target(&self, metrics: Vec<MetricSpec>) -> TargetSpec {
        TargetSpec {
            guardrails: self.guardrails.clone(),
            metrics: Some(metrics),
            ..TargetSpec::new(&self.name, self.min, self.max)
        }
    }

    pub(super) fn scaler(&self, targets: Vec<TargetSpec>) -> ScalerSpec {
        ScalerSpec { tick: self.tick, targets, ..ScalerSpec::new("simulation", "any") }
    }
}

/// The keys that were `written`, with their values as they were read.
fn as_written(workload: &Workload, written: &Value) -> Value {
    let mut read = serde_json::json!(workload);
    for pointer in ["/llm", ""] {
        if let Some(map) = read.pointer_mut(pointer).and_then(Value::as_object_mut) {
            map.retain(|key, _| written.pointer(pointer).is_some_and(|it| it.get(key).is_some()));
        }
    }
    read
}

/// A target's keys, over those of the top level that can apply to it.
fn with_defaults(own: &Value, top: &Value) -> Value {
    let has = |key: &str| own[key].as_object().is_some_and(|map| !map.is_empty());
    let applies = |key: &String| match key.as_str() {
        "targets" | "from" => false,
        "trace" | "column" | "load" | "queries" => !has("from"),
        "service_time" | "concurrency" | "latency_objective" => !has("llm"),
        _ => true,
    };
    let mut merged = top.as_object().cloned().unwrap_or_default();
    merged.retain(|key, _| applies(key));
    for (key, value) in own.as_object().into_iter().flatten() {
        match (merged.get_mut(key), value) {
            (Some(Value::Object(shared)), Value::Object(more)) if key == "llm" => {
                shared.extend(more.clone())
            }
            _ => _ = merged.insert(key.clone(), value.clone()),
        }
    }
    merged.into()
}

fn require_number(number: Option<f64>, least: f64, path: &str) -> Result<(), Invalid> {
    require(number.is_none_or(|number| (least..=MAX_FACTOR).contains(&number)), path, || {
        format!("must be a number from {least:?} to {MAX_FACTOR:e}")
    })
}
