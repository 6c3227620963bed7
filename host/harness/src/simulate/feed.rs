//! Which metrics a policy is given, and what each measures.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_core::Span;
use trimtab_core::spec::{Across, Invalid, MetricSpec, Settings};
use trimtab_core::text::{list, shorten};

use super::workload::{Workload, WorkloadMetric};

/// What the simulator can measure. Each is a mean over one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Requests that are being served or waiting.
    OngoingRequests,
    /// Requests that are waiting.
    QueuedRequests,
    /// Arrivals, served or not.
    RequestsPerSecond,
    /// Cores in use. A replica requests one, and uses it all when all its slots are busy.
    Cpu,
    /// The busy share of the ready replicas' slots, from 0 to 1.
    Utilization,
    /// Arrivals, in replicas' worth of work.
    Load,
}

const HALF_MINUTE: Span = Span::seconds(30);
const HOUR: Span = Span::hours(1);

/// The metrics that need no definition: name, signal, window and depth.
const METRICS: &[(&str, Signal, Span, Span)] = &[
    ("ongoing_requests", Signal::OngoingRequests, HALF_MINUTE, HOUR),
    ("queued_requests", Signal::QueuedRequests, HALF_MINUTE, HOUR),
    ("concurrency", Signal::OngoingRequests, HALF_MINUTE, HOUR),
    ("requests_per_second", Signal::RequestsPerSecond, HALF_MINUTE, HOUR),
    ("cpu", Signal::Cpu, Span::ZERO, HOUR),
    ("utilization", Signal::Utilization, HALF_MINUTE, HOUR),
    ("load", Signal::Load, Span::ZERO, Span::days(35)),
];

/// What a built-in policy needs of the simulator. Any other policy is given all of [`METRICS`].
struct BuiltIn {
    name: &'static str,
    /// The metrics that it reads with these settings.
    reads: fn(&Settings) -> Vec<&str>,
    /// Settings for when the user gives none, if its own defaults would not do.
    starter: Option<fn(&Workload) -> Value>,
}

const BUILT_INS: &[BuiltIn] = &[
    BuiltIn {
        name: "ray-serve",
        reads: |_| vec!["ongoing_requests", "queued_requests"],
        starter: None,
    },
    BuiltIn {
        name: "forecast",
        reads: |settings| vec![settings.get("metric").and_then(Value::as_str).unwrap_or("load")],
        starter: None,
    },
    BuiltIn { name: "hpa", reads: |_| vec!["cpu"], starter: None },
    BuiltIn {
        name: "knative",
        reads: |_| vec!["concurrency", "requests_per_second"],
        // Knative, too, takes its target from a container's concurrency when that is limited.
        starter: Some(|workload| json!({ "target": workload.concurrency() })),
    },
    BuiltIn { name: "steps", reads: named_in_rules, starter: Some(utilization_rules) },
];

fn named_in_rules(settings: &Settings) -> Vec<&str> {
    let rules = settings.get("rules").and_then(Value::as_array).into_iter().flatten();
    let conditions = rules.filter_map(|rule| rule.get("when")?.as_object());
    conditions.flat_map(|when| when.keys().map(String::as_str)).collect()
}

fn utilization_rules(workload: &Workload) -> Value {
    let wait_s = workload.start_up.as_secs_f64().max(15.0);
    json!({ "rules": [
        { "when": { "utilization": { "above": 0.7 } }, "add": 2, "wait_s": wait_s },
        { "when": { "utilization": { "below": 0.4 } }, "remove": 1, "wait_s": 2.0 * wait_s },
    ] })
}

fn built_in(policy: &str) -> Option<&'static BuiltIn> {
    BUILT_INS.iter().find(|built_in| built_in.name == policy)
}

/// Settings that make a built-in useful on this workload, if it needs any.
pub fn starter_settings(policy: &str, workload: &Workload) -> Option<Settings> {
    built_in(policy)?.starter?(workload).as_object().cloned()
}

/// The means over one tick, from which every signal follows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauges {
    pub rate: f64,
    pub serving: f64,
    pub queued: f64,
    pub slots: f64,
    /// At the end of the tick.
    pub ready: u32,
}

/// One metric of a run.
#[derive(Clone, Debug)]
pub struct Feed {
    pub spec: MetricSpec,
    signal: Signal,
    factor: f64,
}

impl Feed {
    fn total(&self, gauges: &Gauges, workload: &Workload) -> f64 {
        self.factor
            * match self.signal {
                Signal::OngoingRequests => gauges.serving + gauges.queued,
                Signal::QueuedRequests => gauges.queued,
                Signal::RequestsPerSecond => gauges.rate,
                Signal::Cpu => gauges.serving / f64::from(workload.concurrency()),
                Signal::Utilization if gauges.slots > 0.0 => gauges.serving / gauges.slots,
                Signal::Utilization => f64::from(u8::from(gauges.rate + gauges.queued > 0.0)),
                Signal::Load => gauges.rate / workload.replica_rate(),
            }
    }

    /// Ready replicas share the work evenly.
    pub fn of_one_replica(&self, gauges: &Gauges, workload: &Workload) -> f64 {
        match self.signal {
            Signal::Utilization => self.total(gauges, workload),
            _ => self.total(gauges, workload) / f64::from(gauges.ready.max(1)),
        }
    }

    pub fn value(&self, gauges: &Gauges, workload: &Workload) -> f64 {
        match self.spec.across {
            None | Some(Across::Sum) => self.total(gauges, workload),
            Some(_) => self.of_one_replica(gauges, workload),
        }
    }
}

/// Fills in what a metric leaves out.
pub fn resolve(metric: &WorkloadMetric, workload: &Workload) -> Result<Feed, Invalid> {
    let usual = METRICS.iter().find(|(name, ..)| *name == metric.name);
    let signal = metric.signal.or(usual.map(|(_, signal, ..)| *signal)).ok_or_else(|| {
        let (name, known) = (shorten(&metric.name, 200), list(METRICS.iter().map(|row| row.0)));
        let message = format!(
            "the simulator does not know what `{name}` measures: give it a `signal` under \
             `metrics` in the workload, or use one of {known}"
        );
        Invalid::new("name", message)
    })?;
    let plain = MetricSpec::new(&metric.name);
    let spec = MetricSpec {
        across: metric.across,
        window: metric.window.or(usual.map(|(_, _, window, _)| *window)).unwrap_or(plain.window),
        over_window: metric.over_window.unwrap_or_default(),
        max_age: metric.max_age.or(Some(Span(plain.max_age().0 + workload.metric_delay.0))),
        depth: metric.depth.or(usual.map(|(.., depth)| *depth)),
        ..plain
    };
    Ok(Feed { spec, signal, factor: metric.factor.unwrap_or(1.0) })
}

/// The workload's metrics, then those that the policy reads and the workload does not define.
pub fn feeds(policy: &str, settings: &Settings, workload: &Workload) -> Result<Vec<Feed>, Invalid> {
    let names = match built_in(policy) {
        Some(built_in) => (built_in.reads)(settings),
        None => METRICS.iter().map(|(name, ..)| *name).collect(),
    };
    let mut metrics = workload.metrics.clone();
    for name in names {
        if metrics.iter().all(|metric| metric.name != name) {
            metrics.push(WorkloadMetric { name: name.into(), ..WorkloadMetric::default() });
        }
    }
    metrics.iter().map(|metric| resolve(metric, workload)).collect()
}
