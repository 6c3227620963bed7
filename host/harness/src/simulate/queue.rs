//! One first-come, first-served queue in front of all the ready replicas.
//!
//! Requests are a fluid, so a step costs the same at any rate. The fluid gives the backlog, its
//! waits and its time-outs. On top of it comes the waiting that chance alone causes, which is
//! that of M/M/c once the load has been steady for long enough. Times are in seconds.

use std::collections::VecDeque;
use std::f64::consts::PI;

use super::erlang;

/// Requests that left the queue together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Departure {
    pub count: f64,
    pub wait: Wait,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    /// A share of them waited, for an exponential time of this scale that ended before the time-out.
    ByChance { share: f64, scale: f64 },
    /// They waited in a backlog, for times spread evenly between two.
    Backlog(f64, f64),
    /// They were never served.
    TimedOut,
}

impl Wait {
    pub const NONE: Self = Self::Backlog(0.0, 0.0);
}

/// Request-seconds over one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Occupancy {
    pub serving: f64,
    pub queued: f64,
}

/// Requests that arrived at one rate, and are still waiting.
#[derive(Clone, Copy, Debug)]
struct Cohort {
    from: f64,
    until: f64,
    rate: f64,
}

/// A step's end and what holds until then.
#[derive(Clone, Copy)]
struct Step {
    end: f64,
    rate: f64,
}

#[derive(Clone, Debug)]
pub struct Queue {
    service_time: f64,
    timeout: f64,
    now: f64,
    slots: f64,
    busy: f64,
    /// Oldest first. None is older than the time-out, which bounds their number.
    cohorts: VecDeque<Cohort>,
    backlog: f64,
    /// The scale of the waits that chance causes.
    jitter: f64,
}

impl Queue {
    /// A queue that has been serving `rate` requests a second, with no backlog.
    pub fn new(service_time: f64, timeout: f64, slots: f64, rate: f64) -> Self {
        let busy = (rate * service_time).min(slots);
        let cohorts = VecDeque::new();
        Self { service_time, timeout, now: 0.0, slots, busy, cohorts, backlog: 0.0, jitter: 0.0 }
    }

    /// Runs until `end`, with `rate` arrivals a second and `slots` requests served at once, each for
    /// `service_time` on average.
    pub fn advance(
        &mut self,
        end: f64,
        rate: f64,
        slots: f64,
        service_time: f64,
        depart: &mut impl FnMut(Departure),
    ) -> Occupancy {
        self.service_time = service_time;
        let (step, mut occupancy) = (Step { end, rate }, Occupancy::default());
        self.resize(slots, depart);
        if !self.cohorts.is_empty() {
            self.run_saturated(step, &mut occupancy, depart);
        }
        if self.now < end {
            self.run_free(step, &mut occupancy, depart);
        }
        if self.now < end {
            self.run_saturated(step, &mut occupancy, depart);
        }
        self.now = end;
        occupancy
    }

    pub fn busy(&self) -> f64 {
        self.busy
    }

    pub fn has_backlog(&self) -> bool {
        !self.cohorts.is_empty()
    }

    /// Those still waiting, with their waits so far.
    pub fn waiting(&self) -> impl Iterator<Item = Departure> {
        self.cohorts.iter().map(|cohort| Departure {
            count: (cohort.until - cohort.from) * cohort.rate,
            wait: Wait::Backlog(self.now - cohort.until, self.now - cohort.from),
        })
    }

    /// New slots take waiting requests at once. Requests in slots that go are finished there.
    fn resize(&mut self, slots: f64, depart: &mut impl FnMut(Departure)) {
        if slots > self.slots {
            self.jitter *= self.slots / slots;
        }
        self.slots = slots;
        self.busy = self.busy.min(slots);
        while let Some(head) = self.cohorts.front_mut().filter(|_| self.busy < slots) {
            let (from, all) = (head.from, (head.until - head.from) * head.rate);
            let count = all.min(slots - self.busy);
            head.from += count / head.rate;
            depart(Departure { count, wait: Wait::Backlog(self.now - head.from, self.now - from) });
            self.backlog -= count;
            if count < all {
                self.busy = slots;
            } else {
                self.busy += count;
                self.cohorts.pop_front();
            }
        }
    }

