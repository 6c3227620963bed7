//! One replica with continuous batching, as mean values. Times are in seconds.
//!
//! Each second of a busy replica goes to prefills or to decode steps. Prefills go first, and so
//! stretch the time between tokens. A longer batch makes each step slower, which keeps requests for
//! longer, and so lengthens the batch again, until it meets its limit or fills the cache.

use super::Role;
use crate::simulate::latency::Service;
use crate::simulate::service::Regime;

/// A request's mean tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Mix {
    pub input: f64,
    pub output: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Server {
    pub role: Role,
    pub prefill_per_token: f64,
    pub prefill_overhead: f64,
    pub step: f64,
    pub step_per_request: f64,
    pub step_per_cached: f64,
    pub cache: f64,
    pub max_batch: f64,
    pub timeout: f64,
}

/// What an LLM server adds to a [`Regime`].
#[derive(Clone, Copy, Debug)]
pub struct Tokens {
    /// What this pool reads and writes for a request.
    pub mix: Mix,
    /// The share of a replica's cache that a running request takes.
    pub cache_share: f64,
    /// The mean time between a request's tokens, and the standard deviation of its logarithm over
    /// requests. None where nothing is decoded.
    pub between: Option<(f64, f64)>,
}

/// A running request is more likely a long one, so it is further than half of the mean output on.
const GENERATED_SHARE: f64 = 0.8;
/// Near a full cache, prompts no longer fit, and requests are preempted and computed again.
const USABLE_CACHE: f64 = 0.85;
/// A latency needs some scale, even where there is nothing to prefill.
const LEAST_TIME: f64 = 1e-4;

impl Server {
    fn prefill(&self, mix: Mix) -> f64 {
        match self.role {
            Role::Decode => 0.0,
            _ => self.prefill_overhead + self.prefill_per_token * mix.input,
        }
    }

    fn cached(mix: Mix) -> f64 {
        mix.input + GENERATED_SHARE * mix.output
    }

    fn batch_limit(&self, mix: Mix) -> f64 {
        self.max_batch.min(USABLE_CACHE * self.cache / Self::cached(mix)).floor().max(1.0)
    }

    fn time_per_request(&self, mix: Mix) -> f64 {
        self.step_per_request + self.step_per_cached * Self::cached(mix)
    }

    pub fn replica_rate(&self, mix: Mix) -> f64 {
        let decode = match self.role {
            Role::Prefill => 0.0,
            _ => mix.output * (self.step / self.batch_limit(mix) + self.time_per_request(mix)),
        };
        1.0 / (self.prefill(mix) + decode)
    }

    pub fn regime(&self, mix: Mix, rate: f64, running: f64) -> Regime {
        let (prefill, timeout) = (self.prefill(mix), self.timeout);
        if self.role == Role::Prefill {
            let cache_share = (mix.input / self.cache).min(1.0);
            return Regime {
                slots: 1.0,
                service_time: prefill,
                latency: Service { time: prefill, timeout, offset: 0.0 },
                tokens: Some(Tokens {
                    mix: Mix { output: 1.0, ..mix },
                    cache_share,
                    between: None,
                }),
            };
        }
        let slots = self.batch_limit(mix);
        let prefilling = rate.min(self.replica_rate(mix)) * prefill;
        let batch = running.clamp(1.0, slots);
        let step = self.step + self.time_per_request(mix) * batch;
        let between = step / (1.0 - prefilling);
        let service_time = mix.output * between;

        // Requests differ by the prefills that happen to interrupt them, and by the batch they meet.
        let by_prefills = 2.0 * prefilling * prefill / service_time / (1.0 - prefilling).powi(2);
        let by_batch = (self.time_per_request(mix) / step).powi(2) * batch * (1.0 - batch / slots);
        let spread = (by_prefills + by_batch).ln_1p().sqrt();
        // Prompts queue for a replica as in M/M/1, after the step that is under way.
        let first_token = (prefill / (1.0 - prefilling)).max(LEAST_TIME);
        let under_way = 0.5 * step * running.min(1.0);
        let offset = if self.role == Role::Decode { under_way + step } else { under_way };
        let cache_share = (Self::cached(mix) / self.cache).min(1.0);
        Regime {
            slots,
            service_time,
            latency: Service { time: first_token, timeout, offset },
            tokens: Some(Tokens { mix, cache_share, between: Some((between, spread)) }),
        }
    }
}
