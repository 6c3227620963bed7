//! The policies of a workload's scaler: `hpa` for its goals, and a `formula` for each thing that
//! KEDA adds to an HPA.

use serde_json::{Map, Value, json};
use trimtab_core::member::{MemberSpec, Part};
use trimtab_core::spec::{MetricSpec, Settings};

use crate::field::number;
use crate::goal::Goal;
use crate::output::free_name;
use crate::reading::Reading;
use crate::workload::{Knative, Workload};

/// The workload falls to its `min` when it has been inactive for a while.
#[derive(PartialEq)]
pub struct Idling {
    pub after_s: u32,
    pub min_active: u32,
}

pub struct Schedule {
    pub time_zone: String,
    pub windows: Vec<Window>,
}

/// Between two cron expressions.
pub struct Window {
    pub start: String,
    pub end: String,
    pub replicas: u32,
}

impl Window {
    fn is_open(&self) -> String {
        format!("during({}, {})", json!(self.start), json!(self.end))
    }
}

/// One value, computed from several metrics.
pub struct Composite {
    pub terms: Vec<Term>,
    pub inputs: Vec<(String, Reading)>,
    /// For each replica.
    pub goal: f64,
    pub activation: f64,
}

pub enum Term {
    Metric(String),
    Text(String),
}

/// A metric's highest value in the last `seconds`.
fn peak(metric: &str, seconds: u32) -> String {
    let metric = format!("metrics[{}]", Value::from(metric));
    if seconds == 0 { metric } else { format!("peak({metric}, \"{seconds}s\")") }
}

impl Composite {
    /// A formula keeps no state, so its value at the metrics' peaks stands in for its own peak.
    fn peak(&self, seconds: u32) -> String {
        let written = self.terms.iter().map(|term| match term {
            Term::Metric(name) => peak(name, seconds),
            Term::Text(text) => text.clone(),
        });
        format!("({})", written.collect::<String>())
    }

    fn is_active(&self, idling: &Idling) -> String {
        format!("{} > {}", self.peak(idling.after_s), self.activation)
    }

    fn replicas(&self, workload: &Workload<'_>) -> String {
        let count = format!("{} / {}", self.peak(workload.down_window_s()), self.goal);
        match &workload.idling {
            Some(idling) => {
                format!("{} ? max({count}, {}) : min", self.is_active(idling), idling.min_active)
            }
            None => count,
        }
    }
}

impl Schedule {
    fn replicas(&self, least: u32) -> String {
        let floor = |it: &Window| format!("{} ? {} : min", it.is_open(), least.max(it.replicas));
        match &self.windows[..] {
            [only] => floor(only),
            several => format!("max({})", Vec::from_iter(several.iter().map(floor)).join(", ")),
        }
    }
}

fn member(name: &str, policy: &str, settings: Settings) -> MemberSpec {
    MemberSpec { name: name.into(), ..MemberSpec::sole(policy, settings) }
}

