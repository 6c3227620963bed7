//! A KEDA ScaledObject.

mod adapter;
mod cron;
mod modifiers;
mod queues;
mod trigger;

use serde_json::json;
use trimtab_core::Span;
use trimtab_core::spec::Outage;

use crate::field::Field;
use crate::members::Idling;
use crate::object::{Object, reference};
use crate::workload::{HPA_TICK, Workload};
use crate::{Result, hpa};
pub use adapter::is_served;
pub use trigger::CREDENTIALS;

const DEFAULT_COOLDOWN_S: u32 = 300;
const ANNOTATION: &str = "autoscaling.keda.sh";

pub fn read<'a>(object: &Object<'a>) -> Result<Vec<Workload<'a>>> {
    let spec = &object.spec;
    let target = spec.get("scaleTargetRef").map()?;
    let mut workload = object.workload(reference(&target, Some("Deployment"))?);
    // It says where `...FromEnv` keys look, and those are reported themselves.
    target.get("envSourceContainerName").skip();
    let (min, max) = (spec.get("minReplicaCount"), spec.get("maxReplicaCount"));
    (workload.min, workload.max) = (min.count()?.unwrap_or(0), max.count()?.unwrap_or(100));
    max.note_default("`max` is KEDA's default, 100");

    let min_active = workload.min;
    read_scaling(object, spec, &min, true, &mut workload)?;
    pauses(object, &mut workload)?;
    let restores = spec.get("advanced").get("restoreToOriginalReplicaCount");
    if restores.flag(false)? {
        restores.change(
            "with `restoreToOriginalReplicaCount`, deleting the ScaledObject resets the count to \
             what it was before KEDA: set it to false first",
        );
    }
    spec.report_rest();

    if workload.paused {
        object.root.step("as you hand over, remove `paused` and `paused-replicas`, with which KEDA serves no metrics");
    }
    if workload.min < min_active {
        object.root.step(
            "as you hand over, set `minReplicaCount` to the idle count and remove \
             `idleReplicaCount`: Trimtab stays within the bounds of KEDA's HPA",
        );
    }
    hand_over(
        object,
        &object.name,
        workload.goals.0.iter().any(|goal| is_served(&goal.reading.metric)),
    );
    object.report_owner();
    Ok(vec![workload])
}

/// The keys that a ScaledObject shares with KServe's LLMInferenceService. `keda_stays` is whether
/// the ScaledObject can outlive the handover, to serve metrics.
pub fn read_scaling<'a>(
    object: &Object<'a>,
    spec: &Field<'a>,
    min: &Field<'a>,
    keda_stays: bool,
    workload: &mut Workload<'a>,
) -> Result<()> {
    let advanced = spec.get("advanced").map()?;
    let config = advanced.get("horizontalPodAutoscalerConfig").map()?;
    config.get("name").ignore("no HPA is made");
    workload.behavior = hpa::behavior(&config.get("behavior"))?;

    let triggers = spec.get("triggers").items()?;
    let triggers = triggers.into_iter().enumerate().map(trigger::Trigger::new);
    let (resources, others): (Vec<_>, Vec<_>) =
        triggers.collect::<Result<Vec<_>>>()?.into_iter().partition(trigger::Trigger::is_resource);
    resources.iter().try_for_each(|it| it.add_resource(workload))?;
    let modifiers = advanced.get("scalingModifiers").map()?;
    if modifiers.get("formula").text()?.is_some() {
        modifiers::read(object, &modifiers, &others, workload)?;
    } else {
        modifiers.skip();
        others.iter().try_for_each(|it| it.add(object, keda_stays, workload))?;
    }

    idling(spec, min, workload)?;
    cron::extend(&spec.get("triggers"), workload);
    fallback(&spec.get("fallback").map()?, workload)
}

