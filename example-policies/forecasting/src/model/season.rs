//! What the load did at this time of day on earlier days, and on this day of earlier weeks.

use std::ops::RangeInclusive;

use super::DAY;
use super::pack::{Packed, Visitor};

/// The step at which the host keeps weeks of a series, in seconds.
pub const SLOT: f64 = 300.0;
/// Each cycle's length in days, and how many rounds of it are looked at.
const CYCLES: [(i64, i64); 2] = [(1, 7), (7, 4)];
/// In slots: a noisy cycle shows only in means over about this long.
const SMOOTHING: i64 = 6;
/// How far back it looks, in seconds.
pub const REACH: f64 = 28.0 * DAY + (SMOOTHING + 1) as f64 * SLOT;

/// The mean load of each slot in a range that has one, oldest first.
pub type Past<'a> = &'a dyn Fn(RangeInclusive<i64>) -> Vec<(i64, f64)>;

pub fn slot(time: f64) -> i64 {
    (time / SLOT).floor() as i64
}

/// What is usual between now and the time that is forecast. All are 0 without a past.
#[derive(Clone, Copy, Default)]
pub struct Cycle {
    /// The change from the one slot to the other.
    pub step: f64,
    /// The change from the stretch before now to the stretch around then.
    pub drift: f64,
    /// The load then.
    pub level: f64,
    /// 1 if there was a past to go by.
    pub known: f64,
}

impl Cycle {
    pub fn times(self, trust: f64) -> Self {
        Self {
            step: trust * self.step,
            drift: trust * self.drift,
            known: trust * self.known,
            ..self
        }
    }
}

#[derive(Default)]
pub struct Season {
    /// The slots of now and of the forecast that `cycles` are for.
    slots: [f64; 2],
    /// Daily, then weekly.
    pub cycles: [Cycle; 2],
}

impl Packed for Season {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.doubles(self.slots.each_mut());
        for Cycle { step, drift, level, known } in &mut self.cycles {
            visitor.each_single([step, drift, level, known]);
        }
    }
}

impl Season {
    /// Reads the past only when either time has moved to another slot.
    pub fn look(&mut self, now: f64, then: f64, past: Past) {
        let (from, to) = (slot(now), slot(then));
        if self.slots != [from as f64, to as f64] {
            self.slots = [from as f64, to as f64];
            self.cycles = CYCLES.map(|(days, rounds)| {
                let shifts = (1..=rounds).map(|round| round * days * slot(DAY));
                usual(
                    shifts.filter_map(|shift| one_round(from - shift, to - shift, past)).collect(),
                )
            });
        }
    }
}

fn one_round(from: i64, to: i64, past: Past) -> Option<Cycle> {
    let loads = past(from - SMOOTHING..=to + SMOOTHING / 2);
    let mean = |slots: RangeInclusive<i64>| {
        let inside = loads.iter().filter(|(slot, _)| slots.contains(slot));
        let (sum, count) = inside.fold((0.0, 0.0), |(sum, n), (_, load)| (sum + load, n + 1.0));
        (count > 0.0).then(|| sum / count)
    };
    let before = mean(from - SMOOTHING..=from)?;
    let around = mean(to - SMOOTHING / 2..=to + SMOOTHING / 2)?;
    let level = mean(to..=to).unwrap_or(around);
    let step = level - mean(from..=from).unwrap_or(level);
    Some(Cycle { step, drift: around - before, level, known: 1.0 })
}

/// Leaves out the extremes, so that one day's incident is not expected again on the next.
fn usual(rounds: Vec<Cycle>) -> Cycle {
    let middle = |part: fn(&Cycle) -> f64| {
        let values = || rounds.iter().map(part);
        let (low, high) = (values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max));
        match rounds.len() {
            0 => 0.0,
            1 | 2 => 0.0_f64.max(low).min(high),
            count => (values().sum::<f64>() - low - high) / (count - 2) as f64,
        }
    };
    Cycle {
        step: middle(|cycle| cycle.step),
        drift: middle(|cycle| cycle.drift),
        level: middle(|cycle| cycle.level),
        known: middle(|cycle| cycle.known),
    }
}
