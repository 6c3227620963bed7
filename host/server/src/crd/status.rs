//! What an object says of itself. The doc comments of [`Status`] are the CRD's descriptions.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use trimtab_core::guard::Ruling;
use trimtab_core::operation::OperationStatus;
use trimtab_core::text::{printable, shorten};
use trimtab_core::{Rule, Span, Tick, Timestamp, Verdict};
use trimtab_platforms::kubernetes::scalers::{Notice, ScalerObject};

use super::admit::{Admission, Entry};
use crate::event::Event;

/// A message may hold a figure that changes with each tick, which alone is worth a write this often.
const REWORD_EVERY: Span = Span::minutes(1);
const MAX_NOTICES: usize = 16;
const MAX_MESSAGE_BYTES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this is about.
    pub observed_generation: i64,
    /// Accepted, Ready, MetricsAvailable and Limited.
    pub conditions: Vec<Condition>,
    /// Empty while they cannot be read.
    pub targets: Vec<TargetStatus>,
    /// When Trimtab last changed a count.
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub last_scale_time: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    /// True, False or Unknown.
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TargetStatus {
    pub name: String,
    /// The count that it had at the last tick, whoever set it.
    pub replicas: u32,
    /// The count that the policy and the guardrails arrived at, in a dry run too.
    pub wanted: u32,
}

/// What has been heard of a running scaler.
#[derive(Default)]
pub struct News {
    /// Its last tick, or why there was none.
    last: Option<Result<Arc<Tick>, String>>,
    /// Why the last change failed, for as long as one is wanted.
    failure: Option<String>,
    scaled: Option<Timestamp>,
    pub notices: Vec<Notice>,
}

impl News {
    pub fn hear(&mut self, event: Event) {
        match event {
            Event::Ticked { tick, .. } => {
                if tick.verdicts.iter().all(|verdict| verdict.allowed == verdict.before) {
                    self.failure = None;
                }
                self.last = Some(Ok(tick));
            }
            Event::Unreadable { why, .. } => self.last = Some(Err(why.to_string())),
            Event::OperationEnded(it) if it.status == OperationStatus::Failed => {
                self.failure = Some(it.last_error.clone().unwrap_or_default());
            }
            Event::OperationEnded(it) if it.status == OperationStatus::Confirmed => {
                (self.failure, self.scaled) = (None, it.finished);
                let resource = it.target.split_once('/').map_or(&*it.target, |(_, rest)| rest);
                let message = format!("{resource} from {} to {}: {}", it.from, it.to, it.reason);
                let message = printable(&message).into();
                self.notices.drain(..self.notices.len().saturating_sub(MAX_NOTICES - 1));
                self.notices.push(Notice { warning: false, reason: "Scaled".into(), message });
            }
            _ => {}
        }
    }

    pub fn redefined(&mut self) {
        (self.last, self.failure) = (None, None);
    }
}