    /// Runs with no backlog, until the step ends or the slots are full.
    fn run_free(&mut self, step: Step, sum: &mut Occupancy, depart: &mut impl FnMut(Departure)) {
        let (service, offered) = (self.service_time, step.rate * self.service_time);
        let left = step.end - self.now;
        let until_full = match offered > self.slots {
            true => service * ((offered - self.busy) / (offered - self.slots)).ln(),
            false => f64::INFINITY,
        };
        let span = left.min(until_full);
        if span <= 0.0 {
            return;
        }
        let filled = (self.busy - offered) * (-span / service).exp_m1();
        let load = (offered - filled * service / span).clamp(0.0, self.slots);
        self.busy = if span < left { self.slots } else { self.busy + filled };
        self.now = if span < left { self.now + span } else { step.end };
        if self.slots == 0.0 {
            return;
        }

        let spare = self.slots - load;
        let drained = self.carried_wait() - span * spare / self.slots;
        self.jitter = self.grown_jitter(spare, span).max(drained);
        let (count, scale) = (step.rate * span, self.jitter);
        let chances = erlang::chances(self.slots, load, scale / service, self.timeout / service);
        let served = 1.0 - chances.times_out;
        let wait = Wait::ByChance { share: chances.waits / served, scale };
        depart(Departure { count: count * served, wait });
        depart(Departure { count: count * chances.times_out, wait: Wait::TimedOut });
        sum.serving += load * served * span;
        sum.queued += count * chances.waits * erlang::mean_wait(scale, self.timeout)
            + count * chances.times_out * self.timeout;
    }

    /// Near saturation the steady state is far off, and waits get there only as a random walk does.
    fn grown_jitter(&self, spare_slots: f64, span: f64) -> f64 {
        let spread = 4.0 / PI * span * self.service_time / self.slots;
        (self.service_time / spare_slots.abs()).min((self.jitter.powi(2) + spread).sqrt())
    }

    fn carried_wait(&self) -> f64 {
        self.jitter.min(self.timeout / 2.0)
    }

    /// Runs with every slot busy, until the step ends or the backlog is gone.
    fn run_saturated(
        &mut self,
        step: Step,
        sum: &mut Occupancy,
        depart: &mut impl FnMut(Departure),
    ) {
        if self.slots > 0.0 {
            let spare = self.slots - step.rate * self.service_time;
            self.jitter = self.jitter.max(self.grown_jitter(spare, step.end - self.now));
        }
        if self.cohorts.is_empty() {
            self.backlog = 0.0;
        }
        match self.cohorts.back_mut() {
            Some(last) if last.rate == step.rate && last.until == self.now => last.until = step.end,
            _ if step.rate > 0.0 => {
                self.cohorts.push_back(Cohort { from: self.now, until: step.end, rate: step.rate });
            }
            _ => {}
        }
        let capacity = self.slots / self.service_time;
        let (timeout, carried) = (self.timeout, self.carried_wait());
        let mut reached_timeout = false;
        while let Some(head) = self.cohorts.front_mut().filter(|_| self.now < step.end) {
            // How many seconds' worth of arrivals leave the queue in a second.
            let served_pace = capacity / head.rate;
            let wait = (self.now - head.from).max(0.0);
            let expiring = served_pace < 1.0 && (reached_timeout || wait >= timeout);
            let pace = if expiring { 1.0 } else { served_pace };

            let until_end = step.end - self.now;
            let until_gone = (head.until - head.from).max(f64::MIN_POSITIVE) / pace;
            let until_expiry =
                if pace < 1.0 { (timeout - wait) / (1.0 - pace) } else { f64::INFINITY };
            let until_empty = if pace > 1.0 { wait / (pace - 1.0) } else { f64::INFINITY };
            let span = until_end.min(until_gone).min(until_expiry).min(until_empty);

            let (mut busy, mut waits) = (self.slots, (wait, wait + span * (1.0 - pace)));
            let mut by_chance = carried.min(timeout - wait).max(0.0);
            if expiring {
                // Waits cannot grow further, so chance can only shorten them.
                let (service, load) = (self.service_time, head.rate * self.service_time);
                busy = erlang::busy_in_overload(self.slots, load, timeout / service);
                let saved = erlang::mean_wait(service / (load - self.slots).abs(), timeout);
                (waits, by_chance) = ((timeout - 2.0 * saved, timeout), -saved);
            } else {
                waits = ((waits.0 + carried).min(timeout), (waits.1 + carried).min(timeout));
            }
            let (left, served) = (span * pace * head.rate, span * busy / self.service_time);
            depart(Departure { count: served, wait: Wait::Backlog(waits.0, waits.1.max(0.0)) });
            if expiring {
                depart(Departure { count: left - served, wait: Wait::TimedOut });
            }
            let growth = step.rate * span - left;
            sum.serving += busy * span;
            sum.queued += ((self.backlog + growth / 2.0) * span + served * by_chance).max(0.0);
            self.backlog += growth;
            head.from += span * pace;
            self.now = if span == until_end { step.end } else { self.now + span };

            // Each turn ends in one of these, so rounding cannot keep the loop going.
            reached_timeout = span == until_expiry;
            if span == until_gone || span == until_empty {
                self.cohorts.pop_front();
            }
        }
    }
}
