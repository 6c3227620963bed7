//! What a request is like at present.

use forecasting::model::MINUTE;
use forecasting::model::algebra::{blend, share};
use forecasting::model::pack::{Packed, Visitor};

use crate::reading::Reading;

/// It is a mean over about this many requests, but over no more than this many seconds.
const REQUESTS: f64 = 200.0;
const LONGEST_MEMORY: f64 = 30.0 * MINUTE;
/// Answers end long after their tokens begin, so the first readings overstate a request.
const LEAST_SEEN: f64 = 2.0 * MINUTE;

/// Running means of readings, whose ratios are the mix. While no answer ends, they stand still.
#[derive(Default)]
pub struct Mix {
    pub completed: f64,
    pub prompt_tokens: f64,
    pub generation_tokens: f64,
    pub running: f64,
    pub kv_cache: f64,
    pub ready: f64,
    seen: f64,
}

impl Packed for Mix {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        let Self { completed, prompt_tokens, generation_tokens, running, kv_cache, ready, seen } =
            self;
        visitor.each_single([
            completed,
            prompt_tokens,
            generation_tokens,
            running,
            kv_cache,
            ready,
            seen,
        ]);
    }
}

impl Mix {
    pub fn is_known(&self) -> bool {
        self.seen >= LEAST_SEEN
    }

    pub fn follow(&mut self, reading: &Reading, ready: f64, elapsed: f64) {
        let memory = (REQUESTS / reading.completed).min(LONGEST_MEMORY).min(self.seen / 4.0);
        let recent = share(elapsed, memory);
        blend(&mut self.completed, reading.completed, recent);
        blend(&mut self.prompt_tokens, reading.prompt_tokens, recent);
        blend(&mut self.generation_tokens, reading.generation_tokens, recent);
        blend(&mut self.running, reading.running, recent);
        blend(&mut self.kv_cache, reading.kv_cache, recent);
        blend(&mut self.ready, ready, recent);
        self.seen += elapsed;
    }

    pub fn input(&self) -> f64 {
        (self.prompt_tokens / self.completed).max(1.0)
    }

    pub fn output(&self) -> f64 {
        (self.generation_tokens / self.completed).max(1.0)
    }

    /// The share of a replica's cache that a running request takes.
    pub fn cache_share(&self) -> f64 {
        self.kv_cache / self.running.max(1e-9)
    }

    /// From its start until its last token, by Little's law.
    pub fn seconds_running(&self) -> f64 {
        self.running / self.completed.max(1e-9)
    }
}