/// A condition's status, reason and message.
struct Finding(Option<bool>, &'static str, String);

impl Status {
    pub fn of(object: &ScalerObject) -> Self {
        let stored = object.status.as_ref().and_then(|it| serde_json::from_str(it.get()).ok());
        stored.unwrap_or_default()
    }

    /// The status to write, if it has changed.
    pub fn next(entry: &Entry, news: &News, now: Timestamp) -> Option<Self> {
        let (old, generation) = (&entry.status, entry.object.generation);
        let accepted = acceptance(entry)?;
        let was_accepted = old.condition("Accepted").is_some_and(|it| it.status == "True");
        // After a restart, what was said stands until the first tick.
        if entry.admission == Admission::Accepted
            && news.last.is_none()
            && (old.observed_generation == generation && was_accepted)
        {
            return None;
        }
        let tick = news.last.as_ref().and_then(|last| last.as_deref().ok());
        let ready = match accepted {
            Finding(Some(true), ..) => readiness(entry, news),
            Finding(_, reason, ref message) => Finding(Some(false), reason, message.clone()),
        };
        let findings = [("Accepted", accepted), ("Ready", ready)].into_iter().chain(
            tick.into_iter()
                .flat_map(|it| [("MetricsAvailable", metrics(it)), ("Limited", limits(it))]),
        );
        let condition = |(kind, Finding(holds, reason, message)): (&str, Finding)| {
            let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
            let unchanged = old.condition(kind).filter(|it| it.status == status);
            Condition {
                r#type: kind.into(),
                status: status.into(),
                reason: reason.into(),
                message: shorten(&printable(&message), MAX_MESSAGE_BYTES),
                observed_generation: generation,
                last_transition_time: unchanged
                    .map_or(now.floor(Span::seconds(1)), |it| it.last_transition_time),
            }
        };
        let target = |verdict: &Verdict| TargetStatus {
            name: verdict.target.clone(),
            replicas: verdict.before,
            wanted: verdict.allowed,
        };
        let new = Self {
            observed_generation: generation,
            conditions: findings.map(condition).collect(),
            targets: tick.iter().flat_map(|tick| &tick.verdicts).map(target).collect(),
            last_scale_time: news
                .scaled
                .map(|at| at.floor(Span::seconds(1)))
                .or(old.last_scale_time),
        };
        let may_reword = now.since(entry.reported) >= REWORD_EVERY;
        (new != *old && (may_reword || new.unworded() != old.unworded())).then_some(new)
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    fn unworded(&self) -> Self {
        let mut status = self.clone();
        status.conditions.iter_mut().for_each(|condition| condition.message.clear());
        status
    }

    pub fn as_patch(&self) -> Value {
        serde_json::to_value(self).expect("a status always serializes")
    }

    /// An Event for each trouble that is new.
    pub fn notices_since(&self, old: &Self) -> impl Iterator<Item = Notice> {
        let is_new = |new: &&Condition| {
            let same = |it: &Condition| {
                (&it.reason, it.observed_generation) == (&new.reason, new.observed_generation)
            };
            new.status == "False" && !old.condition(&new.r#type).is_some_and(same)
        };
        let troubles =
            ["Ready", "MetricsAvailable"].into_iter().filter_map(|it| self.condition(it));
        troubles.filter(is_new).map(|condition| Notice {
            warning: true,
            reason: condition.reason.clone(),
            message: condition.message.clone(),
        })
    }
}

fn acceptance(entry: &Entry) -> Option<Finding> {
    let (reason, why) = match &entry.admission {
        Admission::Pending => return None,
        Admission::Accepted => return Some(Finding(Some(true), "Accepted", String::new())),
        Admission::Invalid(why) => ("Invalid", why),
        Admission::Conflict(why) => ("Conflict", why),
    };
    let meanwhile = if entry.running.is_some() { " (the last good spec still runs)" } else { "" };
    Some(Finding(Some(false), reason, format!("{why}{meanwhile}")))
}

/// The first of `rules` that applied to a target, under its reason.
fn first_of(tick: &Tick, rules: &[(Rule, &'static str)]) -> Option<(&'static str, String)> {
    let rulings = || {
        let limits =
            tick.verdicts.iter().flat_map(|it| it.rules.iter().map(|rule| (&it.target, rule)));
        // A hold is among a verdict's rules only while it stops a change.
        limits.chain(tick.standings.iter().filter_map(|it| Some((&it.target, it.hold.as_ref()?))))
    };
    rules.iter().find_map(|(rule, reason)| {
        let (target, Ruling { detail, .. }) = rulings().find(|(_, it)| it.rule == *rule)?;
        Some((*reason, format!("{target}: {detail}")))
    })
}

fn readiness(entry: &Entry, news: &News) -> Finding {
    const TROUBLES: &[(Rule, &str)] = &[
        (Rule::JournalDown, "JournalDown"),
        (Rule::Blocked, "Blocked"),
        (Rule::BackedOff, "PolicyFault"),
        (Rule::SwitchedOff, "SwitchedOff"),
    ];
    let tick = match &news.last {
        None => return Finding(None, "Starting", "waiting for its first tick".into()),
        Some(Err(why)) => return Finding(Some(false), "Unreadable", why.clone()),
        Some(Ok(tick)) => tick,
    };
    let trouble = first_of(tick, TROUBLES)
        .or_else(|| Some(("PolicyFault", tick.fault()?.message.clone())))
        .or_else(|| Some(("ScaleFailed", news.failure.clone()?)));
    let dry_run = entry.running.as_ref().is_some_and(|it| it.spec.dry_run);
    match trouble {
        Some((reason, message)) => Finding(Some(false), reason, message),
        None if tick.skipped.is_some() => Finding(Some(true), "Paused", String::new()),
        None => Finding(Some(true), if dry_run { "DryRun" } else { "Active" }, String::new()),
    }
}

fn metrics(tick: &Tick) -> Finding {
    let required = tick
        .standings
        .iter()
        .find_map(|it| Some(format!("{}: {}", it.target, it.missing_metric.as_ref()?)));
    match required {
        Some(message) => Finding(Some(false), "MetricMissing", message),
        None => Finding(Some(true), "Available", String::new()),
    }
}

fn limits(tick: &Tick) -> Finding {
    const LIMITS: &[(Rule, &str)] = &[
        (Rule::Pinned, "Pinned"),
        (Rule::Max, "Max"),
        (Rule::Min, "Min"),
        (Rule::MetricMissing, "MetricMissing"),
        (Rule::Cooldown, "Cooldown"),
        (Rule::Rate, "Rate"),
        (Rule::Step, "Step"),
    ];
    match first_of(tick, LIMITS) {
        Some((reason, message)) => Finding(Some(true), reason, message),
        None => Finding(Some(false), "WithinLimits", String::new()),
    }
}
