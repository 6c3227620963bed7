//! What a target's readings have shown of its servers and their requests.

use forecasting::model::MINUTE;
use forecasting::model::algebra::{blend, share};
use forecasting::model::pack::{Packed, Visitor};

use crate::mix::Mix;
use crate::pool::Role;
use crate::reading::{GENERATION_TOKENS, PROMPT_TOKENS, Reading};
use crate::replica::{Capacity, Replica};
use crate::settings::Settings;

/// After the ready count changes, rates have the old count in them, which fades over this long.
const SETTLING: f64 = 0.75 * MINUTE;
/// A reading teaches nothing while it may be off by more than this share.
const SETTLED: f64 = 0.04;
/// The seconds over which the growth of the queues is measured.
const GROWTH_MEMORY: f64 = 15.0;

#[derive(Default)]
pub struct Servers {
    replica: Replica,
    pub mix: Mix,
    /// The last ready count, and the fading sum of its changes.
    ready: f64,
    unsettled: f64,
    /// A running mean of the requests that they hold, whose change is what they have not ended.
    held: f64,
}

impl Packed for Servers {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        self.replica.visit(visitor);
        self.mix.visit(visitor);
        visitor.each_single([&mut self.ready, &mut self.unsettled, &mut self.held]);
    }
}

impl Servers {
    /// Learns from a reading of one or more replicas, and returns the requests a second that they took in.
    pub fn observe(&mut self, reading: &Reading, ready: f64, role: Role, tick: f64) -> f64 {
        if self.ready == 0.0 {
            self.held = reading.held();
        }
        let change = (ready - std::mem::replace(&mut self.ready, ready)).abs();
        self.unsettled = self.unsettled * (-tick / SETTLING).exp() + change;
        if reading.completed > 0.0 {
            self.mix.follow(reading, ready, tick);
            if self.mix.is_known() && (self.unsettled <= SETTLED * ready || !self.are_known()) {
                match role {
                    Role::Prefill => self.replica.learn_prefill(reading, &self.mix, tick),
                    _ => self.replica.learn(
                        reading,
                        &self.mix,
                        ready,
                        matches!(role, Role::Both),
                        tick,
                    ),
                }
            }
        }
        let before = self.held;
        blend(&mut self.held, reading.held(), share(tick, GROWTH_MEMORY));
        // Long answers end seldom, and none do in a stall. Those that run are load all the same.
        let by_running = match self.are_known() && self.mix.running > 0.0 {
            true => reading.running / self.mix.seconds_running(),
            false => reading.running / MINUTE,
        };
        let taken_in = reading.completed + (self.held - before) / tick;
        taken_in.max(0.5 * reading.completed).max(if reading.completed == 0.0 {
            by_running
        } else {
            0.0
        })
    }

    pub fn are_known(&self) -> bool {
        self.replica.taught > 0.0
    }

    /// It grows each time that the evidence has grown fourfold, from ten minutes to half a day.
    pub fn maturity(&self) -> f64 {
        let growths = (self.replica.taught / (2.5 * MINUTE)).log(4.0);
        growths.floor().clamp(0.0, 4.0) + f64::from(self.are_known())
    }

    /// Of servers that are known.
    pub fn capacity(&self, settings: &Settings, role: Role) -> Capacity {
        match role {
            Role::Prefill => self.replica.prefill_capacity(&self.mix),
            _ => self.replica.capacity(&self.mix, settings, matches!(role, Role::Both)),
        }
    }

    /// Load goes by tokens, so the past is weighed by them and not by its requests.
    pub fn series(&self, capacity: Capacity) -> [(&'static str, f64); 2] {
        [
            (PROMPT_TOKENS, capacity.by_prompts / (capacity.rate * self.mix.input())),
            (GENERATION_TOKENS, (1.0 - capacity.by_prompts) / (capacity.rate * self.mix.output())),
        ]
    }
}
