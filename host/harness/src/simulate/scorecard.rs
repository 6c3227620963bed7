//! The figures of one run. Shares are fractions from 0 to 1.

use std::collections::BTreeMap;

use serde::Serialize;
use trimtab_core::member::Part;
use trimtab_core::tick::Vote;
use trimtab_core::{Fault, FaultKind, Rule, Tick, Timestamp, Verdict};

/// Only `faults`, `unable` and `fuel` take in the warm-up.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Scorecard {
    pub cost: f64,
    /// Billed, so starting replicas count.
    pub replica_hours: f64,
    pub mean_replicas: f64,
    pub peak_replicas: u32,
    /// The share of what was billed that served requests.
    pub utilization: f64,
    pub requests: f64,
    /// The share of requests that took longer than the objective, or timed out.
    pub missed: f64,
    pub timed_out: f64,
    /// The share of load that was above ready capacity when it arrived.
    pub above_capacity: f64,
    /// None without requests, and for an LLM server. One that timed out counts with the time that it waited.
    pub p50_ms: Option<f64>,
    pub p95_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    #[serde(flatten)]
    pub tokens: Option<TokenScore>,
    /// The share of time with load above ready capacity.
    pub under_provisioned: f64,
    /// The share of time with more than twice the replicas that the load and `min` called for.
    pub over_provisioned: f64,
    pub scale_events: u64,
    pub scale_ups: u64,
    pub scale_downs: u64,
    /// Changes in the other direction from the one before.
    pub reversals: u64,
    pub ticks: u64,
    /// On how many ticks each of the guard's rules applied.
    pub rules: BTreeMap<Rule, u64>,
    pub fuel: Fuel,
    pub faults: Faults,
    pub unable: Unable,
    /// Only with several policies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberScore>,
}

/// Of an LLM server: the time to first token, and each request's mean time between tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct TokenScore {
    /// The share of requests that missed that objective. One that timed out has missed the first.
    pub ttft_missed: f64,
    pub tbt_missed: f64,
    pub ttft_p50_ms: Option<f64>,
    pub ttft_p95_ms: Option<f64>,
    pub ttft_p99_ms: Option<f64>,
    pub tbt_p50_ms: Option<f64>,
    pub tbt_p95_ms: Option<f64>,
    pub tbt_p99_ms: Option<f64>,
}

/// What one member asked for, over the scored ticks of all targets.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct MemberScore {
    pub name: String,
    #[serde(rename = "as")]
    pub part: Part,
    pub ticks: u64,
    /// Those in which its count went to the guard.
    pub won: u64,
    pub mean_replicas: f64,
}

impl MemberScore {
    fn add(&mut self, vote: &Vote) {
        self.ticks += 1;
        self.won += u64::from(vote.won);
        self.mean_replicas += (vote.replicas - self.mean_replicas) / self.ticks as f64;
    }
}

/// The calls in which the policy said that it could not decide.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Unable {
    pub count: u64,
    /// The policy's reason.
    pub first: Option<String>,
}