/// Also gives the target's metrics, and adds their sources to `sources`.
pub fn of(
    workload: &Workload<'_>,
    sources: &mut Map<String, Value>,
) -> (Vec<MemberSpec>, Vec<MetricSpec>) {
    if let Some(Knative { settings, metric, reading }) = &workload.knative {
        return (
            vec![member("load", "knative", settings.clone())],
            vec![reading.spec(metric, sources)],
        );
    }
    let Workload { goals, schedule, composite, idling, .. } = workload;
    let inputs = composite.iter().flat_map(|composite| &composite.inputs);
    let mut metrics: Vec<_> = inputs.map(|(name, reading)| reading.spec(name, sources)).collect();
    let reads = add_metrics(workload, &mut metrics, sources);

    // cpu counts while anything keeps the workload active, and `hpa` knows only of its own metrics.
    // So beside a formula it does not idle: a cap takes the workload down when nothing is active.
    let has_formula = schedule.is_some() || composite.is_some();
    let capped = idling.as_ref().filter(|_| has_formula && goals.0.iter().any(Goal::is_resource));
    let formula = |name: &str, replicas: String| {
        let zone = schedule.as_ref().filter(|_| replicas.contains("during("));
        let zone = zone.map(|it| ("time_zone".into(), it.time_zone.clone().into()));
        member(
            name,
            "formula",
            zone.into_iter().chain([("replicas".into(), replicas.into())]).collect(),
        )
    };
    let mut members = Vec::new();
    if !goals.0.is_empty() {
        members.push(member("load", "hpa", hpa_settings(workload, &reads, capped.is_some())));
    }
    members.extend(composite.as_ref().map(|it| formula("composite", it.replicas(workload))));
    let least = idling.as_ref().map_or(0, |idling| idling.min_active);
    members.extend(schedule.as_ref().map(|it| formula("cron", it.replicas(least))));
    if let Some(idling) = capped {
        let active = is_active(workload, &reads, idling);
        if least > 1 {
            members.push(formula("active", format!("default({active} ? {least} : min, desired)")));
        }
        let cap = formula("idle", format!("default({active} ? max : min, max)"));
        members.push(MemberSpec { part: Part::Cap, ..cap });
    }
    (members, metrics)
}

/// Returns the name of the metric that each goal reads.
fn add_metrics(
    workload: &Workload<'_>,
    metrics: &mut Vec<MetricSpec>,
    sources: &mut Map<String, Value>,
) -> Vec<String> {
    let goals = &workload.goals.0;
    let mut reads = Vec::new();
    for goal in goals {
        let is_reserved = |name: &str| goals.iter().any(|it| it.is_resource() && it.name == name);
        let is_taken = |name: &str| is_reserved(name) || metrics.iter().any(|it| it.name == name);
        let name =
            if goal.is_resource() { goal.name.clone() } else { free_name(&goal.name, is_taken) };
        if metrics.iter().all(|it| it.name != name) {
            // With no pods it has no value, which is no fault.
            let optional = workload.min == 0 && !goal.can_wake();
            metrics.push(MetricSpec { optional, ..goal.reading.spec(&name, sources) });
        }
        reads.push(name);
    }
    reads
}

fn hpa_settings(workload: &Workload<'_>, reads: &[String], is_capped: bool) -> Settings {
    let goals = &workload.goals.0;
    let idling = workload.idling.as_ref().filter(|_| !is_capped);
    let entry = |(goal, reads): (&Goal, &String)| {
        let mut entry = goal.entry(reads);
        if idling.is_some() && goal.activation > 0.0 {
            entry["activation"] = number(goal.activation);
        }
        entry
    };
    let mut settings = Settings::new();
    settings.insert("metrics".into(), goals.iter().zip(reads).map(entry).collect());
    settings.extend(workload.behavior.clone().map(|behavior| ("behavior".into(), behavior)));
    if let Some(Idling { after_s, min_active }) = idling {
        settings.insert("idle_after_s".into(), json!(after_s));
        settings
            .extend((*min_active > 1).then(|| ("min_active_replicas".into(), json!(min_active))));
    }
    if is_capped && !goals.iter().any(Goal::can_wake) {
        settings.insert("hold_at_zero".into(), true.into());
    }
    settings
}

fn is_active(workload: &Workload<'_>, reads: &[String], idling: &Idling) -> String {
    let windows = workload.schedule.iter().flat_map(|it| &it.windows).map(Window::is_open);
    let waking = workload.goals.0.iter().zip(reads).filter(|(goal, _)| goal.can_wake());
    let above =
        waking.map(|(goal, name)| format!("{} > {}", peak(name, idling.after_s), goal.activation));
    let composite = workload.composite.iter().map(|composite| composite.is_active(idling));
    Vec::from_iter(windows.chain(above).chain(composite)).join(" || ")
}
