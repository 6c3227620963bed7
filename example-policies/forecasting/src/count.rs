//! From a plan to a count, and the reason for it.

use std::time::Duration;

use trimtab_sdk::Target;

use crate::fleet::Lull;
use crate::model::{MINUTE, Plan, Step};
use crate::terms::Terms;

/// Less load than this is too little to shrink on.
const LEAST_AGE: f64 = 3.0 * MINUTE;

pub struct Advice {
    pub replicas: f64,
    /// What makes it differ from the count that is wanted.
    pub(crate) why: &'static str,
    pub(crate) plan: Plan,
    pub(crate) start_up: f64,
    pub(crate) objective: f64,
}

impl Advice {
    /// The rest of a reason that starts with the load, in units of which a replica serves `per_replica`.
    pub fn explain(&self, per_replica: f64) -> String {
        let Self { replicas, why, plan, .. } = self;
        let mut reason = format!(
            "{}; forecast {} in {} s, plus headroom {} for an objective of {}%, at {} a replica{}: wants {}",
            if plan.surprised { ", far above what was foreseen" } else { "" },
            short(plan.forecast * per_replica),
            self.start_up.round() as u32,
            short(plan.headroom * per_replica),
            short(self.objective * 100.0),
            short(per_replica),
            if plan.clearing { ", and a backlog to clear" } else { "" },
            plan.wanted as u64,
        );
        if *replicas != plan.wanted {
            reason += &format!("; {why} makes it {}", *replicas as u64);
        }
        reason
    }
}

/// The count, and what would make it differ from the one that is wanted. `age` is the model's.
pub fn of(
    target: &Target,
    terms: Terms,
    lull: &mut Lull,
    age: f64,
    step: Step,
    plan: Plan,
) -> (f64, &'static str) {
    let (desired, young) = (f64::from(target.desired), age < LEAST_AGE);

    // Headroom alone neither keeps an idle target up nor wakes it.
    let quiet = step.load == 0.0 && plan.forecast < 0.5;
    let just_grew = || target.scaled_up_within(Duration::from_secs_f64(step.lead));
    let long_enough = terms.idle.is_some_and(|idle| lull.idle_for >= idle.as_secs_f64());
    if target.min == 0 && quiet && (target.desired == 0 || long_enough && !young && !just_grew()) {
        return (0.0, "having no load");
    }

    if plan.wanted >= desired {
        (plan.wanted, "")
    } else if plan.worth_keeping >= desired {
        (desired, "keeping what may soon be needed")
    } else if young {
        (desired, "having seen too little to shrink")
    } else if lull.surplus_for < terms.scale_down_delay.as_secs_f64() {
        (desired, "the scale-down delay")
    } else {
        // The delay starts again only once the count has fallen, which in a dry run it never does.
        (std::mem::take(&mut lull.peak).min(desired), "keeping what may soon be needed")
    }
}

/// To about three digits, or in few characters however large or small it is.
pub fn short(value: f64) -> String {
    match value {
        100.0..1e12 => (value.round() as u64).to_string(),
        10.0..100.0 => ((value * 10.0).round() / 10.0).to_string(),
        0.0 | 0.005..10.0 => ((value * 100.0).round() / 100.0).to_string(),
        _ => format!("{value:.1e}"),
    }
}
