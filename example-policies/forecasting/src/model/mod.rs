//! All that the policy learns about one target's load. It makes no queries of its own.
//! Load is in replicas' worth, and times are in seconds.

pub mod algebra;
mod budget;
pub mod pack;
mod predictor;
pub mod season;
mod service;
#[cfg(test)]
mod tests;

use budget::{Budget, Served};
use pack::{Packed, Visitor};
use predictor::{Prediction, Predictor};
use season::{Past, Season};
use service::Service;

pub const MINUTE: f64 = 60.0;
pub const HOUR: f64 = 60.0 * MINUTE;
pub const DAY: f64 = 24.0 * HOUR;

/// Room for the forecasts that wait for their time. About three are made in each lead.
const WAITING: usize = 4;
/// Lessons are no closer than this, however short the tick.
const LEAST_GAP: f64 = 15.0;
/// Replicas are kept while they are within this part of one of being wanted, or less in a small
/// fleet: one that is removed takes a billed start-up to get back.
const SLACK: f64 = 0.3;
/// Between two steps, short of a gap. A replay ends up to two minutes before the present.
const LONGEST_PAUSE: f64 = 3.0 * MINUTE;

/// One reading of the load, and the terms on which to plan from it.
#[derive(Clone, Copy)]
pub struct Step {
    pub now: f64,
    /// Since the middle of the time that the reading covers.
    pub delay: f64,
    pub load: f64,
    /// The replicas that were ready for that load, if the count was the policy's own.
    pub ready: Option<f64>,
    /// As in [`Demand`](crate::Demand).
    pub spare: f64,
    pub backlog: Option<f64>,
    pub late: Option<f64>,
    /// The usual time between steps.
    pub tick: f64,
    /// How long until a reading shows the load that a replica asked for now will first meet.
    pub lead: f64,
    pub objective: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub forecast: f64,
    pub headroom: f64,
    /// More than that is wanted, to clear a backlog.
    pub clearing: bool,
    pub surprised: bool,
    /// The load went unseen for a while before this step.
    pub after_gap: bool,
    /// The count to grow to, and the higher one to shrink to.
    pub wanted: f64,
    pub worth_keeping: f64,
}

#[derive(Clone, Copy, Default)]
struct Waiting {
    /// 0 for a free place.
    lead: f64,
    made: f64,
    prediction: Prediction,
}

#[derive(Default)]
pub struct Model {
    /// The seconds of load that it has seen.
    pub age: f64,
    last_step: f64,
    season: Season,
    predictor: Predictor,
    budget: Budget,
    service: Service,
    waiting: [Waiting; WAITING],
    /// The seconds until the next forecast is kept to learn from, and a number that varies them.
    until_next: f64,
    dither: f64,
    /// The seconds since the last lesson, and how load fared in them.
    untaught: f64,
    served: Served,
}

impl Packed for Model {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.doubles([&mut self.age, &mut self.last_step]);
        visitor.each_single([&mut self.until_next, &mut self.dither, &mut self.untaught]);
        visitor.each_single([&mut self.served.load, &mut self.served.late]);
        self.service.visit(visitor);
        self.season.visit(visitor);
        self.predictor.visit(visitor);
        self.budget.visit(visitor);
        for waiting in &mut self.waiting {
            visitor.each_single([&mut waiting.lead]);
            visitor.double(&mut waiting.made);
            waiting.prediction.visit(visitor);
        }
    }
}

impl Model {
    pub fn step(&mut self, step: Step, past: Past) -> Plan {
        let Step { now, load, tick, lead, objective, .. } = step;
        if self.age == 0.0 {
            (self.predictor, self.budget) = (Predictor::new(load), Budget::new(load));
            self.last_step = now - tick;
        }
        let since_last = (now - self.last_step).max(0.0);
        // One reading is no evidence for the whole of a gap.
        let elapsed = since_last.min(2.0 * tick);
        self.predictor.observe(load, since_last, elapsed, self.age);
        self.budget.aim_at(objective, &self.service);
        self.learn(step, elapsed);
        (self.last_step, self.age) = (now, self.age + elapsed);

        self.season.look(now - step.delay, now - step.delay + lead, past);
        let prediction = self.predictor.predict(load, &self.season);
        self.keep_for_later(step, elapsed, prediction);

        let outlook = prediction.outlook;
        let (forecast, headroom) = (outlook.forecast, outlook.headroom(self.budget.caution));
        let (need, to_clear) = ((forecast + headroom).max(0.0), self.service.to_clear(step));
        let wanted = self.service.replicas_for(need.max(to_clear));
        Plan {
            forecast,
            headroom: headroom.max(0.0),
            clearing: wanted > self.service.replicas_for(need),
            surprised: outlook.surprised(),
            after_gap: since_last > LONGEST_PAUSE.max(4.0 * tick),
            wanted,
            worth_keeping: wanted
                .max(self.service.replicas_for(load.max(need + SLACK.min(0.05 * need)))),
        }
    }

    /// Learns from the forecasts whose time has come.
    fn learn(&mut self, step: Step, elapsed: f64) {
        let Step { now, load, tick, .. } = step;
        self.untaught += elapsed;
        if let Some(late) = self.service.observe(step, elapsed) {
            self.served.load += load * elapsed / DAY;
            self.served.late += late * load * elapsed / DAY;
        }
        for waiting in self.waiting.iter_mut().filter(|waiting| waiting.lead > 0.0) {
            let overdue = now - waiting.made - waiting.lead;
            if now >= waiting.made && overdue < -0.5 * tick {
                continue;
            }
            let lead = std::mem::take(&mut waiting.lead);
            // Otherwise there was a gap, or the clock stepped back.
            if now > waiting.made && overdue <= 2.0 * tick && self.untaught > 0.0 {
                let (elapsed, served) =
                    (std::mem::take(&mut self.untaught), std::mem::take(&mut self.served));
                self.predictor.learn(&waiting.prediction, load, elapsed, lead);
                self.budget.learn(
                    &waiting.prediction.outlook,
                    load,
                    elapsed,
                    served,
                    &self.service,
                );
            }
        }
    }

    fn keep_for_later(&mut self, step: Step, elapsed: f64, prediction: Prediction) {
        self.until_next -= elapsed;
        let free = self.waiting.iter_mut().find(|waiting| waiting.lead <= 0.0);
        if let Some(free) = free.filter(|_| self.until_next < 0.5 * step.tick) {
            *free = Waiting { lead: step.lead, made: step.now, prediction };
            // Even gaps could keep time with a rhythm in the load, and see only one side of it.
            self.dither = (self.dither + 0.618_034).fract();
            self.until_next = (step.lead / 3.0).max(LEAST_GAP) * (0.5 + self.dither);
        }
    }
}
