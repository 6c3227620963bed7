//! Chooses the caution: how many spreads of headroom it takes to meet the objective.
//!
//! For each rung on a ladder of cautions, it adds up the load that would have met too few replicas.
//! Amounts of load are in replica-days.
//!
//! What was really late only corrects this backtest. Feedback alone would spend the error budget on
//! calm days, and after an incident would pay for days to make up for what is past.

use super::DAY;
use super::algebra::{blend, share};
use super::pack::{Packed, Visitor};
use super::predictor::Outlook;
use super::service::Service;

const RUNGS: usize = 28;
/// A rung's caution is `LOWEST * GROWTH^rung - OFFSET`: from -0.4 to about 300.
const LOWEST: f64 = 0.4;
const OFFSET: f64 = 0.8;
const GROWTH: f64 = 1.28;
/// The days that the first guess at a ladder is worth.
const GUESS: f64 = 0.04;
/// Idle time counts as this much load, or it would teach nothing.
const LEAST_LOAD: f64 = 0.1;

/// The share of the objective that it aims for.
const AIM: f64 = 0.85;
/// The days that each ladder remembers.
const WEEKS: f64 = 28.0;
const LATELY: f64 = 0.75;
/// A rung was not needed lately if the one below it missed less than this share of the aim.
const UNNEEDED: f64 = 0.3;
/// The caution is at most this many times the highest that was needed lately.
const BEYOND_NEED: f64 = 1.5;
/// What a rung missed lately counts for at most this many times the aim, so that it soon fades.
const MOST_MISSED: f64 = 2.0;

/// The days over which the backtest is compared with what happened, and the bounds of their ratio.
const COMPARED: f64 = 7.0;
const BIASES: (f64, f64) = (0.25, 20.0);
/// The caution stays within this share of the capacity of its slow mean.
const LEEWAY: f64 = 0.06;
/// That mean is over this share of the days remembered.
const SETTLING: f64 = 0.3;

/// An incident counts for at most this many days' allowance, or this share of all that it remembers
/// if that is less, plus a multiple of the worst incident before it.
const INCIDENT: f64 = 4.0;
const INCIDENT_SHARE: f64 = 0.5;
const REPEAT: f64 = 4.0;
/// Misses within about this many days are one incident.
const INCIDENT_LASTS: f64 = 0.25;

fn caution(rung: f64) -> f64 {
    LOWEST * GROWTH.powf(rung) - OFFSET
}

fn cautions() -> impl Iterator<Item = f64> {
    std::iter::successors(Some(LOWEST), |last| Some(last * GROWTH)).map(|it| it - OFFSET)
}

/// Load under the policy's own counts, and the part of it that a shortage made late.
#[derive(Clone, Copy, Default)]
pub struct Served {
    pub load: f64,
    pub late: f64,
}

/// All of it fades with time.
#[derive(Clone, Default)]
struct Ladder {
    missed: [f64; RUNGS],
    load: f64,
}

impl Ladder {
    fn fade(&mut self, left: f64) {
        self.load *= left;
        self.missed.iter_mut().for_each(|missed| *missed *= left);
    }

    /// The least share that any caution misses, and a little more.
    fn within_reach(&self) -> f64 {
        1.1 * self.missed[RUNGS - 1] / self.load
    }

    /// Where this share of the load was missed, or else where more headroom stopped helping.
    fn rung_for(&self, share: f64) -> f64 {
        let allowed = share.max(self.within_reach()) * self.load;
        match self.missed.iter().position(|missed| *missed <= allowed) {
            None | Some(0) => 0.0,
            Some(rung) => {
                let (below, above) = (self.missed[rung - 1], self.missed[rung]);
                // Such a fall is one more whole replica, of which a part would be rounded away.
                if above <= 0.1 * below {
                    return rung as f64;
                }
                (rung - 1) as f64 + (below / allowed).ln() / (below / above).ln()
            }
        }
    }
}

#[derive(Default)]
pub struct Budget {
    pub caution: f64,
    weeks: Ladder,
    lately: Ladder,
    /// These fade as `weeks` does.
    spread: f64,
    days: f64,
    /// What was really late, and what the ladder made of the same times, in days' allowance.
    /// They differ since a short wait does no harm, a backlog outlasts its cause, and counts fall late.
    really: f64,
    reckoned: f64,
    /// What the last hours have counted for, and the most that any did, in days' allowance.
    incident: f64,
    worst: f64,
    /// A slow mean of the rung that `weeks` gives, and the objective that it is for.
    settled: f64,
    objective: f64,
}

