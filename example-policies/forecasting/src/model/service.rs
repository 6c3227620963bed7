//! How requests fare on the ready replicas: the backlog, and what it takes to be on time.
//!
//! Lateness has three causes. A shortage of replicas is the forecast's fault, and teaches the budget.
//! Without one, lateness that more replicas would cure teaches the margin, and the rest the floor.

use super::algebra::{blend, share};
use super::pack::{Packed, Visitor};
use super::{DAY, HOUR, MINUTE, Step};

/// Requests are taken to give up after this long, which bounds the backlog.
const TIMEOUT: f64 = 30.0;
/// A backlog of this many seconds is left to clear by itself while few are measured to be late.
const HARMLESS: f64 = 5.0;
const FEW: f64 = 0.1;
/// The replica-seconds that are worth paying to end a late second of one replica's load.
const URGENCY: f64 = 8.0;
const MOST_TO_CLEAR: f64 = 0.6;

/// For this long after a shortage, a measure of lateness may still show it.
const AFTERMATH: f64 = 3.0 * MINUTE;
/// Above 0, the margin is the share by which load is taken to be heavier than measured.
/// Below 0, it takes away from the spare replicas, down to a tenth.
const MARGINS: (f64, f64) = (-0.025, 0.5);
/// The margin moves by this much an hour for lateness of one objective, up to the second.
const MARGIN_RATE: f64 = 0.05;
const MOST_EXCESS: f64 = 5.0;
/// The share of the objective that is left to chance waits.
const BY_CHANCE: f64 = 0.1;
/// With this many times the replicas that the load needs, lateness is not for lack of them.
const AMPLE: f64 = 1.15;

#[derive(Default)]
pub struct Service {
    /// In replica-seconds of work.
    backlog: f64,
    /// Of the present step, and so not saved.
    spare: f64,
    since_shortage: f64,
    margin: f64,
    /// The share that is late with no shortage, and with ample replicas.
    unexplained: f64,
    floor: f64,
}

impl Packed for Service {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.doubles([&mut self.margin, &mut self.floor]);
        visitor.each_single([&mut self.backlog, &mut self.since_shortage, &mut self.unexplained]);
    }
}

impl Service {
    fn heaviness(&self) -> f64 {
        1.0 + self.margin.max(0.0)
    }

    fn spare(&self) -> f64 {
        self.spare * (1.0 - 0.9 * self.margin.min(0.0) / MARGINS.0)
    }

    pub fn replicas_for(&self, load: f64) -> f64 {
        (load * self.heaviness() + self.spare()).ceil()
    }

    pub fn is_short(&self, load: f64, replicas: f64) -> bool {
        load > 0.0 && load * self.heaviness() + 0.5 * self.spare() > replicas
    }

    /// The part of the objective that shortages may use.
    pub fn left_of(&self, objective: f64) -> f64 {
        (objective - self.floor).max(0.25 * objective)
    }

    /// Returns the share of the step's requests that a shortage made late, if that is known.
    pub fn observe(&mut self, step: Step, elapsed: f64) -> Option<f64> {
        self.spare = step.spare;
        let before = std::mem::take(&mut self.backlog);
        let (load, ready) = (step.load, step.ready?);
        let estimate = before + (load - ready / self.heaviness()) * elapsed;
        self.backlog = step.backlog.unwrap_or(estimate.clamp(0.0, TIMEOUT * load.max(ready)));
        let is_short = before > 0.0 || self.is_short(load, ready);
        self.since_shortage = if is_short { 0.0 } else { self.since_shortage + elapsed };
        // What has not been needed for a day or so goes, and so does what nothing measures now.
        let fading = if step.late.is_some() { self.margin.max(0.0) } else { self.margin };
        self.margin -= fading * share(elapsed, DAY);
        Some(match step.late {
            None => f64::from(is_short),
            Some(late) if self.since_shortage < AFTERMATH => (late - self.floor).max(0.0),
            Some(late) => {
                self.learn(step, late, ready, elapsed);
                0.0
            }
        })
    }

    fn learn(&mut self, Step { load, objective, .. }: Step, late: f64, ready: f64, elapsed: f64) {
        // With no load, no request is late however slow the service.
        if load == 0.0 {
            return;
        }
        if ready >= load * (AMPLE * self.heaviness()).min(1.0 + 0.9 * MARGINS.1) + self.spare {
            let ordinary = late.min(self.floor + 10.0 * objective);
            blend(&mut self.floor, ordinary, share(elapsed, 3.0 * HOUR));
        }
        blend(&mut self.unexplained, late, share(elapsed, 30.0 * MINUTE));
        let excess =
            ((self.unexplained - self.floor) / objective - BY_CHANCE).clamp(-1.0, MOST_EXCESS);
        self.margin =
            (self.margin + MARGIN_RATE * excess * elapsed / HOUR).clamp(MARGINS.0, MARGINS.1);
    }

    /// The load to size for, so that the backlog clears soon after new replicas are ready.
    /// 0 if there will be none.
    pub fn to_clear(&self, Step { load, ready, late, lead, .. }: Step) -> f64 {
        let Some(ready) = ready else { return 0.0 };
        let coming = self.backlog + (load - ready / self.heaviness()) * lead;
        let harmless = if late.is_some_and(|late| late < FEW) { HARMLESS * load } else { 0.0 };
        let excess = coming.min(self.backlog.max(TIMEOUT * load)) - harmless;
        // Each extra replica is billed for a lead and a delay, and the time to clear falls with their number.
        let extra = (URGENCY * excess * load / (lead + MINUTE)).sqrt();
        if excess > 0.0 { load + extra.min(MOST_TO_CLEAR * load) } else { 0.0 }
    }
}
