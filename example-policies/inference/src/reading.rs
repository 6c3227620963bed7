//! What a target's servers report, summed over its replicas.

use forecasting::Demand;
use trimtab_sdk::{Target, Timestamp};

pub const PROMPT_TOKENS: &str = "prompt_tokens";
pub const GENERATION_TOKENS: &str = "generation_tokens";
/// In the order of [`Reading`]'s fields.
pub const METRICS: [&str; 6] =
    ["running", "waiting", "kv_cache", PROMPT_TOKENS, GENERATION_TOKENS, "completed"];
const ARRIVALS: &str = "arrivals";

#[derive(Clone, Copy, Debug)]
pub struct Reading {
    pub running: f64,
    pub waiting: f64,
    /// In whole caches.
    pub kv_cache: f64,
    /// These three are rates, a second.
    pub prompt_tokens: f64,
    pub generation_tokens: f64,
    pub completed: f64,
    pub at: Timestamp,
}

impl Reading {
    /// The error says what is wrong with a metric.
    pub fn of(target: &Target) -> Result<Self, String> {
        let [running, waiting, kv_cache, prompt_tokens, generation_tokens, completed] =
            METRICS.map(|metric| Demand::sample(target, metric));
        if kv_cache
            .as_ref()
            .is_ok_and(|it| it.value > 1.05 * f64::from(target.current.max(target.ready)))
        {
            return Err("kv_cache must be a sum of one share from 0 to 1 for each replica".into());
        }
        Ok(Self {
            running: running?.value,
            waiting: waiting?.value,
            kv_cache: kv_cache?.value,
            prompt_tokens: prompt_tokens?.value,
            generation_tokens: generation_tokens?.value,
            at: completed.clone()?.at,
            completed: completed?.value,
        })
    }

    pub fn held(&self) -> f64 {
        self.running + self.waiting
    }

    /// Whether more wait than chance explains.
    pub fn is_full(&self) -> bool {
        self.waiting > (0.2 * self.running).max(1.0)
    }
}

/// The requests a second that reach the gateway in front of the servers, and when that was read.
pub fn arrivals(target: &Target) -> Option<(f64, Timestamp)> {
    let sample = target.has_metric(ARRIVALS).then(|| target.sample(ARRIVALS))??;
    (sample.value >= 0.0).then_some((sample.value, sample.at))
}
