//! What one replica can do: its speeds, its limits, and the load that it serves on time.

use forecasting::model::algebra::{blend, share};
use forecasting::model::pack::{Packed, Visitor};
use forecasting::model::{DAY, HOUR, MINUTE};

use crate::mix::Mix;
use crate::reading::Reading;
use crate::settings::Settings;
use crate::speeds::Speeds;

/// Until a replica has been seen full, it is trusted with this many times its longest batch so far.
/// In a small fleet it is more, or no replica could ever be removed to find out.
const EXPLORATION: f64 = 1.5;
const LEAST_BATCH: f64 = 4.0;
/// No server runs more requests at once.
const MOST_SLOTS: f64 = 1024.0;
const FIRST_USABLE_CACHE: f64 = 0.8;
/// Requests also wait for a moment with room to spare, so a limit must show for this long.
const FULL_FOR: f64 = MINUTE;
/// Then the cache is the cause from this use on, and otherwise the limit on the batch.
const FULL_CACHE: f64 = 0.7;

/// Some requests take this many times the mean time to their first token.
const TTFT_TAIL: f64 = 5.0;
/// An objective that is out of reach still leaves a replica this share of its time for work.
const LEAST_WORK: f64 = 0.1;

#[derive(Default)]
pub struct Replica {
    /// The seconds of readings that it has learned from.
    pub taught: f64,
    speeds: Speeds,
    /// In a pool that only prefills: the seconds that a prompt token takes.
    per_prompt_token: f64,
    /// The longest batch and the fullest cache that it is known to take.
    batch: f64,
    cache: f64,
    /// 1 if `batch` is a limit.
    is_limited: f64,
    full_for: f64,
}

impl Packed for Replica {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.doubles([&mut self.taught, &mut self.per_prompt_token, &mut self.batch]);
        visitor.each_single([&mut self.cache, &mut self.is_limited, &mut self.full_for]);
        self.speeds.visit(visitor);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// The most requests a second that it serves on time, and what stops it from serving more.
    pub rate: f64,
    pub limit: &'static str,
    /// The part of that which goes by prompt tokens. The rest goes by generated ones.
    pub by_prompts: f64,
    /// The requests that it runs at once before any waits, as far as is known.
    pub slots: f64,
}

impl Replica {
    /// The reading and the mix must be of the replicas that are ready, and stand for `elapsed` seconds.
    pub fn learn(
        &mut self,
        reading: &Reading,
        mix: &Mix,
        ready: f64,
        prefills: bool,
        elapsed: f64,
    ) {
        if mix.running == 0.0 || mix.generation_tokens == 0.0 {
            return;
        }
        self.taught += elapsed;
        self.speeds.learn(mix, prefills, elapsed);

        let (batch, cache) = (reading.running / ready, reading.kv_cache / ready);
        self.full_for = if reading.is_full() { self.full_for + elapsed } else { 0.0 };
        let (is_full, recent) = (self.full_for >= FULL_FOR, share(elapsed, 2.0 * MINUTE));
        if self.cache == 0.0 {
            self.cache = FIRST_USABLE_CACHE;
        }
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
        let growth = 1.0 + self.is_limited * share(elapsed, 30.0 * DAY);
        self.batch = (self.batch * growth).max(batch);
        self.cache = self.cache.max(cache.min(1.0));
    }

    /// A replica that only prefills is busy while it runs a request, or while any wait. A gauge can
    /// miss a short prefill, so a queue is believed at once, and its absence slowly.
    pub fn learn_prefill(&mut self, reading: &Reading, mix: &Mix, elapsed: f64) {
        let (busy, memory) = match reading.waiting > mix.ready {
            true => (1.0, MINUTE),
            false => ((mix.running / mix.ready).clamp(0.01, 1.0), 6.0 * HOUR),
        };
        let seconds = busy * mix.ready / (mix.completed * mix.input());
        blend(&mut self.per_prompt_token, seconds, share(elapsed, memory.min(self.taught)));
        self.taught += elapsed;
    }

    pub fn prefill_capacity(&self, mix: &Mix) -> Capacity {
        let rate = (self.per_prompt_token * mix.input()).recip();
        Capacity { rate, limit: "its prefill speed", by_prompts: 1.0, slots: 1.0 }
    }

    /// `prefills` is false for a pool that only decodes.
    pub fn capacity(&self, mix: &Mix, settings: &Settings, prefills: bool) -> Capacity {
        let [step, per_prompt_token, per_token, per_cache] = self.speeds.durations;
        let prefill = per_prompt_token * mix.input();
        let work = prefill + (per_token + per_cache * mix.cache_share()) * mix.output();
        let by_batch = match self.is_limited > 0.0 {
            true => (self.batch, "its batch limit"),
            false => {
                let trusted = EXPLORATION * (1.0 + 2.0 / mix.ready) * self.batch;
                (trusted.max(LEAST_BATCH), "what it has been seen to do")
            }
        };
        let in_cache = self.cache / mix.cache_share();
        let (batch, cause) = least([by_batch, (in_cache, "its KV cache")]);
        let slots = if self.is_limited > 0.0 { batch } else { in_cache.min(MOST_SLOTS) };

        // Prefills interrupt some answers more than others, and short answers least evenly.
        let slow_gap = |rate: f64| {
            let (gap, prefilling) = (step / (1.0 - work * rate), prefill * rate);
            let variation =
                (2.0 * prefilling * prefill / (mix.output() * gap)).sqrt() / (1.0 - prefilling);
            gap * (1.1 + 2.5 * variation)
        };
        let by_tbt =
            highest(LEAST_WORK / work, 1.0 / work, |rate| slow_gap(rate) <= settings.tbt_s);
        let prefilling = (1.0 - TTFT_TAIL * prefill / settings.ttft_s).max(LEAST_WORK);
        let (rate, limit) = least([
            (1.0 / (work + step * mix.output() / batch.max(1.0)), cause),
            (by_tbt, "tbt_s"),
            (if prefills { prefilling / prefill } else { f64::MAX }, "ttft_s"),
        ]);
        Capacity { rate, limit, by_prompts: (prefill * rate).min(1.0), slots: slots.max(1.0) }
    }
}

fn least<const N: usize>(limits: [(f64, &'static str); N]) -> (f64, &'static str) {
    limits.into_iter().fold(limits[0], |least, next| if next.0 < least.0 { next } else { least })
}

/// By bisection. It is `low` if nothing holds.
fn highest(mut low: f64, mut high: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..10 {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}
