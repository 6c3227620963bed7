//! Which metrics a policy is given, and which signal each measures.

use serde_json::{Value, json};
use trimtab_core::requirements::Requirements;
use trimtab_core::spec::{Across, Invalid, MetricSpec, Settings, require};
use trimtab_core::text::shorten;
use trimtab_core::{PolicyInstance, Span};

use super::signal::{Gauges, Signal};
use super::workload::{Workload, WorkloadMetric};

const HALF_MINUTE: Span = Span::seconds(30);

/// The metrics that need no definition: name, signal and window.
const METRICS: &[(&str, Signal, Span)] = &[
    ("ongoing_requests", Signal::OngoingRequests, HALF_MINUTE),
    ("queued_requests", Signal::QueuedRequests, HALF_MINUTE),
    ("concurrency", Signal::OngoingRequests, HALF_MINUTE),
    ("requests_per_second", Signal::RequestsPerSecond, HALF_MINUTE),
    ("cpu", Signal::Cpu, Span::ZERO),
    ("utilization", Signal::Utilization, HALF_MINUTE),
    ("load", Signal::Load, Span::ZERO),
    ("late", Signal::Late, Span::ZERO),
    ("queue", Signal::QueuedRequests, Span::ZERO),
    ("arrivals", Signal::RequestsPerSecond, Span::ZERO),
    ("running", Signal::Running, Span::ZERO),
    ("waiting", Signal::Waiting, Span::ZERO),
    ("kv_cache", Signal::KvCache, Span::ZERO),
    ("prompt_tokens", Signal::PromptTokens, Span::ZERO),
    ("generation_tokens", Signal::GenerationTokens, Span::ZERO),
    ("completed", Signal::Completed, Span::ZERO),
    ("ttft", Signal::Ttft, Span::ZERO),
    ("tbt", Signal::Tbt, Span::ZERO),
];
const LOAD_DEPTH: Span = Span::days(35);

/// Series of vLLM's, by which a scaler's query tells what it measures.
const SERIES: &[(&str, Signal)] = &[
    ("num_requests_running", Signal::Running),
    ("num_requests_waiting", Signal::Waiting),
    ("cache_usage_perc", Signal::KvCache),
    ("prompt_tokens_total", Signal::PromptTokens),
    ("generation_tokens_total", Signal::GenerationTokens),
    ("request_success_total", Signal::Completed),
    ("time_to_first_token_seconds_sum", Signal::Ttft),
    ("inter_token_latency_seconds_sum", Signal::Tbt),
];

/// These read only what they declare and these optional metrics. Each metric that is fed costs time
/// on every tick.
const BUILT_INS: &[(&str, &[&str])] = &[
    ("forecast", &["late"]),
    ("formula", &[]),
    ("hpa", &[]),
    ("inference", &["late", "arrivals"]),
    ("knative", &[]),
    ("ray-serve", &[]),
    ("steps", &[]),
];

fn utilization_rules(workload: &Workload) -> Value {
    let wait_s = workload.start_up.longest.as_secs_f64().max(15.0);
    json!({ "rules": [
        { "when": { "utilization": { "above": 0.7 } }, "add": 2, "wait_s": wait_s },
        { "when": { "utilization": { "below": 0.4 } }, "remove": 1, "wait_s": 2.0 * wait_s },
    ] })
}

/// Settings that make a built-in useful on this target, if its own defaults would not do.
pub fn starter_settings(policy: &str, workload: &Workload) -> Option<Settings> {
    let settings = match (policy, &workload.llm) {
        // Knative, too, takes its target from a container's concurrency when that is limited.
        ("knative", _) => json!({ "target": workload.concurrency() }),
        ("steps", _) => utilization_rules(workload),
        ("inference", Some(llm)) => {
            json!({ "ttft_s": llm.ttft_objective().as_secs_f64(), "tbt_s": llm.tbt_objective().as_secs_f64() })
        }
        _ => return None,
    };
    settings.as_object().cloned()
}

/// One metric of a run.
#[derive(Clone, Debug)]
pub struct Feed {
    pub spec: MetricSpec,
    pub signal: Signal,
    pub factor: f64,
}

impl Feed {
    /// The metric's value, and one replica's: ready replicas share the work evenly.
    pub fn values(&self, gauges: &Gauges) -> Option<(f64, f64)> {
        if gauges.ready == 0 && self.signal.is_of_llm_server() {
            return None;
        }
        let total = self.factor * self.signal.total(gauges);
        let of_one =
            if self.signal.is_shared() { total } else { total / f64::from(gauges.ready.max(1)) };
        Some((
            if matches!(self.spec.across, None | Some(Across::Sum)) { total } else { of_one },
            of_one,
        ))
    }
}

fn usual(name: &str) -> Option<&(&str, Signal, Span)> {
    METRICS.iter().find(|(known, ..)| *known == name)
}

