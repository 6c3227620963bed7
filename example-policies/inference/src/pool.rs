//! One target: from its servers' metrics to its load, and so to its count.

use forecasting::model::MINUTE;
use forecasting::model::algebra::{blend, share};
use forecasting::model::pack::{Packed, Visitor};
use forecasting::{Demand, Learning, Memory, Terms, short};
use trimtab_sdk::{Context, Proposal, Target};

use crate::mix::Mix;
use crate::reading::{GENERATION_TOKENS, PROMPT_TOKENS, Reading, arrivals};
use crate::replica::{Capacity, Replica};
use crate::settings::Settings;

/// After the ready count changes, rates have the old count in them, which fades over this long.
const SETTLING: f64 = 0.75 * MINUTE;
/// A reading teaches nothing while it may be off by more than this share.
const SETTLED: f64 = 0.04;
/// The past is gone through again each time that the evidence on a replica has grown this many
/// times, from the second number of seconds on, and that many times at most.
const RELEARNING: (f64, f64, f64) = (4.0, 2.5 * MINUTE, 4.0);

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Both,
    Prefill,
    /// With the target that prefills for it.
    Decode(&'a Target),
}

#[derive(Default)]
pub struct Pool {
    memory: Memory,
    replica: Replica,
    mix: Mix,
    /// The last ready count, and the fading sum of its changes.
    ready: f64,
    unsettled: f64,
    /// A running mean of the requests that the servers hold, whose change is what they have not ended.
    held: f64,
}

impl Packed for Pool {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        self.memory.visit(visitor);
        self.replica.visit(visitor);
        self.mix.visit(visitor);
        visitor.each_single([&mut self.ready, &mut self.unsettled, &mut self.held]);
    }
}

impl Pool {
    pub fn propose(
        &mut self,
        context: &Context,
        target: &Target,
        settings: &Settings,
        role: Role,
        learning: Learning,
    ) -> Proposal {
        self.try_propose(context, target, settings, role, learning)
            .unwrap_or_else(|why| self.memory.unable(context, target, &why))
    }

    fn try_propose(
        &mut self,
        context: &Context,
        target: &Target,
        settings: &Settings,
        role: Role,
        learning: Learning,
    ) -> Result<Proposal, String> {
        if let Learning::Briefly = learning {
            return Err("it needs a memory of what a replica can do, so split the scaler".into());
        }
        let front = if let Role::Decode(prefill) = role { prefill } else { target };
        let (reading, arrivals) = (Reading::of(target), arrivals(front));
        let served = match &reading {
            Ok(reading) => Some(self.observe(context, target, reading)?),
            Err(_) if target.ready == 0 => None,
            Err(why) if arrivals.is_none() => return Err(why.clone()),
            // The arrivals can still be followed, while the scaler shows that something is wrong.
            Err(why) => Some(target.unable(why)).and(None),
        };
        let reading = reading.ok().filter(|_| target.ready > 0);
        let (rate, at) = match (arrivals, reading.zip(served)) {
            (Some(arrivals), _) => arrivals,
            (None, Some((reading, served))) => (served.max(passed_on(role)), reading.at),
            (None, None) if target.desired > 0 => return Ok(self.wait(context, target, 0.0)),
            (None, None) => return Err("without `arrivals`, nothing can wake it from zero".into()),
        };
        let held = reading.map_or(0.0, |reading| reading.held());
        if rate >= 1.0 && self.is_settled() && reading.is_some_and(|it| held + it.completed == 0.0)
        {
            target.unable("requests arrive, but the servers report none: check their metrics");
        }
        if !self.mix.is_known() && rate + held > 0.0 {
            return Ok(self.wait(context, target, 1.0));
        }

        let capacity = self.capacity(settings, role);
        // Long answers end seldom, and a gateway that reads 0 does not end those that are running.
        let rate = if rate == 0.0 && held > 0.0 { 0.01 * capacity.rate } else { rate };
        let waiting = reading.map(|reading| reading.waiting / capacity.rate);
        let late = Demand::late(target, "late");
        let demand = Demand {
            at,
            load: rate / capacity.rate,
            series: &self.series(capacity),
            measure: self.stage(),
            backlog: waiting
                .map(|it| (it - 0.5 * settings.ttft_s * f64::from(target.ready)).max(0.0)),
            late: late.clone().unwrap_or(None),
        };
        let shared_by = if let Role::Both = role { 1.0 } else { 2.0 };
        let (objective, idle) =
            (settings.objective / shared_by, arrivals.and(Some(settings.idle_s)));
        let terms = Terms { objective, idle, ..settings.terms() };
        let advice = self.memory.advise(context, target, terms, demand, learning)?;
        late.map_err(|why| target.unable(why)).ok();
        let reason = format!("{} requests a second{}", short(rate), advice.explain(capacity.rate));
        Ok(target.propose(advice.replicas, reason + &self.explain(capacity)))
    }

