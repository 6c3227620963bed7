//! A KServe LLMInferenceService: a scaler for its main pool, and one for its prefill pool.

use serde_json::Value;

use crate::field::Field;
use crate::goal::{Goal, MetricTarget};
use crate::object::{Object, is_about_scaling};
use crate::reading::{Reading, Source};
use crate::workload::Workload;
use crate::{Result, hpa, keda};

const LEADER_WORKER_SET: &str = "leaderworkersets.leaderworkerset.x-k8s.io";
/// The metric's name here, vLLM's, and the goal for each replica.
const GOALS: [(&str, &str, f64); 2] =
    [("kv_cache", "vllm:kv_cache_usage_perc", 0.7), ("waiting", "vllm:num_requests_waiting", 2.0)];

pub fn read<'a>(object: &Object<'a>) -> Result<Vec<Workload<'a>>> {
    let mut workloads = Vec::new();
    for (pool, suffix) in
        [(object.spec.clone(), ""), (object.spec.get("prefill").map()?, "-prefill")]
    {
        let scaling = pool.get("scaling").map()?;
        if scaling.is_set() {
            workloads.push(read_pool(object, &pool, &scaling, suffix)?);
            scaling.report_rest();
            scaling.step(format!(
                "to hand over, remove `{}` and set no `replicas`: KServe then deletes its autoscaler, and leaves the count alone",
                scaling.key()
            ));
        }
        _ = pool.get("replicas");
        pool.report_keys(is_about_scaling);
    }
    if workloads.is_empty() {
        object.spec.note("it has no `scaling` of its own, and what `baseRefs` adds cannot be seen");
    }
    Ok(workloads)
}

fn read_pool<'a>(
    object: &Object<'a>,
    pool: &Field<'a>,
    scaling: &Field<'a>,
    suffix: &str,
) -> Result<Workload<'a>> {
    // The pods that serve: each of a Deployment's, or the leader of each group.
    let (kind, name, pods) = match pool.get("worker").is_set() {
        true => (LEADER_WORKER_SET, format!("{}-kserve-mn{suffix}", object.name), "[0-9]+"),
        false => ("deployment", format!("{}-kserve{suffix}", object.name), "[^-]+-[^-]+"),
    };
    let mut workload = object.workload(format!("{kind}/{name}"));
    workload.name += suffix;
    let (min, max) = (scaling.get("minReplicas"), scaling.get("maxReplicas"));
    workload.min = min.count()?.unwrap_or(1);
    workload.max = max.count()?.ok_or_else(|| max.absent())?;
    if scaling.get("keda").is_set() {
        keda::read_scaling(object, &scaling.get("keda").map()?, &min, false, &mut workload)?;
        return Ok(workload);
    }

    let wva = scaling.get("wva").map()?;
    let of_keda = wva.get("keda").get("advanced").get("horizontalPodAutoscalerConfig");
    workload.behavior = hpa::behavior(&wva.get("hpa").get("behavior").or(of_keda.get("behavior")))?;
    wva.change(
        "the Workload Variant Autoscaler's model is not carried over. In its place the scaler aims \
         for 70% of the KV cache and 2 waiting requests a replica, as a `dry_run`: fill in the \
         source's `address`, and compare the two before you hand over",
    );
    workload.dry_run = true;
    let (namespace, pods) =
        (Value::from(object.root.namespace()), Value::from(format!("{name}-{pods}")));
    for (name, series, amount) in GOALS {
        let query = format!("sum({series}{{namespace={namespace}, pod=~{pods}}})");
        let reading = Reading::of(Source::unknown_prometheus(), query);
        workload
            .goals
            .add(Goal::custom("External", name, reading, MetricTarget::each(amount), &wva), &wva)?;
    }
    Ok(workload)
}
