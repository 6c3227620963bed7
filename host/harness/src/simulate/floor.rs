//! The least that serving the load can cost.

use std::collections::VecDeque;

use serde::Serialize;

use super::Simulation;
use super::scorecard::ratio;
use super::target::Target;

/// The cost with replicas that start at once, come in fractions, and are never idle above `min`.
/// Work may wait until its time-out for idle ones. So only a run that drops requests can cost less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Floor {
    pub cost: f64,
    pub replica_hours: f64,
    pub mean_replicas: f64,
    /// The share of load that even `max` replicas could not serve.
    pub above_capacity: f64,
}

impl Simulation {
    /// Of all targets together.
    pub fn floor(&self) -> Floor {
        self.targets.iter().map(|it| self.floor_of(it)).fold(Floor::default(), |sum, next| Floor {
            cost: sum.cost + next.cost,
            replica_hours: sum.replica_hours + next.replica_hours,
            mean_replicas: sum.mean_replicas + next.mean_replicas,
            above_capacity: sum.above_capacity.max(next.above_capacity),
        })
    }

    fn floor_of(&self, target: &Target) -> Floor {
        let (workload, length) = (&target.workload, self.length().0);
        let (min, max) = (f64::from(workload.min), f64::from(workload.max));
        let (mut billed_ms, mut all_work, mut above) = (0.0, 0.0, 0.0);
        // Work in replica-milliseconds, each part with the time by which it must be served.
        let mut waiting = VecDeque::<(u64, f64)>::new();
        let mut from = workload.warm_up.0;
        while from < length {
            let until = self.step_end(from).min(length);
            let (load, span) = (target.load(from, until), (until - from) as f64);
            all_work += load * span;
            above += (load - max).max(0.0) * span;
            waiting.push_back((until + workload.queue_timeout().0, load * span));

            let mut served = 0.0;
            while let Some((deadline, work)) = waiting.front_mut() {
                let part =
                    if *deadline <= until { *work } else { work.min(min * span - served).max(0.0) };
                served += part;
                *work -= part;
                if *work > 0.0 {
                    break;
                }
                waiting.pop_front();
            }
            billed_ms += served.clamp(min * span, max * span);
            from = until;
        }
        let replica_hours = billed_ms / 3_600_000.0;
        Floor {
            cost: replica_hours * workload.price_per_hour,
            replica_hours,
            mean_replicas: billed_ms / (length - workload.warm_up.0) as f64,
            above_capacity: ratio(above, all_work),
        }
    }
}
