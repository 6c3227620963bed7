//! What one replica can do, learned from what it has done.
//!
//! Each second of a replica goes to decode steps, to prompts, to each running request's token, or to
//! reading the cache. So those four rates, each times its unknown duration, add up to 1 in every
//! reading. A Kalman filter finds the durations, and follows them when the model or the GPU changes.

use forecasting::model::algebra::{blend, dot, share};
use forecasting::model::pack::{Packed, Visitor};
use forecasting::model::{DAY, HOUR, MINUTE};

use crate::mix::Mix;
use crate::reading::Reading;
use crate::settings::Settings;

const PARTS: usize = 4;
/// The share of the first reading's second that each part is taken to have. Half for the steps
/// means that the replica could do at most twice as much.
const FIRST_SHARES: [f64; PARTS] = [0.5, 0.3, 0.15, 0.05];
/// How far off the sum may be in a minute's readings, and how far each share may drift in a day.
const NOISE: f64 = 0.03;
const DRIFT: f64 = 0.03;
/// A change is told from noise over about this many seconds.
const CHANGE: f64 = 10.0 * MINUTE;
/// Errors beyond this many standard deviations teach no more than that.
const OUTLIER: f64 = 3.0;

/// Until a replica has been seen full, it is trusted with this many times its longest batch so far.
const EXPLORATION: f64 = 1.5;
const LEAST_BATCH: f64 = 4.0;
const FIRST_USABLE_CACHE: f64 = 0.8;
/// A replica is full when this share of its batch waits, and at least one request.
const QUEUE_WHEN_FULL: f64 = 0.2;
/// Then its cache is the cause from this use on, and otherwise its limit on the batch.
const FULL_CACHE: f64 = 0.7;

/// Some requests have this many times the mean time between tokens, and the mean time to the first.
const TBT_TAIL: f64 = 1.4;
const TTFT_TAIL: f64 = 5.0;
/// An objective that is out of reach still leaves a replica this share of its time for work.
const LEAST_WORK: f64 = 0.2;

#[derive(Default)]
pub struct Replica {
    /// The seconds of readings that it has learned from.
    pub taught: f64,
    durations: [f64; PARTS],
    covariance: [[f64; PARTS]; PARTS],
    /// A running mean of the error. One that lasts means that the replica has changed.
    bias: f64,
    /// The longest batch and the fullest cache that it is known to take.
    batch: f64,
    cache: f64,
    /// 1 if `batch` is a limit.
    is_limited: f64,
}

impl Packed for Replica {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.double(&mut self.taught);
        visitor.doubles(self.durations.each_mut());
        self.covariance.iter_mut().for_each(|row| visitor.doubles(row.each_mut()));
        visitor.each_single([
            &mut self.batch,
            &mut self.cache,
            &mut self.is_limited,
            &mut self.bias,
        ]);
    }
}

/// The most requests a second that a replica serves on time, and what stops it from serving more.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub rate: f64,
    pub limit: &'static str,
    /// The part of that which goes by prompt tokens. The rest goes by generated ones.
    pub by_prompts: f64,
}

impl Capacity {
    /// A pool that only prefills is busy while it runs a request.
    pub fn of_prefill(mix: &Mix) -> Self {
        Self { rate: mix.seconds_running().recip(), limit: "its prefill speed", by_prompts: 1.0 }
    }
}

impl Replica {
    /// The reading must be of `ready` replicas at work, and stand for `elapsed` seconds.
    pub fn learn(&mut self, reading: &Reading, ready: f64, elapsed: f64) {
        let steps = reading.generation_tokens / reading.running;
        let [prompts, tokens, cache] =
            [reading.prompt_tokens, reading.generation_tokens, reading.kv_cache]
                .map(|it| it / ready);
        // A part that reads 0 would otherwise be free for ever.
        let rates = [steps, prompts.max(1e-3 * tokens), tokens, cache.max(1e-6) * steps];
        if self.taught == 0.0 {
            for part in 0..PARTS {
                self.durations[part] = FIRST_SHARES[part] / rates[part];
                self.covariance[part][part] = self.durations[part].powi(2);
            }
            self.cache = FIRST_USABLE_CACHE;
        }
        self.taught += elapsed;
        // Gauges of few requests are mostly chance.
        let noise = (NOISE.powi(2) + 0.1 / reading.running) * (MINUTE / elapsed).max(1.0);
        self.filter(&rates, noise, elapsed);
        self.learn_limits(reading.running / ready, cache, reading.waiting / ready, elapsed);
    }

