//! How a target's replicas serve requests. Times are in seconds.

use super::latency::Service;
use super::llm::{Mix, Server, Tokens};
use super::workload::Workload;

/// What holds for one step of the model.
#[derive(Clone, Copy, Debug)]
pub struct Regime {
    /// The requests that one replica serves at once, and for how long each holds its slot.
    pub slots: f64,
    pub service_time: f64,
    /// What follows the wait for a slot: the whole service, or that up to the first token.
    pub latency: Service,
    pub tokens: Option<Tokens>,
}

#[derive(Clone, Copy, Debug)]
pub enum Model {
    Plain(Regime),
    Llm(Server),
}

impl Model {
    pub fn of(workload: &Workload) -> Self {
        let timeout = workload.queue_timeout().as_secs_f64();
        match &workload.llm {
            Some(llm) => Self::Llm(llm.server(timeout)),
            None => {
                let time = workload.service_time().as_secs_f64();
                let latency = Service { time, timeout, offset: 0.0 };
                let slots = workload.concurrency().into();
                Self::Plain(Regime { slots, service_time: time, latency, tokens: None })
            }
        }
    }

    /// The requests a second that keep one replica fully busy.
    pub fn replica_rate(&self, mix: Mix) -> f64 {
        match self {
            Self::Plain(regime) => regime.slots / regime.service_time,
            Self::Llm(server) => server.replica_rate(mix),
        }
    }

    /// With one replica taking in `rate` requests a second, and serving `running`.
    pub fn regime(&self, mix: Mix, rate: f64, running: f64) -> Regime {
        match self {
            Self::Plain(regime) => *regime,
            Self::Llm(server) => server.regime(mix, rate, running),
        }
    }

    /// Once that rate has held for a while.
    pub fn steady(&self, mix: Mix, rate: f64) -> Regime {
        let settle = |regime: Regime, _| {
            self.regime(mix, rate, (rate * regime.service_time).min(regime.slots))
        };
        (0..20).fold(self.regime(mix, rate, 0.0), settle)
    }
}
