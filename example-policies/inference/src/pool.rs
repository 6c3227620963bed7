//! One target: from its metrics to its load, and so to its count.

use forecasting::model::MINUTE;
use forecasting::model::pack::{Packed, Visitor};
use forecasting::{Demand, Learning, Memory, Terms, short};
use trimtab_sdk::{Context, Proposal, Target, Timestamp};

use crate::reading::{Reading, arrivals};
use crate::replica::Capacity;
use crate::servers::Servers;
use crate::settings::Settings;

/// With load on ready replicas for this long, their metrics should have shown something.
const PATIENCE: f64 = 10.0 * MINUTE;
/// The servers lag the gateway when load falls. Beyond that, it is the gateway that is wrong.
const LAG: f64 = 0.8;
/// Stands in while nothing is known, and there is no load to weigh.
const UNKNOWN: Capacity = Capacity { rate: 1.0, limit: "", by_prompts: 0.0, slots: 1.0 };

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Both,
    Prefill,
    /// With the target that prefills for it.
    Decode(&'a Target),
}

/// One target in one call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub context: &'a Context,
    pub target: &'a Target,
    pub settings: &'a Settings,
    pub role: Role<'a>,
}

#[derive(Default)]
pub struct Pool {
    memory: Memory,
    servers: Servers,
    /// For how long there has been load on ready replicas that their metrics do not explain.
    unexplained_for: f64,
}

impl Packed for Pool {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        self.memory.visit(visitor);
        self.servers.visit(visitor);
        visitor.each_single([&mut self.unexplained_for]);
    }
}

impl Pool {
    pub fn propose(&mut self, call: Call, learning: Learning) -> Proposal {
        self.try_propose(call, learning)
            .unwrap_or_else(|why| self.memory.unable(call.context, call.target, &why))
    }

    fn try_propose(&mut self, call: Call, learning: Learning) -> Result<Proposal, String> {
        let Call { context, target, role, .. } = call;
        if let Learning::Briefly = learning {
            return Err("it needs a memory of what a replica can do, so split the scaler".into());
        }
        let arrivals = arrivals(if let Role::Decode(prefill) = role { prefill } else { target });
        let reading = match Reading::of(target) {
            _ if target.ready == 0 => None,
            Ok(reading) => Some(reading),
            Err(why) if arrivals.is_none() => return Err(why),
            Err(why) => {
                // The arrivals can still be followed, while the scaler shows that something is wrong.
                _ = target.unable(why);
                None
            }
        };
        let (tick, ready) = (context.tick().as_secs_f64().max(0.001), f64::from(target.ready));
        let served = reading.map(|it| (self.servers.observe(&it, ready, role, tick), it.at));
        let (rate, at) = match (arrivals, served) {
            (Some((rate, at)), _) => (rate.max(served.map_or(0.0, |(it, _)| LAG * it)), at),
            (None, Some((served, at))) => (served.max(passed_on(role)), at),
            (None, None) if target.desired > 0 => return Ok(self.react(call, None)),
            (None, None) => return Err("without `arrivals`, nothing can wake it from zero".into()),
        };

        let is_silent = |it: Reading| it.held() + it.completed == 0.0 || !self.servers.are_known();
        let is_unexplained = rate > 0.0 && reading.is_some_and(is_silent);
        self.unexplained_for = if is_unexplained { self.unexplained_for + tick } else { 0.0 };
        if self.unexplained_for > PATIENCE {
            _ = target
                .unable("there is load, but the servers report no answers: check their metrics");
        }
        if !self.servers.are_known() && rate + reading.map_or(0.0, |it| it.held()) > 0.0 {
            return Ok(self.react(call, reading));
        }
        let terms =
            Terms { idle: arrivals.and(Some(call.settings.idle_s)), ..call.settings.terms() };
        self.forecast(call, terms, (rate, at), reading.map(|it| it.waiting), learning)
    }

    /// Until it knows what a replica can do: never fewer, and up to twice as many while requests wait.
    fn react(&mut self, Call { context, target, .. }: Call, reading: Option<Reading>) -> Proposal {
        self.memory.skip(context, target);
        let ready = f64::from(target.ready);
        let full = reading.filter(Reading::is_full);
        let needed = full.map_or(1.0, |it| ready * (it.held() / it.running).min(2.0));
        target.propose(needed.max(target.desired.into()), "learning what a replica can do")
    }

    fn forecast(
        &mut self,
        Call { context, target, settings, role }: Call,
        terms: Terms,
        (rate, at): (f64, Timestamp),
        waiting: Option<f64>,
        learning: Learning,
    ) -> Result<Proposal, String> {
        let (servers, is_known) = (&self.servers, self.servers.are_known());
        let capacity = if is_known { servers.capacity(settings, role) } else { UNKNOWN };
        let load = rate / capacity.rate;
        // Enough idle slots that few wait for longer than `ttft_s`, or else that few wait at all.
        let service = servers.mix.seconds_running();
        let spare =
            (3.0 * service / settings.ttft_s).min(2.3 * (rate * service).sqrt()) / capacity.slots;
        let in_time = 0.5 * settings.ttft_s * f64::from(target.ready);
        let demand = Demand {
            at,
            load,
            series: &servers.series(capacity),
            measure: servers.maturity(),
            spare: spare.max(0.05),
            backlog: waiting.map(|waiting| (waiting / capacity.rate - in_time).max(0.0)),
            late: Demand::late(target, "late"),
        };
        let objective = terms.objective / if let Role::Both = role { 1.0 } else { 2.0 };
        let advice =
            self.memory.advise(context, target, Terms { objective, ..terms }, demand, learning)?;
        let mut reason =
            format!("{} requests a second{}", short(rate), advice.explain(capacity.rate));
        if is_known {
            let [input, output] =
                [servers.mix.input(), servers.mix.output()].map(|it| it.round() as u64);
            reason += &format!(
                ". With {input} tokens in and {output} out, a replica is limited by {}",
                capacity.limit
            );
        }
        Ok(target.propose(advice.replicas, reason))
    }
}

/// What the prefill pool is about to hand on, and would if it had the replicas: the decode pool
/// must not shrink because the one before it is short.
fn passed_on(role: Role) -> f64 {
    let Role::Decode(prefill) = role else { return 0.0 };
    Reading::of(prefill).map_or(0.0, |reading| reading.completed + reading.waiting / MINUTE)
}