    fn filter(&mut self, rates: &[f64; PARTS], noise: f64, elapsed: f64) {
        for part in 0..PARTS {
            let scale = (1.0 / rates[part])
                .min(10.0 * self.durations[part].max(self.covariance[part][part].sqrt()));
            let change = (self.bias * self.durations[part]).powi(2) / CHANGE;
            self.covariance[part][part] += ((DRIFT * scale).powi(2) / DAY + change) * elapsed;
        }
        let leverage = self.covariance.map(|row| dot(&row, rates));
        let variance = dot(&leverage, rates).max(0.0) + noise;
        let most = OUTLIER * variance.sqrt();
        let error = (1.0 - dot(&self.durations, rates)).clamp(-most, most);
        blend(&mut self.bias, error, share(elapsed, CHANGE));
        for part in 0..PARTS {
            let gain = leverage[part] / variance;
            let duration = &mut self.durations[part];
            *duration = (*duration + gain * error).max(0.1 * *duration).max(1e-12);
            for (covariance, other) in self.covariance[part].iter_mut().zip(leverage) {
                *covariance -= gain * other;
            }
        }
    }

    fn learn_limits(&mut self, batch: f64, cache: f64, waiting: f64, elapsed: f64) {
        let is_full = waiting > (QUEUE_WHEN_FULL * batch).max(1.0);
        let recent = share(elapsed, 2.0 * MINUTE);
        if is_full && cache >= FULL_CACHE {
            blend(&mut self.cache, cache, recent);
        } else if is_full {
            // The first sign of a limit replaces a longest batch that may have been a stray reading.
            blend(&mut self.batch, batch, if self.is_limited > 0.0 { recent } else { 1.0 });
            self.is_limited = 1.0;
        } else if batch > 1.1 * self.batch {
            self.is_limited = 0.0;
        }
        // A limit may have been raised, or have been no limit. Only trying a little more can tell.
        let growth = 1.0 + self.is_limited * share(elapsed, 30.0 * 24.0 * HOUR);
        (self.batch, self.cache) =
            ((self.batch * growth).max(batch), self.cache.max(cache.min(1.0)));
    }

    /// `prefills` is false for a pool that only decodes.
    pub fn capacity(&self, mix: &Mix, settings: &Settings, prefills: bool) -> Capacity {
        let [step, per_prompt_token, per_token, per_cache] = self.durations;
        let prefill = per_prompt_token * mix.input();
        let work = prefill + (per_token + per_cache * mix.cache_share()) * mix.output();
        let with_batch = |batch: f64| 1.0 / (work + step * mix.output() / batch.max(1.0));
        let (batch, cause) = match self.is_limited > 0.0 {
            true => (self.batch, "its batch limit"),
            false => ((EXPLORATION * self.batch).max(LEAST_BATCH), "what it has been seen to do"),
        };
        let prefilling = (1.0 - TTFT_TAIL * prefill / settings.ttft_s).max(LEAST_WORK);
        let limits = [
            (with_batch(batch), cause),
            (with_batch(self.cache / mix.cache_share()), "its KV cache"),
            ((1.0 - TBT_TAIL * step / settings.tbt_s).max(LEAST_WORK) / work, "tbt_s"),
            (if prefills { prefilling / prefill } else { f64::MAX }, "ttft_s"),
        ];
        let (rate, limit) =
            limits.into_iter().fold(limits[0], |a, b| if b.0 < a.0 { b } else { a });
        Capacity { rate, limit, by_prompts: (prefill * rate).min(1.0) }
    }
}
