//! The simulated platform: replicas that take time to start, and stop at once, the last to be ready first.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_core::model::{Container, Offer, Phase, Quantity, Reading, Replica};
use trimtab_core::target::Observation;
use trimtab_core::{Span, Timestamp};

use super::workload::Workload;

const CONTAINER: &str = "app";

/// The replicas of one scale-up are ready at no more than this many different times.
const MOST_BATCHES: u32 = 8;

/// A duration, or a range such as 2m..6m, over which replicas are spread evenly.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct StartUp {
    pub shortest: Span,
    pub longest: Span,
}

impl From<Span> for StartUp {
    fn from(span: Span) -> Self {
        Self { shortest: span, longest: span }
    }
}

impl TryFrom<String> for StartUp {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (shortest, longest) = text.split_once("..").unwrap_or((&text, &text));
        let (shortest, longest) =
            (Span::from_str(shortest.trim())?, Span::from_str(longest.trim())?);
        (shortest <= longest)
            .then_some(Self { shortest, longest })
            .ok_or("a range goes from the shorter time to the longer".into())
    }
}

impl fmt::Display for StartUp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.shortest == self.longest {
            true => self.longest.fmt(out),
            false => write!(out, "{}..{}", self.shortest, self.longest),
        }
    }
}

impl From<StartUp> for String {
    fn from(start_up: StartUp) -> Self {
        start_up.to_string()
    }
}

/// Replicas that were asked for together, and are ready together.
#[derive(Clone, Copy, Debug)]
struct Batch {
    count: u32,
    started: Timestamp,
    ready_at: Timestamp,
}

#[derive(Clone, Debug)]
pub struct Fleet {
    start_up: StartUp,
    /// Where in that range the last batch fell, from 0 to 1.
    place: f64,
    price_per_hour: f64,
    /// In the order in which they are ready.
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
        let ready_at = now - Span::hours(1);
        Self {
            start_up: workload.start_up,
            price_per_hour: workload.price_per_hour,
            batches: vec![Batch { count, started: ready_at - workload.start_up.longest, ready_at }],
            place: 0.0,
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
        self.batches.get(self.ready_batches).map(|batch| batch.ready_at)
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
            self.start(now, desired - self.desired);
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

    fn start(&mut self, now: Timestamp, count: u32) {
        let StartUp { shortest, longest } = self.start_up;
        let parts = if shortest == longest { 1 } else { count.min(MOST_BATCHES) };
        for part in 0..parts {
            // Steps of the golden ratio cover a range evenly, with no random numbers.
            self.place = (self.place + 0.618_034).fract();
            let ready_at =
                now + shortest + Span((self.place * (longest.0 - shortest.0) as f64) as u64);
            let batch = Batch { count: (count + part) / parts, started: now, ready_at };
            self.batches.insert(self.batches.partition_point(|it| it.ready_at <= ready_at), batch);
        }
    }

    /// With `listed`, it has an entry for each replica.
    pub fn observation(&self, listed: bool) -> Observation {
        let offer = Offer {
            capacity: one_core(),
            price_per_hour: Some(self.price_per_hour),
            start_up: Some(self.start_up.longest),
            unavailable_until: None,
        };
        let counts = Observation { ready: self.ready, offer, ..Observation::steady(self.desired) };
        if !listed {
            return counts;
        }
        let starts = self.batches.iter().flat_map(|batch| (0..batch.count).map(move |_| batch));
        let replicas = (0..).zip(starts).map(|(index, batch)| {
            let ready = index < self.ready;
            Replica {
                id: id(index),
                phase: if ready { Phase::Running } else { Phase::Pending },
                ready,
                started: Some(batch.started),
                ready_changed: Some(if ready { batch.ready_at } else { batch.started }),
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
