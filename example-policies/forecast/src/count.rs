//! From a plan to a count, and the reason for it.

use std::time::Duration;

use trimtab_sdk::{Proposal, Target};

use crate::memory::Memory;
use crate::model::{MINUTE, Plan, Step};
use crate::settings::Settings;

/// Less load than this is too little to shrink on.
const LEAST_AGE: f64 = 3.0 * MINUTE;

pub fn propose(
    target: &Target,
    settings: &Settings,
    memory: &mut Memory,
    (value, step): (f64, Step),
    plan: Plan,
) -> Proposal {
    let Settings { metric, per_replica, objective, .. } = settings;
    let mut reason = format!(
        "{metric} at {}{}; forecast {} in {} s, plus headroom {} for an objective of {}%, \
         at {} a replica: wants {}",
        short(value),
        if plan.surprised { ", far above what was foreseen" } else { "" },
        short(plan.forecast * per_replica),
        memory.start_up.seconds.round() as u32,
        short(plan.headroom * per_replica),
        short(objective * 100.0),
        short(*per_replica),
        plan.wanted as u64,
    );
    let (replicas, why) = count(target, settings, memory, step, plan);
    if replicas != plan.wanted {
        reason += &format!("; {why} makes it {}", replicas as u64);
    }
    target.propose(replicas, reason)
}

/// The count, and what would make it differ from the one that is wanted.
fn count(
    target: &Target,
    settings: &Settings,
    memory: &mut Memory,
    step: Step,
    plan: Plan,
) -> (f64, &'static str) {
    let (lull, desired) = (&mut memory.lull, f64::from(target.desired));
    lull.note(&plan, step.load, target.desired, step.tick);
    let young = memory.model.age < LEAST_AGE;
    let just_grew = target.scaled_up_within(Duration::from_secs_f64(step.lead));

    // Headroom alone neither keeps an idle target up nor wakes it.
    let quiet = step.load == 0.0 && plan.forecast < 0.5;
    let long_enough = lull.idle_for >= settings.idle_s.as_secs_f64() && !young && !just_grew;
    if target.min == 0 && quiet && (long_enough || target.desired == 0) {
        return (0.0, "having no load");
    }

    let (replicas, why) = if plan.wanted >= desired {
        (plan.wanted, "")
    } else if plan.worth_keeping >= desired {
        (desired, "keeping what may soon be needed")
    } else if young {
        (desired, "having seen too little to shrink")
    } else if just_grew {
        (desired, "having just grown")
    } else if lull.surplus_for < settings.scale_down_delay_s.as_secs_f64() {
        (desired, "the scale-down delay")
    } else {
        let peak = lull.peak.min(desired);
        lull.end_surplus();
        (peak, "keeping what may soon be needed")
    };
    if replicas < 1.0 { (1.0, "recent load") } else { (replicas, why) }
}

/// To about three digits, or in few characters however large or small it is.
fn short(value: f64) -> String {
    match value {
        100.0..1e12 => (value.round() as u64).to_string(),
        10.0..100.0 => ((value * 10.0).round() / 10.0).to_string(),
        0.0 | 0.005..10.0 => ((value * 100.0).round() / 100.0).to_string(),
        _ => format!("{value:.1e}"),
    }
}
