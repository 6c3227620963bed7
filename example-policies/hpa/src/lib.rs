//! The algorithm of Kubernetes' HorizontalPodAutoscaler, for each target of the scaler on its own.

mod behavior;
mod idle;
mod metric;
mod pods;
mod quantity;
mod recommend;
mod settings;
#[cfg(test)]
mod tests;

use trimtab_sdk::{Context, Decision, Policy, Proposal, RequiredMetric, Result, Target};

use behavior::Windows;
use idle::{Activity, Idling};
use metric::{Goal, Metric};
use pods::Pods;
use recommend::{Calculator, Recommendation};
use settings::Settings;

/// Recommendations kept for one window, and for those of all targets in one direction. They bound
/// the fuel of a call, and keep the state within its default limit.
const KEPT_FOR_ONE: usize = 128;
const KEPT_FOR_ALL: usize = 768;

struct Hpa;

impl Policy for Hpa {
    type Settings = Settings;
    /// By the target's name.
    type State = Vec<(String, Windows)>;

    fn decide(context: &Context, settings: &Settings, state: &mut Self::State) -> Result<Decision> {
        let default = [Metric::default_cpu()];
        let metrics = settings.metrics.as_deref().unwrap_or(&default);
        let mut previous = std::mem::take(state);
        let mut decision = Decision::new();
        for target in context.targets() {
            let (name, mut windows) = match previous.iter().position(|(it, _)| *it == target.name) {
                Some(index) => previous.swap_remove(index),
                None => (target.name.clone(), Windows::starting_at(context.now(), target.desired)),
            };
            let mut proposal = match settings.idling(target) {
                Some(idling) => {
                    propose_or_idle(context, target, settings, metrics, &mut windows, &idling)
                }
                None => propose(context, target, settings, metrics, &mut windows),
            };
            if settings.metrics.is_none() {
                proposal.reason += " (no settings, so the default: cpu at 80%)";
            }
            decision.push(proposal);
            state.push((name, windows));
        }
        Ok(decision)
    }

    fn required_metrics(settings: &Settings, _: &str) -> Option<Vec<RequiredMetric>> {
        let default = [Metric::default_cpu()];
        let metrics = settings.metrics.as_deref().unwrap_or(&default);
        Some(metrics.iter().map(|metric| RequiredMetric::new(&metric.reads)).collect())
    }

    fn validate(settings: &Settings) -> Result<()> {
        Ok(settings.validate()?)
    }

    fn schema() -> Option<String> {
        Some(include_str!("settings.schema.json").to_owned())
    }
}

trimtab_sdk::export_policy!(Hpa);

fn propose_or_idle(
    context: &Context,
    target: &Target,
    settings: &Settings,
    metrics: &[Metric],
    windows: &mut Windows,
    idling: &Idling,
) -> Proposal {
    if idling.replicas > target.max {
        return target.unable(format!("idle_replicas is above max {}", target.max));
    }
    let is_idle = target.desired <= idling.replicas;
    match idle::activity(context, target, metrics, &mut windows.quiet) {
        // With `min` at the active count there is nothing to idle at, and cpu must still size it.
        _ if idling.replicas >= idling.min_active => {}
        Activity::Inactive(length) if is_idle || length >= idling.after => {
            return target
                .propose(idling.replicas, "idle: no metric is above its activation threshold");
        }
        Activity::Unknown(why) if is_idle => return target.unable(format!("holding: {why}")),
        _ => {}
    }
    let mut proposal = propose(context, target, settings, metrics, windows);
    if proposal.replicas < idling.min_active.into() {
        proposal.replicas = idling.min_active.into();
        proposal.reason += &format!("; not being idle makes it {}", idling.min_active);
    }
    proposal
}

fn propose(
    context: &Context,
    target: &Target,
    settings: &Settings,
    metrics: &[Metric],
    windows: &mut Windows,
) -> Proposal {
    match target.desired {
        0 if target.min > 0 => return target.hold("at 0 replicas, which switches scaling off"),
        0 if settings.hold_at_zero => {
            return target.propose(0, "at 0, until another policy wakes it");
        }
        desired if desired > target.max => return target.propose(target.max, "above max"),
        desired if desired < target.min => return target.propose(target.min, "below min"),
        _ => {}
    }

    let now = context.now();
    let needs_pods = metrics.iter().any(|metric| !matches!(metric.goal, Goal::TotalPerPod(_)));
    let replicas = if needs_pods { target.replicas() } else { Vec::new() };
    let calculator = Calculator { target, pods: Pods::new(target, &replicas), settings, now };
    let Recommendation { mut replicas, mut reason } = match calculator.highest(metrics) {
        Ok(recommendation) => recommendation,
        Err(why) => return target.hold(why),
    };

    let mut adjust = |replicas: &mut u32, to: u32, by: &str| {
        if std::mem::replace(replicas, to) != to {
            reason += &format!("; {by} makes it {to}");
        }
    };
    if replicas == 0 && target.min == 0 && !metrics.iter().any(Metric::can_wake) {
        adjust(&mut replicas, 1, "having no Object or External metric to wake it");
    }
    windows.skip_gap(context, target.desired, settings);
    let room = (KEPT_FOR_ALL / context.targets().len()).clamp(2, KEPT_FOR_ONE);
    let stable = windows.stabilize(now, replicas, target.desired, settings, room);
    adjust(&mut replicas, stable, "the stabilization window");
    let (limited, by) = behavior::limit_rate(target, now, replicas, settings);
    adjust(&mut replicas, limited, &by);
    target.propose(replicas, reason)
}