fn usual_names(workload: &Workload) -> impl Iterator<Item = &'static str> {
    let is_llm = workload.llm.is_some();
    METRICS
        .iter()
        .filter(move |(_, signal, _)| is_llm || !signal.is_of_llm_server())
        .map(|row| row.0)
}

/// Fills in what a metric leaves out.
pub fn resolve(metric: &WorkloadMetric, workload: &Workload) -> Result<Feed, Invalid> {
    let (usual, name) = (usual(&metric.name), shorten(&metric.name, 200));
    let signal = metric.signal.or(usual.map(|(_, signal, _)| *signal)).ok_or_else(|| {
        let known = Vec::from_iter(usual_names(workload)).join(", ");
        let message = format!(
            "the simulator does not know what `{name}` measures: give it a `signal` under \
             `metrics` in the workload, or use one of {known}"
        );
        Invalid::new("name", message)
    })?;
    require(workload.llm.is_some() || !signal.is_of_llm_server(), "name", || {
        format!(
            "`{name}` is a metric of an LLM server: give the workload an `llm`, or the metric another `signal`"
        )
    })?;
    let plain = MetricSpec::new(&metric.name);
    let spec = MetricSpec {
        across: metric.across,
        window: metric.window.or(usual.map(|(.., window)| *window)).unwrap_or(plain.window),
        over_window: metric.over_window.unwrap_or_default(),
        max_age: metric.max_age.or(Some(plain.max_age() + workload.metric_delay)),
        depth: metric.depth.or((metric.name == "load").then_some(LOAD_DEPTH)),
        if_empty: Some(0.0),
        if_nan: Some(0.0),
        ..plain
    };
    Ok(Feed { spec, signal, factor: metric.factor.unwrap_or(1.0) })
}

/// A metric of a scaler's definition. The workload says what it measures, or else its query or its
/// name does.
pub fn of_definition(spec: &MetricSpec, workload: &Workload) -> Result<Feed, Invalid> {
    let mut named = SERIES.iter().filter(|(series, _)| spec.query().contains(series));
    let of_query = match (named.next(), named.next(), named.next()) {
        (Some((_, signal)), None, _) => Some(*signal),
        (Some((_, Signal::Running)), Some((_, Signal::Waiting)), None) => {
            Some(Signal::OngoingRequests)
        }
        _ => usual(spec.query()).map(|(_, signal, _)| *signal),
    };
    let own = workload.metrics.iter().find(|metric| metric.name == spec.name).cloned();
    let mut metric =
        own.unwrap_or(WorkloadMetric { name: spec.name.clone(), ..Default::default() });
    metric.signal = metric.signal.or(of_query);
    let averages = spec.query().trim_start().starts_with("avg") && spec.replica_label.is_none();
    let across = metric.across.or(spec.across).or(averages.then_some(Across::Mean));
    Ok(Feed { spec: MetricSpec { across, ..spec.clone() }, ..resolve(&metric, workload)? })
}

/// Those that a definition has, if it lists any. Otherwise the workload's, and then those that the
/// policies may read.
pub fn feeds(
    policies: &[&PolicyInstance],
    workload: &Workload,
    defined: Option<&[MetricSpec]>,
) -> Result<Vec<Feed>, Invalid> {
    let requirements = || policies.iter().map(|instance| &instance.requirements);
    let required = requirements().filter_map(|it| it.for_target(&workload.name));
    let required: Vec<_> = required.flatten().map(|metric| metric.name.as_str()).collect();
    let mut feeds = match defined {
        Some(metrics) => {
            let is_declared = requirements().all(|it| it.for_target(&workload.name).is_some());
            let is_unread = |spec: &MetricSpec| is_declared && !required.contains(&&*spec.name);
            let feeds = metrics.iter().map(|spec| (spec, of_definition(spec, workload)));
            let feeds = feeds.filter(|(spec, feed)| feed.is_ok() || !is_unread(spec));
            feeds.map(|(_, feed)| feed).collect::<Result<Vec<_>, _>>()?
        }
        None => {
            let optional = |it: &&PolicyInstance| match BUILT_INS
                .iter()
                .find(|row| row.0 == it.policy.id().name)
            {
                Some((_, optional)) => optional.to_vec(),
                None => usual_names(workload).collect(),
            };
            let mut metrics = workload.metrics.clone();
            for name in required.iter().copied().chain(policies.iter().flat_map(optional)) {
                if metrics.iter().all(|metric| metric.name != name) {
                    metrics.push(WorkloadMetric { name: name.into(), ..WorkloadMetric::default() });
                }
            }
            metrics.iter().map(|metric| resolve(metric, workload)).collect::<Result<_, _>>()?
        }
    };
    for feed in &mut feeds {
        Requirements::deepen(requirements(), &workload.name, &mut feed.spec);
    }
    Ok(feeds)
}
