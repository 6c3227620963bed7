//! What was simulated, in words.

use trimtab_core::text::printable;

use super::figures::number;
use crate::simulate::{Role, Simulation, Target};

/// A topic, and a line about it.
pub fn setting(simulation: &Simulation) -> Vec<(&'static str, String)> {
    let (workload, targets) = (simulation.workload(), simulation.targets());
    let mut timing = format!("tick {}, metric delay {}", workload.tick, workload.metric_delay);
    if workload.warm_up.0 > 0 {
        timing += &format!(", warm-up {}", workload.warm_up);
    }
    let mut lines = Vec::new();
    for target in targets {
        if targets.len() > 1 {
            lines.push(("Target", printable(&target.workload.name).into_owned()));
        }
        let own = &target.workload;
        let scaling = format!(
            "{} to {} replicas at {} an hour, start-up {}, {timing}",
            own.min, own.max, own.price_per_hour, own.start_up
        );
        let load = format!("{}, {}", simulation.length(), load(target));
        lines.extend([("Load", load), ("Service", service(target)), ("Scaling", scaling)]);
    }
    lines
}

fn load(target: &Target) -> String {
    let Target { workload, trace, .. } = target;
    let (mean, peak) = (number(trace.mean_rate()), number(trace.peak_rate()));
    let mut load = format!("{mean} requests a second on average, {peak} at peak");
    if let Some(scale) = workload.load.scale.filter(|scale| *scale != 1.0) {
        load += &format!(" (the trace times {})", number(scale));
    }
    if !workload.from.is_empty() {
        load += &format!(
            ", from {}",
            printable(&Vec::from_iter(workload.from.keys().cloned()).join(" and "))
        );
    }
    if workload.llm.is_some() {
        let mix = target.mean_mix();
        load += &format!(", of {} tokens in and {} out", number(mix.input), number(mix.output));
    }
    load
}

fn service(target: &Target) -> String {
    let workload = &target.workload;
    let waiting = match workload.carry_over {
        true => format!("queue timeout {}", workload.queue_timeout()),
        false => "no queue".to_owned(),
    };
    let Some(llm) = &workload.llm else {
        return format!(
            "{} a request, {} at once on a replica, objective {}, {waiting}",
            workload.service_time(),
            workload.concurrency(),
            workload.latency_objective(),
        );
    };
    let role = match llm.role {
        Role::Both => "",
        Role::Prefill => " for prefill",
        Role::Decode => " for decode",
    };
    format!(
        "{}{role}, up to {} such requests a second on a replica, objectives {} to the first token and {} between tokens, {waiting}",
        llm.profile.as_deref().unwrap_or("an LLM server"),
        number(target.replica_rate()),
        llm.ttft_objective(),
        llm.tbt_objective(),
    )
}
