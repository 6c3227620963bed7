//! One target's state, and how it is rebuilt from the host's series.

use trimtab_sdk::{Context, Proposal, Target};

use crate::count::{self, Advice};
use crate::fleet::{Lull, Readiness, StartUp};
use crate::model::pack::{Packed, Visitor};
use crate::model::season::{self, SLOT};
use crate::model::{DAY, HOUR, MINUTE, Model, Step};
use crate::past::{Past, seconds};
use crate::state::Learning;
use crate::terms::{Demand, LONGEST_START_UP, Terms};

/// The host keeps this much of a series by the minute.
const FINE_REACH: f64 = 2.0 * DAY;
/// What is older teaches only forecasts that reach as far as its step.
const COARSE_REACH: f64 = 9.0 * DAY;
/// What a target that has no room in the state learns from, on every tick.
const BRIEF_REACH: f64 = 30.0 * MINUTE;

#[derive(Default)]
pub struct Memory {
    model: Model,
    start_up: StartUp,
    readiness: Readiness,
    lull: Lull,
    /// The slot in which it last looked for a new start-up time and for older data.
    reviewed: f64,
    /// What the model was learned for; the lead is 0 until it has been.
    measure: f64,
    lead: f64,
    /// The time of the first load that the model saw.
    first_seen: f64,
}

impl Packed for Memory {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        self.model.visit(visitor);
        self.start_up.visit(visitor);
        self.readiness.visit(visitor);
        self.lull.visit(visitor);
        visitor.doubles([&mut self.reviewed, &mut self.measure]);
        visitor.doubles([&mut self.lead, &mut self.first_seen]);
    }
}

impl Memory {
    /// Learns from the demand, and gives the count. The error says why there is none.
    pub fn advise(
        &mut self,
        context: &Context,
        target: &Target,
        terms: Terms,
        demand: Demand,
        learning: Learning,
    ) -> Result<Advice, &'static str> {
        let past = Past { target, terms, series: demand.series };
        let (now, tick) = (seconds(context.now()), context.tick().as_secs_f64().max(0.001));
        let outdated = self.review(past, demand.measure, now, tick);
        let delay = context.now().duration_since(demand.at).as_secs_f64().min(HOUR);
        let step = Step {
            now,
            delay: delay + tick / 2.0,
            load: past.bounded(demand.load),
            ready: self.readiness.at(now - delay - tick),
            spare: demand.spare,
            backlog: demand.backlog,
            late: demand.late,
            tick,
            lead: self.start_up.seconds.clamp(0.0, LONGEST_START_UP) + delay + tick,
            objective: terms.objective,
        };
        let plan = match learning {
            Learning::Remembered(samples_left) => {
                if outdated && *samples_left > 0 {
                    *samples_left = samples_left.saturating_sub(self.relearn(past, step));
                }
                self.model.step(step, &|slots| past.slots(slots))
            }
            Learning::Briefly => {
                self.learn_briefly(past, step);
                self.model.step(step, &|_| Vec::new())
            }
        };
        if !(plan.wanted + plan.worth_keeping).is_finite() {
            *self = Self::default();
            return Err("the load gave no forecast, so learning starts afresh");
        }
        self.lull.note(&plan, step.load, target.desired, tick);
        let (replicas, why) = count::of(target, terms, &mut self.lull, self.model.age, step, plan);
        self.note(context, target, replicas);
        Ok(Advice {
            replicas,
            why,
            plan,
            start_up: self.start_up.seconds,
            objective: terms.objective,
        })
    }

    /// In place of advice: keeps the count, and has the scaler show as degraded.
    pub fn unable(&mut self, context: &Context, target: &Target, why: &str) -> Proposal {
        self.skip(context, target);
        target.unable(format!("holding: {why}"))
    }

    /// For a tick without advice. Time without data is no evidence of a lull.
    pub fn skip(&mut self, context: &Context, target: &Target) {
        self.lull = Lull::default();
        self.note(context, target, target.desired.into());
    }

    fn note(&mut self, context: &Context, target: &Target, proposal: f64) {
        let (now, counts) = (seconds(context.now()), (target.desired, target.ready));
        self.readiness.note(now, counts, proposal.max(target.min.into()));
    }

    /// Brings the start-up time up to date, and returns whether the model should be learned anew.
    fn review(&mut self, past: Past, measure: f64, now: f64, tick: f64) -> bool {
        if std::mem::replace(&mut self.measure, measure) != measure {
            (self.model, self.lead) = (Model::default(), 0.0);
        }
        let slot = season::slot(now) as f64;
        let due = std::mem::replace(&mut self.reviewed, slot) != slot;
        if due || past.terms.start_up_s.is_some() {
            self.start_up.update(past, now);
        }
        let change = (self.start_up.seconds + tick + MINUTE) / (self.lead + MINUTE);
        if !(0.5..2.0).contains(&change) || due && self.is_backfilled(past, now) {
            self.lead = 0.0;
        }
        self.lead == 0.0
    }

    /// Whether the series has come to reach further back than the model has seen.
    fn is_backfilled(&self, past: Past, now: f64) -> bool {
        let unseen = now - FINE_REACH..self.first_seen - HOUR;
        unseen.start < unseen.end && !past.loads(unseen, HOUR).is_empty()
    }

    /// Starts the model again, and takes it through the last days as if it had been there.
    /// Returns how many samples that took.
    fn relearn(&mut self, past: Past, step: Step) -> usize {
        let Step { now, lead, .. } = step;
        let seam = (now - FINE_REACH).div_euclid(SLOT) * SLOT + SLOT;
        let weeks =
            past.slots(season::slot(now - COARSE_REACH - season::REACH)..=season::slot(now));
        let older = if lead >= SLOT { past.loads(now - COARSE_REACH..seam, SLOT) } else { vec![] };
        let newer = past.loads(seam..now, MINUTE);
        (self.model, self.lull) = Default::default();
        self.lead = self.start_up.seconds + step.tick;
        self.first_seen = older.first().or(newer.first()).map_or(now, |(at, _)| *at);
        self.replay(past, step, &older, SLOT, &weeks);
        self.replay(past, step, &newer, MINUTE, &weeks);
        weeks.len() + older.len() + newer.len()
    }

    fn learn_briefly(&mut self, past: Past, step: Step) {
        let longest_wait = past.terms.idle.unwrap_or_default().max(past.terms.scale_down_delay);
        let reach = BRIEF_REACH.max(longest_wait.as_secs_f64().min(2.0 * HOUR) + SLOT);
        let loads = past.loads(step.now - reach.max(4.0 * step.tick)..step.now, MINUTE);
        self.replay(past, step, &loads, MINUTE, &[]);
    }

    fn replay(
        &mut self,
        past: Past,
        live: Step,
        loads: &[(f64, f64)],
        width: f64,
        weeks: &[(i64, f64)],
    ) {
        let slots = |slots: std::ops::RangeInclusive<i64>| {
            let first = weeks.partition_point(|(slot, _)| slot < slots.start());
            weeks[first..].iter().copied().take_while(|(slot, _)| slot <= slots.end()).collect()
        };
        let tick = live.tick.max(width);
        for &(now, load) in loads {
            let step = Step {
                now,
                delay: 0.0,
                load,
                tick,
                ready: None,
                backlog: None,
                late: None,
                ..live
            };
            let plan = self.model.step(step, &slots);
            self.lull.note(&plan, load, past.target.desired, tick);
        }
    }
}