impl Scorecard {
    /// The policy's reason, if it was unable in every call and never moved the count.
    pub fn never_decided(&self) -> Option<&str> {
        let always = self.unable.count == self.fuel.calls && self.scale_events == 0;
        self.unable.first.as_deref().filter(|_| always)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Fuel {
    pub calls: u64,
    pub total: u64,
    pub mean: u64,
    pub max: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Faults {
    pub count: u64,
    pub by_kind: BTreeMap<FaultKind, u64>,
    pub first: Option<FirstFault>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FirstFault {
    pub at: Timestamp,
    #[serde(flatten)]
    pub fault: Fault,
    pub log: Vec<String>,
}

/// One step of the model. Load and work are in replicas.
#[derive(Clone, Copy, Debug)]
pub struct Stretch {
    pub seconds: f64,
    /// Requests a second.
    pub rate: f64,
    pub load: f64,
    pub working: f64,
    pub ready: u32,
    pub billed: u32,
}

/// The whole replicas that a load needs. Rounding in the trace must not add one.
pub fn replicas_for(load: f64) -> u32 {
    (load * (1.0 - 1e-9)).ceil() as u32
}

pub fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// Adds up a run. Its sums are in replica-seconds.
#[derive(Debug, Default)]
pub struct Tally {
    card: Scorecard,
    seconds: f64,
    billed: f64,
    load: f64,
    working: f64,
    above_capacity: f64,
    seconds_under: f64,
    seconds_over: f64,
    last_was_up: Option<bool>,
}

impl Tally {
    pub fn stretch(&mut self, stretch: &Stretch, min: u32) {
        let Stretch { seconds, rate, load, working, ready, billed } = *stretch;
        self.card.requests += rate * seconds;
        self.seconds += seconds;
        self.billed += f64::from(billed) * seconds;
        self.load += load * seconds;
        self.working += working * seconds;
        self.card.peak_replicas = self.card.peak_replicas.max(billed);
        let needed = replicas_for(load);
        if ready < needed {
            self.seconds_under += seconds;
            self.above_capacity += (load - f64::from(ready)) * seconds;
        } else if billed > needed.max(min).saturating_mul(2) {
            self.seconds_over += seconds;
        }
    }

    pub fn tick(&mut self, tick: &Tick, scored: bool) {
        let card = &mut self.card;
        for call in &tick.calls {
            card.fuel.calls += 1;
            card.fuel.total = card.fuel.total.saturating_add(call.usage.fuel);
            card.fuel.max = card.fuel.max.max(call.usage.fuel);
            if let Some(why) = call.sound_decision().and_then(|it| it.unable.values().next()) {
                card.unable.count += 1;
                card.unable.first.get_or_insert_with(|| why.clone());
            }
            if let Some(fault) = &call.fault {
                card.faults.count += 1;
                *card.faults.by_kind.entry(fault.kind).or_default() += 1;
                card.faults.first.get_or_insert_with(|| FirstFault {
                    at: tick.at,
                    fault: fault.clone(),
                    log: call.log.lines().collect(),
                });
            }
        }
        tick.verdicts.iter().filter(|_| scored).for_each(|verdict| self.verdict(verdict));
    }

    pub fn verdict(&mut self, verdict: &Verdict) {
        let card = &mut self.card;
        card.ticks += 1;
        for vote in &verdict.votes {
            if card.members.iter().all(|it| it.name != vote.member) {
                let (name, part) = (vote.member.clone(), vote.part);
                card.members.push(MemberScore { name, part, ..MemberScore::default() });
            }
            card.members.iter_mut().filter(|it| it.name == vote.member).for_each(|it| it.add(vote));
        }
        for ruling in &verdict.rules {
            *card.rules.entry(ruling.rule).or_default() += 1;
        }
        if verdict.changes() {
            let up = verdict.replicas > verdict.before;
            *(if up { &mut card.scale_ups } else { &mut card.scale_downs }) += 1;
            card.reversals += u64::from(self.last_was_up.replace(up) == Some(!up));
        }
    }

    /// The first fault, if at least `calls` were made and every one of them faulted.
    pub fn only_faults(&self, calls: u64) -> Option<&FirstFault> {
        let Scorecard { faults, fuel, .. } = &self.card;
        faults.first.as_ref().filter(|_| faults.count >= calls && faults.count == fuel.calls)
    }

    /// What [`tick`](Self::tick) added up, and nothing of the load.
    pub fn decisions(&self) -> Scorecard {
        let card = self.card.clone();
        let fuel = Fuel { mean: card.fuel.total / card.fuel.calls.max(1), ..card.fuel };
        Scorecard { scale_events: card.scale_ups + card.scale_downs, fuel, ..card }
    }

    /// All but what became of the requests.
    pub fn finish(&self, price_per_hour: f64) -> Scorecard {
        let replica_hours = self.billed / 3600.0;
        Scorecard {
            cost: replica_hours * price_per_hour,
            replica_hours,
            mean_replicas: ratio(self.billed, self.seconds),
            utilization: ratio(self.working, self.billed),
            above_capacity: ratio(self.above_capacity, self.load),
            under_provisioned: ratio(self.seconds_under, self.seconds),
            over_provisioned: ratio(self.seconds_over, self.seconds),
            ..self.decisions()
        }
    }
}