impl Packed for Budget {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        for ladder in [&mut self.weeks, &mut self.lately] {
            visitor.singles(&mut ladder.missed);
            visitor.double(&mut ladder.load);
        }
        visitor.doubles([&mut self.spread, &mut self.days, &mut self.settled, &mut self.objective]);
        visitor.each_single([&mut self.caution, &mut self.really, &mut self.reckoned]);
        visitor.each_single([&mut self.incident, &mut self.worst]);
    }
}

impl Budget {
    pub fn new(load: f64) -> Self {
        let mut guess = Ladder { missed: [0.0; RUNGS], load: load.max(LEAST_LOAD) * GUESS };
        for (missed, caution) in guess.missed.iter_mut().zip(cautions()) {
            *missed = 0.3 * guess.load * (-2.0 * caution).exp();
        }
        let (spread, lately) = (0.1 * guess.load, guess.clone());
        Self { weeks: guess, lately, spread, days: GUESS, ..Self::default() }
    }

    /// A new objective takes effect at once.
    pub fn aim_at(&mut self, objective: f64, service: &Service) {
        if objective != self.objective {
            (self.objective, self.incident) = (objective, 0.0);
            self.settled = self.weeks.rung_for(self.aim(service));
            self.choose(0.0, service);
        }
    }

    /// Learns that `actual` came of an outlook, which stands for `elapsed` seconds.
    pub fn learn(
        &mut self,
        outlook: &Outlook,
        actual: f64,
        elapsed: f64,
        served: Served,
        service: &Service,
    ) {
        let days = elapsed / DAY;
        let (left, load) = (1.0 - share(days, WEEKS), actual.max(LEAST_LOAD) * days);
        self.weeks.fade(left);
        self.lately.fade(1.0 - share(days, LATELY));
        self.weeks.load += load;
        self.lately.load += load;
        self.days = self.days * left + days;
        self.spread = self.spread * left + outlook.headroom(1.0) * days;
        self.worst *= left;

        let misses = |caution| {
            service.is_short(
                actual,
                service.replicas_for(outlook.forecast + outlook.headroom(caution)),
            )
        };
        let allowance = (self.objective * self.weeks.load / self.days).max(1e-9);
        let reckoned = if misses(self.caution) { load / allowance } else { 0.0 };
        let weight = self.admit(reckoned.max(served.late / allowance), days);
        if served.load > 0.0 {
            let left = 1.0 - share(days, COMPARED);
            self.really = self.really * left + weight * served.late / allowance;
            self.reckoned = self.reckoned * left + weight * reckoned;
        }

        let most = MOST_MISSED * self.aim(service) * self.lately.load;
        let each = self.weeks.missed.iter_mut().zip(&mut self.lately.missed).zip(cautions());
        for ((weeks, lately), _) in each.take_while(|(_, caution)| misses(*caution)) {
            *weeks += weight * load;
            *lately = (*lately + load).min(most);
        }
        self.choose(days, service);
    }

    /// The share of these misses that counts. One spike is an accident, which no headroom would
    /// have been worth keeping for; each that follows is believed more.
    fn admit(&mut self, missed: f64, days: f64) -> f64 {
        let most = INCIDENT.min(INCIDENT_SHARE * self.days) + REPEAT * self.worst;
        let counted = missed.min((most - self.incident).max(0.0));
        if missed == 0.0 && self.incident < 0.5 * most {
            self.worst = self.worst.max(self.incident);
        }
        self.incident = (self.incident + counted) * (1.0 - share(days, INCIDENT_LASTS));
        if missed > 0.0 { counted / missed } else { 1.0 }
    }

    fn choose(&mut self, days: f64, service: &Service) {
        let aim = self.aim(service);
        let rung = self.weeks.rung_for(aim);
        blend(&mut self.settled, rung, share(days, SETTLING * self.days));
        // Where misses hardly fall with headroom, chasing them would swing the cost widely.
        let settled = caution(self.settled);
        let half_a_replica = 0.5 * self.days / self.spread;
        let leeway = (LEEWAY * (self.weeks.load / self.spread + settled)).max(half_a_replica);
        self.caution = caution(rung).min(settled + leeway).max(settled - leeway);
        if self.lately.within_reach() < UNNEEDED * aim {
            self.caution = self
                .caution
                .min(BEYOND_NEED * caution(self.lately.rung_for(UNNEEDED * aim)).max(0.0));
        }
    }

    /// The share of load that the ladder may show as missed.
    fn aim(&self, service: &Service) -> f64 {
        let bias = ((self.reckoned + 1.0) / (self.really + 1.0)).clamp(BIASES.0, BIASES.1);
        AIM * bias * service.left_of(self.objective)
    }
}
