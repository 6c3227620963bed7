//! What a request is like at present.

use forecasting::model::algebra::{blend, share};
use forecasting::model::pack::{Packed, Visitor};

use crate::reading::Reading;

/// It is a mean over about this many requests, but over no more than this many seconds.
const REQUESTS: f64 = 200.0;
const LONGEST_MEMORY: f64 = 1800.0;

/// Running means of readings, whose ratios are the mix. While nothing is served, they stand still.
#[derive(Default)]
pub struct Mix {
    completed: f64,
    prompt_tokens: f64,
    generation_tokens: f64,
    running: f64,
    kv_cache: f64,
}

impl Packed for Mix {
    fn visit(&mut self, visitor: &mut impl Visitor) {
        let Self { completed, prompt_tokens, generation_tokens, running, kv_cache } = self;
        visitor.each_single([completed, prompt_tokens, generation_tokens, running, kv_cache]);
    }
}

impl Mix {
    pub fn is_known(&self) -> bool {
        self.completed > 0.0
    }

    pub fn follow(&mut self, reading: &Reading, elapsed: f64) {
        let memory = (REQUESTS / reading.completed).min(LONGEST_MEMORY);
        let recent = if self.is_known() { share(elapsed, memory) } else { 1.0 };
        blend(&mut self.completed, reading.completed, recent);
        blend(&mut self.prompt_tokens, reading.prompt_tokens, recent);
        blend(&mut self.generation_tokens, reading.generation_tokens, recent);
        blend(&mut self.running, reading.running, recent);
        blend(&mut self.kv_cache, reading.kv_cache, recent);
    }

    pub fn input(&self) -> f64 {
        (self.prompt_tokens / self.completed).max(1.0)
    }

    pub fn output(&self) -> f64 {
        (self.generation_tokens / self.completed).max(1.0)
    }

    /// The share of a replica's cache that a running request takes.
    pub fn cache_share(&self) -> f64 {
        self.kv_cache / self.running
    }

    /// From its start until its last token, by Little's law.
    pub fn seconds_running(&self) -> f64 {
        self.running / self.completed
    }
}
