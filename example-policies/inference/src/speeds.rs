//! How fast a replica is, learned from what it has done.
//!
//! Each second of a replica goes to decode steps, to prompts, to each running request's token, or to
//! reading the cache. So those four rates, each times its unknown duration, add up to 1 in every
//! reading. A Kalman filter finds the durations, and follows them when the model or the GPU changes.

use forecasting::model::algebra::{blend, dot, share};
use forecasting::model::pack::{Packed, Visitor};
use forecasting::model::{DAY, MINUTE};

use crate::mix::Mix;

const PARTS: usize = 4;
/// At first, all but the steps is taken to be half of a second with a batch of this length.
const HALF_BUSY: f64 = 10.0;
/// What a prompt token and a generated token's reading of the cache usually take, against a generated
/// token. Until the mix varies, nothing else tells them apart.
const USUAL_PROMPT_TOKEN: f64 = 0.4;
const USUAL_CACHE_READ: f64 = 0.3;
/// How far off the sum may be in a minute's readings, and how far each share may drift in a day.
const NOISE: f64 = 0.03;
const DRIFT: f64 = 0.03;
/// A change is told from noise over about this many seconds.
const CHANGE: f64 = 10.0 * MINUTE;
/// Errors beyond this many standard deviations teach no more than that.
const OUTLIER: f64 = 3.0;

#[derive(Default)]
pub struct Speeds {
    /// In seconds: of a step, a prompt token, a generated token, and a step's reading of a full cache.
    pub durations: [f64; PARTS],
    covariance: [[f64; PARTS]; PARTS],
    /// A running mean of the error. One that lasts means that the replica has changed.
    bias: f64,
}

impl Packed for Speeds {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.doubles(self.durations.each_mut());
        self.covariance.iter_mut().for_each(|row| visitor.doubles(row.each_mut()));
        visitor.each_single([&mut self.bias]);
    }
}

impl Speeds {
    /// The mix must have running requests and generated tokens, and stand for `elapsed` seconds.
    pub fn learn(&mut self, mix: &Mix, prefills: bool, elapsed: f64) {
        let steps = mix.generation_tokens / mix.running;
        let [prompts, tokens, cache, batch] =
            [mix.prompt_tokens, mix.generation_tokens, mix.kv_cache, mix.running]
                .map(|it| it / mix.ready);
        // A part that reads 0 would otherwise be free for ever.
        let rates = [steps, prompts.max(1e-3 * tokens), tokens, cache.max(1e-6) * steps];
        if self.durations[0] == 0.0 {
            self.guess(&rates, batch / (batch + HALF_BUSY), prefills);
        }
        // Gauges of few requests are mostly chance.
        let noise = (NOISE.powi(2) + 0.1 / mix.running) * (MINUTE / elapsed).max(1.0);
        self.filter(&rates, noise, elapsed);
    }

    fn guess(&mut self, rates: &[f64; PARTS], work: f64, prefills: bool) {
        let prompts = USUAL_PROMPT_TOKEN * rates[1] / rates[2] * if prefills { 1.0 } else { 0.01 };
        let sum = prompts + 1.0 + USUAL_CACHE_READ;
        let [prompts, tokens, cache] = [prompts, 1.0, USUAL_CACHE_READ].map(|it| work * it / sum);
        for (part, share) in [1.0 - work, prompts, tokens, cache].into_iter().enumerate() {
            self.durations[part] = share / rates[part];
            self.covariance[part][part] = (2.0 * self.durations[part]).powi(2);
        }
    }

    fn filter(&mut self, rates: &[f64; PARTS], noise: f64, elapsed: f64) {
        for (part, (rate, duration)) in rates.iter().zip(self.durations).enumerate() {
            let variance = &mut self.covariance[part][part];
            let scale = rate.recip().min(10.0 * duration);
            *variance +=
                ((DRIFT * scale).powi(2) / DAY + (self.bias * duration).powi(2) / CHANGE) * elapsed;
        }
        let leverage = self.covariance.map(|row| dot(&row, rates));
        let variance = dot(&leverage, rates).max(0.0) + noise;
        let most = OUTLIER * variance.sqrt();
        let error = (1.0 - dot(&self.durations, rates)).clamp(-most, most);
        // An error that chance explains is no sign of a change.
        let believed = (2.0 * NOISE / variance.sqrt()).min(1.0);
        blend(&mut self.bias, believed * error, share(elapsed, CHANGE));
        for ((duration, row), own) in
            self.durations.iter_mut().zip(&mut self.covariance).zip(leverage)
        {
            let gain = own / variance;
            *duration = (*duration + gain * error).max(0.1 * *duration).max(1e-12);
            row.iter_mut()
                .zip(leverage)
                .for_each(|(covariance, other)| *covariance -= gain * other);
        }
    }
}
