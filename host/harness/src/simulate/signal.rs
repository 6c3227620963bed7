//! What the simulator can measure of a target.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::queue::{Departure, Occupancy, Wait};
use super::service::Regime;

/// What the simulator can measure. Each is a mean over one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// Requests that are being served or waiting.
    OngoingRequests,
    /// Requests that are waiting.
    QueuedRequests,
    /// Arrivals, served or not.
    RequestsPerSecond,
    /// Cores in use. A replica requests one, and uses it all when all its slots are busy.
    Cpu,
    /// The busy share of the ready replicas' slots, from 0 to 1.
    Utilization,
    /// Arrivals, in replicas' worth of work.
    Load,
    /// The share of requests that missed an objective or timed out, from 0 to 1.
    Late,
    /// Of an LLM server, as are all that follow: the requests in its batch.
    Running,
    /// Its waiting requests.
    Waiting,
    /// The share of a replica's KV cache that is in use.
    KvCache,
    /// Read a second.
    PromptTokens,
    /// Written a second.
    GenerationTokens,
    /// Requests that end a second.
    Completed,
    /// The mean time to first token, in seconds.
    Ttft,
    /// The mean time between tokens, in seconds.
    Tbt,
}

impl Signal {
    /// Whether it comes from the servers themselves, and so is gone while none is ready.
    pub fn is_of_llm_server(self) -> bool {
        use Signal::*;
        matches!(
            self,
            Running | Waiting | KvCache | PromptTokens | GenerationTokens | Completed | Ttft | Tbt
        )
    }

    /// Whether each replica has the whole target's value, and not a part of it.
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Utilization | Self::Late | Self::Ttft | Self::Tbt)
    }

    /// Summed over the replicas. A mean over no requests is NaN, as in Prometheus.
    pub fn total(self, gauges: &Gauges) -> f64 {
        match self {
            Self::OngoingRequests => gauges.serving + gauges.queued,
            Self::QueuedRequests | Self::Waiting => gauges.queued,
            Self::RequestsPerSecond => gauges.rate,
            Self::Cpu => gauges.cores,
            Self::Utilization if gauges.slots > 0.0 => gauges.serving / gauges.slots,
            Self::Utilization => f64::from(u8::from(gauges.rate + gauges.queued > 0.0)),
            Self::Load => gauges.load,
            Self::Late => gauges.late / gauges.departed,
            Self::Running => gauges.serving,
            Self::KvCache => gauges.cache.min(gauges.ready.into()),
            Self::PromptTokens => gauges.prompt_tokens,
            Self::GenerationTokens => gauges.generation_tokens,
            Self::Completed => gauges.completed,
            Self::Ttft => gauges.ttft / gauges.admitted,
            Self::Tbt => gauges.serving / gauges.generation_tokens,
        }
    }
}

macro_rules! gauges {
    ($($name:ident),+) => {
        /// Integrals over time, or their means over one tick, from which every signal follows.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct Gauges {
            $(pub $name: f64,)+
            /// At the end of the tick.
            pub ready: u32,
        }

        impl Gauges {
            pub fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)+
            }

            pub fn mean(&self, seconds: f64, ready: u32) -> Self {
                // Rounding error would otherwise tip a policy's `ceil` on a load that is exactly at its goal.
                Self { $($name: (self.$name / seconds * 1e9).round() / 1e9,)+ ready }
            }
        }
    };
}

gauges!(
    rate,
    load,
    serving,
    queued,
    slots,
    cores,
    cache,
    completed,
    generation_tokens,
    departed,
    late,
    admitted,
    prompt_tokens,
    ttft
);

impl Gauges {
    /// All but those that follow from departures. `offered` is in requests a second, and in replicas.
    pub fn of_step(
        regime: &Regime,
        ready: u32,
        offered: (f64, f64),
        occupancy: Occupancy,
        seconds: f64,
    ) -> Self {
        let Occupancy { serving, queued } = occupancy;
        let completed = serving / regime.service_time;
        Self {
            rate: offered.0 * seconds,
            load: offered.1 * seconds,
            serving,
            queued,
            slots: f64::from(ready) * regime.slots * seconds,
            cores: serving / regime.slots,
            cache: regime.tokens.map_or(0.0, |tokens| serving * tokens.cache_share),
            completed,
            generation_tokens: regime.tokens.map_or(0.0, |tokens| completed * tokens.mix.output),
            ..Self::default()
        }
    }

    /// `late` is the share of them that missed.
    pub fn add_departure(
        &mut self,
        regime: &Regime,
        Departure { count, wait }: Departure,
        late: f64,
    ) {
        self.departed += count;
        self.late += count * late;
        if let Some(tokens) = regime.tokens.filter(|_| wait != Wait::TimedOut) {
            self.admitted += count;
            self.prompt_tokens += count * tokens.mix.input;
            self.ttft += count * regime.latency.mean(wait);
        }
    }
}
