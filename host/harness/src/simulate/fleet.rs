//! The simulated platform: replicas that take time to start, and stop at once, newest first.

use trimtab_core::model::{Container, Offer, Phase, Quantity, Reading, Replica};
use trimtab_core::target::Observation;
use trimtab_core::{Span, Timestamp};

use super::workload::Workload;

const CONTAINER: &str = "app";

/// Replicas that were asked for together.
#[derive(Clone, Copy, Debug)]
struct Batch {
    count: u32,
    started: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Fleet {
    start_up: Span,
    price_per_hour: f64,
    /// Oldest first, so the ready ones come first.
    batches: Vec<Batch>,
    ready_batches: usize,
    desired: u32,
    ready: u32,
}

fn id(index: u32) -> String {
    format!("replica-{index}")
}

fn one_core() -> Vec<Quantity> {
    vec![Quantity { name: "cpu".into(), amount: 1.0 }]
}

impl Fleet {
    /// Its replicas have been ready for an hour, so no policy takes them for new.
    pub fn new(workload: &Workload, now: Timestamp, count: u32) -> Self {
        let started = now - workload.start_up - Span::hours(1);
        Self {
            start_up: workload.start_up,
            price_per_hour: workload.price_per_hour,
            batches: vec![Batch { count, started }],
            ready_batches: 1,
            desired: count,
            ready: count,
        }
    }

    /// All of these are billed.
    pub fn desired(&self) -> u32 {
        self.desired
    }

    pub fn ready(&self) -> u32 {
        self.ready
    }

    pub fn next_ready(&self) -> Option<Timestamp> {
        self.batches.get(self.ready_batches).map(|batch| batch.started + self.start_up)
    }

    /// Returns whether any replica became ready.
    pub fn advance(&mut self, now: Timestamp) -> bool {
        let before = self.ready;
        while self.next_ready().is_some_and(|at| at <= now) {
            self.ready += self.batches[self.ready_batches].count;
            self.ready_batches += 1;
        }
        self.ready != before
    }

    pub fn scale(&mut self, now: Timestamp, desired: u32) {
        if desired > self.desired {
            self.batches.push(Batch { count: desired - self.desired, started: now });
        }
        let mut surplus = self.desired.saturating_sub(desired);
        while let Some(newest) = self.batches.last_mut().filter(|_| surplus > 0) {
            let stopped = newest.count.min(surplus);
            newest.count -= stopped;
            surplus -= stopped;
            if newest.count == 0 {
                self.batches.pop();
            }
        }
        self.desired = desired;
        self.ready = self.ready.min(desired);
        self.ready_batches = self.ready_batches.min(self.batches.len());
        self.advance(now);
    }

    /// With `listed`, it has an entry for each replica.
    pub fn observation(&self, listed: bool) -> Observation {
        let offer = Offer {
            capacity: one_core(),
            price_per_hour: Some(self.price_per_hour),
            start_up: Some(self.start_up),
            unavailable_until: None,
        };
        let counts = Observation { ready: self.ready, offer, ..Observation::steady(self.desired) };
        if !listed {
            return counts;
        }
        let starts = self.batches.iter().flat_map(|batch| (0..batch.count).map(|_| batch.started));
        let replicas = (0..).zip(starts).map(|(index, started)| {
            let ready = index < self.ready;
            Replica {
                id: id(index),
                phase: if ready { Phase::Running } else { Phase::Pending },
                ready,
                started: Some(started),
                ready_changed: Some(if ready { started + self.start_up } else { started }),
                capacity: one_core(),
                ..Replica::default()
            }
        });
        let container =
            |index| Container { replica: id(index), name: CONTAINER.into(), requests: one_core() };
        let containers = (0..self.desired).map(container).collect();
        Observation { replicas: replicas.collect(), containers, ..counts }
    }

    /// The same value for each of the `measured` replicas that is still there.
    pub fn readings(&self, measured: u32, at: Timestamp, window: Span, value: f64) -> Vec<Reading> {
        let reading =
            |index| Reading { replica: id(index), container: CONTAINER.into(), at, window, value };
        (0..measured.min(self.ready)).map(reading).collect()
    }
}
