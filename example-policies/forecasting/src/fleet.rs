//! What the policy keeps track of about a target's replicas. Times are in seconds.

use crate::model::Plan;
use crate::model::pack::{Packed, Visitor};
use crate::past::Past;
use crate::terms::LONGEST_START_UP;

/// Until a start-up has been seen.
const ASSUMED_START_UP: f64 = 60.0;

/// How long a new replica takes to serve.
#[derive(Default)]
pub struct StartUp {
    pub seconds: f64,
    /// When the last start-up that is in `seconds` ended; 0 if none was measured.
    measured: f64,
}

impl Packed for StartUp {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.doubles([&mut self.seconds, &mut self.measured]);
    }
}

impl StartUp {
    pub fn update(&mut self, past: Past, now: f64) {
        let offered = || Some(past.target.next_replica().start_up?.as_secs_f64());
        self.measured = self.measured.min(now);
        if let Some(stated) = past.terms.start_up_s.or_else(offered) {
            (self.seconds, self.measured) = (stated, 0.0);
        } else if let Some((took, ended)) = past.start_up(self.measured) {
            // One replica that waited for a node should not be taken for the rule.
            let blended = 0.75 * self.seconds + 0.25 * took.min(2.0 * self.seconds + 30.0);
            self.seconds = if self.measured == 0.0 { took } else { blended };
            self.measured = ended;
        } else if self.measured == 0.0 {
            self.seconds = ASSUMED_START_UP;
        }
        self.seconds = self.seconds.min(LONGEST_START_UP);
    }
}

/// Marks a time when the count was not the policy's, so that misses were not its doing.
const OVERRULED: f64 = -1.0;

/// The last changes of the ready count, since a reading arrives after the time that it is of.
#[derive(Default)]
pub struct Readiness {
    /// Since when, and how many; newest first.
    changes: [(f64, f64); 6],
    proposed: f64,
}

impl Packed for Readiness {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.double(&mut self.proposed);
        for (since, ready) in &mut self.changes {
            visitor.double(since);
            visitor.each_single([ready]);
        }
    }
}

impl Readiness {
    pub fn note(&mut self, now: f64, (desired, ready): (u32, u32), proposal: f64) {
        let followed = std::mem::replace(&mut self.proposed, proposal) == f64::from(desired);
        let ready = if followed { proposal.min(ready.into()) } else { OVERRULED };
        let (since, before) = self.changes[0];
        if ready != before || since > now {
            self.changes.rotate_right(1);
            self.changes[0] = (now, ready);
        }
    }

    pub fn at(&self, time: f64) -> Option<f64> {
        let (since, ready) = self.changes.iter().find(|(since, _)| *since <= time)?;
        (*since != 0.0 && *ready != OVERRULED).then_some(*ready)
    }
}

/// The most that the first reading of a lull counts for.
const MOMENT: f64 = 15.0;

/// For how long there have been too many replicas, or no load.
#[derive(Default)]
pub struct Lull {
    pub surplus_for: f64,
    /// The most that was worth keeping in that time.
    pub peak: f64,
    pub idle_for: f64,
    /// The count at the last step.
    desired: f64,
}

impl Packed for Lull {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.each_single([
            &mut self.surplus_for,
            &mut self.peak,
            &mut self.idle_for,
            &mut self.desired,
        ]);
    }
}

impl Lull {
    pub fn note(&mut self, plan: &Plan, load: f64, desired: u32, elapsed: f64) {
        if plan.after_gap {
            *self = Self::default();
        }
        // However long the tick, one reading shows only a moment.
        let longer =
            |so_far: f64| so_far + if so_far > 0.0 { elapsed } else { elapsed.min(MOMENT) };
        self.idle_for = if load > 0.0 { 0.0 } else { longer(self.idle_for) };
        let desired = f64::from(desired);
        let has_shrunk = std::mem::replace(&mut self.desired, desired) > desired;
        if has_shrunk || plan.worth_keeping >= desired {
            (self.surplus_for, self.peak) = (0.0, 0.0);
        }
        if plan.worth_keeping < desired {
            self.surplus_for = longer(self.surplus_for);
            self.peak = self.peak.max(plan.worth_keeping);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_counts_are_known() {
        let mut readiness = Readiness::default();
        for (now, desired, proposal) in
            [(1.0, 10, 10.0), (2.0, 10, 8.0), (3.0, 8, 30.0), (4.0, 9, 30.0)]
        {
            readiness.note(now, (desired, desired), proposal);
        }
        let ready = [0.5, 1.5, 2.5, 3.5, 4.5].map(|time| readiness.at(time));
        assert_eq!(ready, [None, None, Some(8.0), Some(8.0), None]);
    }
}