    /// Learns from a reading, and returns the requests a second that the servers took in.
    fn observe(
        &mut self,
        context: &Context,
        target: &Target,
        reading: &Reading,
    ) -> Result<f64, String> {
        let (tick, ready) = (context.tick().as_secs_f64().max(0.001), f64::from(target.ready));
        if self.ready == 0.0 {
            self.held = reading.held();
        }
        let change = (ready - std::mem::replace(&mut self.ready, ready)).abs();
        self.unsettled = self.unsettled * (-tick / SETTLING).exp() + change;
        let is_settled = self.is_settled();
        if is_settled && reading.kv_cache > 1.05 * ready.max(1.0) {
            return Err("kv_cache must be a sum of shares from 0 to 1, not of percentages".into());
        }
        if reading.is_working() && ready > 0.0 {
            self.mix.follow(reading, tick);
            if is_settled || self.replica.taught == 0.0 {
                self.replica.learn(reading, ready, tick);
            }
        }
        let before = self.held;
        blend(&mut self.held, reading.held(), share(tick, 15.0));
        Ok((reading.completed + (self.held - before) / tick).max(0.5 * reading.completed))
    }

    fn is_settled(&self) -> bool {
        self.unsettled <= SETTLED * self.ready
    }

    /// Until a first request has ended, nothing says how many replicas the load takes.
    fn wait(&mut self, context: &Context, target: &Target, least: f64) -> Proposal {
        self.memory.skip(context, target);
        target.propose(least.max(target.desired.into()), "waiting for the servers' first answers")
    }

    fn capacity(&self, settings: &Settings, role: Role) -> Capacity {
        match role {
            _ if !self.mix.is_known() => Capacity { rate: 1.0, limit: "", by_prompts: 0.0 },
            Role::Prefill => Capacity::of_prefill(&self.mix),
            _ => self.replica.capacity(&self.mix, settings, matches!(role, Role::Both)),
        }
    }

    /// Load goes by tokens, so the past is weighed by them and not by its requests.
    fn series(&self, capacity: Capacity) -> [(&'static str, f64); 2] {
        [
            (PROMPT_TOKENS, capacity.by_prompts / (capacity.rate * self.mix.input())),
            (GENERATION_TOKENS, (1.0 - capacity.by_prompts) / (capacity.rate * self.mix.output())),
        ]
    }

    fn stage(&self) -> f64 {
        let (growth, first, most) = RELEARNING;
        let stage = (self.replica.taught / first).log(growth).floor().clamp(0.0, most);
        stage + f64::from(self.mix.is_known())
    }

    fn explain(&self, capacity: Capacity) -> String {
        if !self.mix.is_known() {
            return String::new();
        }
        let (input, output) = (self.mix.input().round() as u64, self.mix.output().round() as u64);
        format!(
            ". With {input} tokens in and {output} out, a replica is limited by {}",
            capacity.limit
        )
    }
}

/// What the prefill pool is about to hand on, and would if it had the replicas: the decode pool
/// must not shrink because the one before it is short.
fn passed_on(role: Role) -> f64 {
    let Role::Decode(prefill) = role else { return 0.0 };
    Reading::of(prefill).map_or(0.0, |reading| reading.completed + reading.waiting / MINUTE)
}
