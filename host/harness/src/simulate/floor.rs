//! The cost of a scaler that knew the future.

use std::collections::VecDeque;

use serde::Serialize;

use super::Simulation;
use super::scorecard::replicas_for;

/// The cheapest way never to be short of ready replicas: it acts on the same ticks, within the same
/// `min` and `max`, and pays for every start-up. It keeps no headroom, and heeds no guardrail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Floor {
    pub cost: f64,
    pub replica_hours: f64,
    pub mean_replicas: f64,
    /// The share of load that even `max` replicas could not serve.
    pub above_capacity: f64,
}

impl Simulation {
    pub fn floor(&self) -> Floor {
        let workload = &self.workload;
        let (tick, length, warm_up) = (workload.tick.0, self.length().0, workload.warm_up.0);
        let (ticks, lead) = (length.div_ceil(tick), workload.start_up.0.div_ceil(tick));
        let (mut billed_ms, mut all_load, mut above) = (0.0, 0.0, 0.0);
        // A replica is billed from `lead` ticks before it is needed, so each tick pays for the
        // highest need in that window. These are the ticks that may yet be the highest.
        let mut highest = VecDeque::<(u64, u32)>::new();
        for ahead in 0..ticks + lead {
            let mut need = workload.min;
            let (mut from, end) = (ahead * tick, ((ahead + 1) * tick).min(length));
            while from < end {
                let until = self.step_end(from).min(end);
                let load = self.rate(from, until) / workload.replica_rate();
                need = need.max(replicas_for(load).min(workload.max));
                if from >= warm_up {
                    all_load += load * (until - from) as f64;
                    above += (load - f64::from(workload.max)).max(0.0) * (until - from) as f64;
                }
                from = until;
            }
            while highest.back().is_some_and(|(_, other)| *other <= need) {
                highest.pop_back();
            }
            highest.push_back((ahead, need));
            let Some(now) = ahead.checked_sub(lead) else { continue };
            if highest[0].0 < now {
                highest.pop_front();
            }
            let scored = ((now + 1) * tick).min(length).saturating_sub((now * tick).max(warm_up));
            billed_ms += f64::from(highest[0].1) * scored as f64;
        }
        let replica_hours = billed_ms / 3_600_000.0;
        Floor {
            cost: replica_hours * workload.price_per_hour,
            replica_hours,
            mean_replicas: billed_ms / (length - warm_up) as f64,
            above_capacity: if all_load > 0.0 { above / all_load } else { 0.0 },
        }
    }
}
