//! All that the guard needs to know of a target. It is recorded with a decision, so that the
//! verdict can be reached again.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Rule, Ruling};
use crate::model::{Phase, Replica};
use crate::spec::{Guardrails, Pace};
use crate::target::{Observation, Pin, TargetState};
use crate::time::{Span, Timestamp};
use crate::world::World;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Standing")]
pub struct GuardInput {
    pub target: String,
    pub desired: u32,
    pub min: u32,
    pub max: u32,
    /// What on the platform has narrowed `min` or `max`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub narrowed_by: Option<String>,
    pub guardrails: Guardrails,
    pub last_up: Option<Timestamp>,
    pub last_down: Option<Timestamp>,
    /// Time since the last rise that does not count toward a cooldown: the controller was down,
    /// and only the wall clock says for how long.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub downtime_since_up: Span,
    /// The same since the last change in either direction.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub downtime_since_change: Span,
    /// Replicas added within the period of the upward rate limit.
    pub added: u32,
    /// Replicas removed within the period of the downward rate limit.
    pub removed: u32,
    /// Which metric is missing, and why.
    pub missing_metric: Option<String>,
    /// Which metric has been missing for as long as the guardrail `outage` waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outage: Option<String>,
    pub unavailable_until: Option<Timestamp>,
    pub chooses_replicas: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group_size: Option<NonZeroU32>,
    /// For a pool, and only for a pool: the nodes that may be removed, the least useful first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removable_nodes: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price_per_hour: Option<f64>,
    /// The scaler's, for all of its targets together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost_per_hour: Option<f64>,
    pub switched_off: bool,
    pub pin: Option<Pin>,
    /// Why nothing may be changed now, whatever is allowed.
    pub hold: Option<Ruling>,
}

impl GuardInput {
    /// `hold` is what stops the whole scaler, if anything does.
    pub fn of(
        world: &World,
        target: &TargetState,
        seen: &Observation,
        now: Timestamp,
        hold: Option<&Ruling>,
    ) -> Self {
        let (spec, history) = (&target.spec, &target.history);
        let moved = |up, pace: Pace| pace.rate.map_or(0, |rate| history.moved(up, now, rate.per));
        // A target with no metric of its own is sized from the others'.
        let missing_metric = match target.metrics.is_empty() {
            true => world.targets.iter().find_map(|other| other.missing_metric(now)),
            false => target.missing_metric(now),
        };
        let blocked = || target.blocked().map(|why| Ruling::new(Rule::Blocked, why));
        let busy =
            || target.busy.then(|| Ruling::new(Rule::Busy, "the last change is not confirmed yet"));
        let pin = target.pin.filter(|pin| pin.until > now);
        let lifted_max = pin.filter(|pin| pin.above_max).map_or(0, |pin| pin.replicas);
        let own = (spec.min, spec.max.max(lifted_max));
        let (min, max) = seen.narrowed(own.0, own.1);
        let narrower = seen.bounds.as_ref().filter(|_| (min, max) != own);
        Self {
            target: spec.name.clone(),
            desired: seen.desired,
            min,
            max,
            narrowed_by: narrower.map(|bounds| bounds.owner.clone()),
            guardrails: spec.guardrails.clone(),
            last_up: history.last_up(),
            last_down: history.last_down(),
            downtime_since_up: history.downtime_since_up(),
            downtime_since_change: history.downtime_since_change(),
            added: moved(true, spec.guardrails.up),
            removed: moved(false, spec.guardrails.down),
            missing_metric,
            outage: outage(world, target, now),
            unavailable_until: seen.offer.unavailable_until.filter(|until| *until > now),
            chooses_replicas: seen.chooses_replicas,
            removable_nodes: seen.pool.then(|| removable(&seen.replicas)),
            group_size: seen.group_size,
            price_per_hour: target.price_per_hour(),
            max_cost_per_hour: None,
            switched_off: target.is_switched_off(),
            pin,
            hold: hold.cloned().or_else(blocked).or_else(busy),
        }
    }
}

fn outage(world: &World, target: &TargetState, now: Timestamp) -> Option<String> {
    let outage = target.spec.guardrails.outage.as_ref()?;
    let watched =
        if target.metrics.is_empty() { &world.targets } else { std::slice::from_ref(target) };
    let mut metrics =
        watched.iter().flat_map(|it| &it.metrics).filter(|it| outage.watches(it.spec()));
    metrics.find_map(|metric| {
        let length = metric.missing_for(now).filter(|length| *length >= outage.after)?;
        Some(format!("`{}` has been missing for {}", metric.spec().name, length.whole_seconds()))
    })
}

fn is_zero(span: &Span) -> bool {
    *span == Span::ZERO
}

fn removable(nodes: &[Replica]) -> Vec<String> {
    let runs_nothing = |node: &&Replica| match node.phase {
        Phase::Pending | Phase::Failed => true,
        Phase::Running => node.idle_since.is_some(),
        Phase::Stopping => false,
    };
    let mut nodes: Vec<_> = nodes.iter().filter(|it| !it.protected).filter(runs_nothing).collect();
    nodes.sort_by_key(|node| (node.phase != Phase::Failed, node.ready, node.idle_since));
    nodes.into_iter().map(|node| node.id.clone()).collect()
}