/// KEDA takes a workload to 0, or to its idle count, by itself and not through its HPA.
pub fn idling(spec: &Field<'_>, min: &Field<'_>, workload: &mut Workload<'_>) -> Result<()> {
    let (cooldown, polling) = (spec.get("cooldownPeriod"), spec.get("pollingInterval"));
    let (idle, initial) = (spec.get("idleReplicaCount"), spec.get("initialCooldownPeriod"));
    let min_active = workload.min.max(1);
    let idle_count = idle.count()?.unwrap_or(workload.min);
    if idle_count < min_active && workload.can_wake() {
        min.note_default("`min` is KEDA's default, 0");
        workload.min = idle_count;
        let after_s = cooldown.count()?.unwrap_or(DEFAULT_COOLDOWN_S);
        workload.idling = Some(Idling { after_s, min_active });
        // So that it wakes as soon as it did.
        let polling = polling.count()?.map(|seconds| Span::seconds(seconds.max(1).into()));
        workload.tick = polling.map_or(HPA_TICK, |polling| polling.min(HPA_TICK));
        if initial.count()?.is_some_and(|seconds| seconds > after_s) {
            initial.leave("a new scaler waits only for `cooldownPeriod`");
        }
    } else {
        if idle_count < min_active && !workload.goals.0.is_empty() {
            min.change(format!(
                "`min` is {min_active}: cpu and memory cannot wake a target that has no pods"
            ));
        }
        workload.min = min_active;
        [cooldown, polling, initial]
            .iter()
            .for_each(|it| it.ignore("the workload never goes idle"));
    }
    // KEDA raises a count that someone set to 0, which an HPA does not.
    workload.guardrails.return_to_min = workload.min > 0;
    Ok(())
}

fn fallback(fallback: &Field<'_>, workload: &mut Workload<'_>) -> Result<()> {
    if !fallback.is_set() {
        return Ok(());
    }
    if workload.composite.is_none() && !workload.goals.0.iter().any(|goal| goal.can_wake()) {
        fallback.ignore("KEDA does not apply it to cpu and memory, and a schedule cannot fail");
        return Ok(());
    }
    let (replicas, behavior) = (fallback.get("replicas"), fallback.get("behavior"));
    let replicas = replicas.count()?.ok_or_else(|| replicas.absent())?.min(workload.max);
    let failures = fallback.get("failureThreshold").count()?.unwrap_or(0);
    let never_lowers =
        || format!("a higher count is held, where KEDA's `fallback` lowered it to {replicas}");
    match behavior.text()?.as_deref() {
        None | Some("static") => fallback.change(never_lowers()),
        Some("currentReplicasIfHigher") => {}
        // Holding the count is what a missing metric does anyway.
        Some("currentReplicas") => return Ok(()),
        Some("currentReplicasIfLower") => {
            fallback.change(never_lowers());
            return Ok(());
        }
        Some(_) => {
            fallback.leave("while a metric is missing, the count holds or grows");
            return Ok(());
        }
    }
    // From the first failed read to the one that reaches the threshold.
    let after = workload.tick.times(failures.saturating_sub(1).into()).min(Span::days(1));
    workload.guardrails.outage = Some(Outage { after, replicas, metric: None });
    Ok(())
}

fn pauses(object: &Object<'_>, workload: &mut Workload<'_>) -> Result<()> {
    let annotation = |name| object.annotations.get(&format!("{ANNOTATION}/{name}"));
    let (paused, pinned) = (annotation("paused"), annotation("paused-replicas"));
    workload.paused = pinned.is_set() || paused.flag(false)?;
    pinned.leave("the scaler is `paused` at whatever count it finds");
    for (name, direction) in [("paused-scale-in", "scaleDown"), ("paused-scale-out", "scaleUp")] {
        if annotation(name).flag(false)? {
            let behavior = workload.behavior.get_or_insert(json!({}));
            behavior[direction]["selectPolicy"] = "Disabled".into();
        }
    }
    hpa::enable_if_handed_over(&object.root, workload);
    let skips_behavior =
        workload.idling.is_some() || workload.schedule.is_some() || workload.composite.is_some();
    for name in ["paused-scale-in", "paused-scale-out"] {
        if annotation(name).flag(false)? && skips_behavior && !workload.dry_run {
            workload.lose(&annotation(name), "it would not stop idling, waking or a formula");
        }
    }
    Ok(())
}

pub fn hand_over(object: &Object<'_>, scaled_object: &str, serves_metrics: bool) {
    object.root.step(format!(
        "to hand over, with KEDA 2.18 or later: {} annotate scaledobject {scaled_object} \
         {ANNOTATION}/paused-scale-in=true {ANNOTATION}/paused-scale-out=true",
        object.kubectl()
    ));
    object.root.step(match serves_metrics {
        true => format!(
            "keep the ScaledObject `{scaled_object}`: the scaler reads its metrics through KEDA"
        ),
        false => format!(
            "the scaler reads nothing through KEDA, so the ScaledObject `{scaled_object}` can go \
             once `trimtab status` shows the scaler as ok, and out of its dry run"
        ),
    });
}
