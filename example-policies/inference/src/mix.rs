//! What a request is like at present.

use forecasting::model::algebra::{blend, share};
use forecasting::model::pack::{Packed, Visitor};

use crate::reading::Reading;

/// The seconds over which it is followed, or as long as this many requests take if that is longer.
const MEMORY: f64 = 60.0;
const REQUESTS: f64 = 100.0;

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
        let memory = MEMORY.max(REQUESTS / reading.completed).min(30.0 * MEMORY);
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
