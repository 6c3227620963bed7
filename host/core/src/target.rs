//! All that the host knows of one target.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::metric::MetricState;
use crate::model::{self, Cause, Container, Offer, Replica, Sample, ScaleEvent};
use crate::series::Series;
use crate::spec::TargetSpec;
use crate::time::{Span, Timestamp};

/// What a platform reported of a target at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub desired: u32,
    pub current: u32,
    pub ready: u32,
    pub replicas: Vec<Replica>,
    pub containers: Vec<Container>,
    pub offer: Offer,
    /// Whether the platform can be told which replicas to remove.
    pub chooses_replicas: bool,
    /// Its replicas are nodes: it shrinks only by named ones, and never by a busy one.
    pub pool: bool,
    /// Why the count must not be changed, such as another autoscaler owning it.
    pub blocked: Option<String>,
    /// Bounds that something else on the platform enforces, so that a count outside them is undone.
    pub bounds: Option<OutsideBounds>,
    /// The platform starts replicas only in groups of this size, so the count must be a multiple.
    pub group_size: Option<NonZeroU32>,
    /// A fault on the platform that does not stop scaling but needs an operator, with its remedy.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OutsideBounds {
    pub min: u32,
    pub max: u32,
    /// Such as "the HorizontalPodAutoscaler `web`".
    pub owner: String,
}

impl Observation {
    /// The part of a target's bounds that the platform allows. If there is none, it is blocked.
    pub fn narrowed(&self, min: u32, max: u32) -> (u32, u32) {
        let narrowed = self.bounds.as_ref().map(|it| (min.max(it.min), max.min(it.max)));
        narrowed.filter(|(min, max)| min <= max).unwrap_or((min, max))
    }

    /// A target with all its replicas ready, and nothing more known of them.
    pub fn steady(replicas: u32) -> Self {
        Self { desired: replicas, current: replicas, ready: replicas, ..Self::default() }
    }
}

/// An operator's count, which stands in for the policy's until a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub replicas: u32,
    pub until: Timestamp,
    /// It lifts `max` to its count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub above_max: bool,
}

#[derive(Clone, Debug)]
pub struct TargetState {
    pub spec: TargetSpec,
    /// The last observation, or why there is none. A target that cannot be read is not scaled.
    seen: Result<Observation, String>,
    pub history: History,
    /// In the order of the spec.
    pub metrics: Vec<MetricState>,
    /// The ready count over time, for people to look at.
    pub ready: Series,
    /// An earlier change has not been settled, so the count may be about to move.
    pub busy: bool,
    pub pin: Option<Pin>,
}

impl TargetState {
    pub fn new(spec: TargetSpec) -> Self {
        Self {
            metrics: spec.metrics().iter().cloned().map(MetricState::new).collect(),
            spec,
            seen: Err("it has not been read yet".into()),
            history: History::default(),
            ready: Series::new(Span::ZERO, Span::hours(1)),
            busy: false,
            pin: None,
        }
    }

    pub fn seen(&self) -> Result<&Observation, &str> {
        self.seen.as_ref().map_err(String::as_str)
    }

    /// Takes an observation, and returns the event if someone else changed the count.
    pub fn observe(&mut self, now: Timestamp, observation: Observation) -> Option<ScaleEvent> {
        let reason = "changed on the platform, not by this controller";
        let event = self.history.record(now, observation.desired, Cause::Outside, reason).cloned();
        self.history.settle(now, observation.ready);
        self.ready.push(Sample { at: now, value: observation.ready.into() });
        self.seen = Ok(observation);
        event
    }

    /// Brings the last observation up to date with what we did since. The count is `confirm`'s job.
    pub fn revise(&mut self, revised: Observation) {
        if let Ok(seen) = &mut self.seen {
            *seen = revised;
        }
    }

    pub fn mark_unreadable(&mut self, why: String) {
        self.seen = Err(why);
    }

    /// Records a change of ours, once the platform has confirmed it.
    pub fn confirm(
        &mut self,
        at: Timestamp,
        replicas: u32,
        cause: Cause,
        reason: &str,
    ) -> Option<ScaleEvent> {
        if let Ok(observation) = &mut self.seen {
            observation.desired = replicas;
        }
        self.history.record(at, replicas, cause, reason).cloned()
    }

    /// Why the count cannot be changed, if it cannot.
    pub fn blocked(&self) -> Option<String> {
        let (seen, TargetSpec { min, max, .. }) = (self.seen.as_ref().ok()?, &self.spec);
        let unfit = seen.group_size.filter(|size| max - *max % *size < *min).map(|size| {
            format!(
                "its replicas start in groups of {size}, and no multiple of that lies between min \
                 {min} and max {max}: change the bounds"
            )
        });
        let apart = seen.bounds.as_ref().filter(|it| it.max < *min || *max < it.min).map(|it| {
            format!(
                "{} keeps it from {} to {}, which leaves no count between min {min} and max {max}: \
                 change the bounds of either",
                it.owner, it.min, it.max
            )
        });
        seen.blocked.clone().or(apart).or(unfit)
    }

    /// Whether someone else has set the count to 0, below `min`, and it is to stay there.
    pub fn is_switched_off(&self) -> bool {
        let emptied_by_us = self.history.last().is_some_and(|event| event.cause != Cause::Outside);
        let stays_off = self.spec.min > 0 && !self.spec.guardrails.return_to_min;
        self.seen().is_ok_and(|seen| seen.desired == 0) && stays_off && !emptied_by_us
    }

    /// The target's own, or else the platform's.
    pub fn price_per_hour(&self) -> Option<f64> {
        self.spec.price_per_hour.or_else(|| self.seen().ok()?.offer.price_per_hour)
    }

    pub fn metric(&self, name: &str) -> Option<&MetricState> {
        self.metrics.iter().find(|metric| metric.spec().name == name)
    }

    pub fn metric_mut(&mut self, name: &str) -> Option<&mut MetricState> {
        self.metrics.iter_mut().find(|metric| metric.spec().name == name)
    }

    /// Says which required metric is missing and why, if any is.
    pub fn missing_metric(&self, now: Timestamp) -> Option<String> {
        self.metrics.iter().filter(|metric| !metric.spec().optional).find_map(|metric| {
            let why = metric.latest(now).err()?;
            Some(format!("`{}` is missing: {why}", metric.spec().name))
        })
    }

    /// The target as a policy sees it.
    pub fn for_policy(&self, now: Timestamp, seen: &Observation) -> model::Target {
        let metric = |metric: &MetricState| model::Metric {
            name: metric.spec().name.clone(),
            latest: metric.latest(now).ok(),
        };
        let (min, max) = seen.narrowed(self.spec.min, self.spec.max);
        model::Target {
            name: self.spec.name.clone(),
            desired: seen.desired,
            current: seen.current,
            ready: seen.ready,
            min,
            max,
            last_scale_up: self.history.last_up(),
            last_scale_down: self.history.last_down(),
            metrics: self.metrics.iter().map(metric).collect(),
        }
    }
}
