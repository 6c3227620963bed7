//! An LLM server, as a workload describes it. The doc comments here are the published schema's.

pub mod gaps;
mod server;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use server::{Mix, Server, Tokens};
use trimtab_core::Span;
use trimtab_core::spec::{Invalid, require, require_span};
use trimtab_core::text::list;
use trimtab_input::Document;

static PROFILES: LazyLock<BTreeMap<String, Llm>> = LazyLock::new(|| {
    let document = Document::parse("profiles", include_str!("profiles.yaml"));
    document.and_then(|it| it.deserialize()).expect("the profiles are well formed")
});

/// A server with continuous batching. Give a `profile`, or its numbers, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Llm {
    /// A model on some GPUs, such as llama2-70b-h100x4, which gives the numbers that are left out.
    pub profile: Option<String>,
    pub role: Role,
    /// How fast a replica reads prompts.
    pub prefill_tokens_per_second: Option<f64>,
    /// What a prefill takes besides. Default 0.
    pub prefill_overhead_ms: Option<f64>,
    /// One decode step, which gives each running request a token, takes this long...
    pub step_ms: Option<f64>,
    /// ...and this much more for each running request. Default 0.
    pub step_ms_per_request: Option<f64>,
    /// ...and this much more for each 1,000 tokens in the KV cache. Default 0.
    pub step_ms_per_1000_cached: Option<f64>,
    /// The tokens that a replica's KV cache holds.
    pub kv_cache_tokens: Option<f64>,
    /// The most requests that a replica runs at once: vLLM's `max_num_seqs`.
    pub max_batch: Option<f64>,
    /// The mean tokens of a request, for a trace that has none.
    pub input_tokens: Option<f64>,
    pub output_tokens: Option<f64>,
    /// A request whose first token comes later has missed. Default 5s.
    pub ttft_objective: Option<Span>,
    /// So has one whose mean time between tokens is longer. Default 200ms.
    pub tbt_objective: Option<Span>,
}

/// Which part of a request's work the pool does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Both,
    Prefill,
    Decode,
}

impl Llm {
    /// With its profile's numbers and every default.
    pub fn filled(&self) -> Self {
        let none = Self::default();
        let profile = self.profile.as_ref().and_then(|name| PROFILES.get(name)).unwrap_or(&none);
        let pick = |key: fn(&Self) -> Option<f64>| key(self).or(key(profile));
        Self {
            prefill_tokens_per_second: pick(|it| it.prefill_tokens_per_second),
            prefill_overhead_ms: pick(|it| it.prefill_overhead_ms).or(Some(0.0)),
            step_ms: pick(|it| it.step_ms),
            step_ms_per_request: pick(|it| it.step_ms_per_request).or(Some(0.0)),
            step_ms_per_1000_cached: pick(|it| it.step_ms_per_1000_cached).or(Some(0.0)),
            kv_cache_tokens: pick(|it| it.kv_cache_tokens),
            max_batch: pick(|it| it.max_batch),
            ttft_objective: Some(self.ttft_objective()),
            tbt_objective: Some(self.tbt_objective()),
            ..self.clone()
        }
    }

    pub fn ttft_objective(&self) -> Span {
        self.ttft_objective.unwrap_or(Span::seconds(5))
    }

    pub fn tbt_objective(&self) -> Span {
        self.tbt_objective.unwrap_or(Span(200))
    }

    /// Its own, for a trace that has none.
    pub fn mix(&self) -> Option<Mix> {
        Some(Mix { input: self.input_tokens?, output: self.output_tokens? })
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        require(
            self.profile.as_ref().is_none_or(|it| PROFILES.contains_key(it)),
            "profile",
            || {
                format!(
                    "there is no such profile; there are: {}",
                    Vec::from_iter(PROFILES.keys().cloned()).join(", ")
                )
            },
        )?;
        let all = self.filled();
        for (key, value, least, is_needed) in [
            ("prefill_tokens_per_second", all.prefill_tokens_per_second, 1.0, true),
            ("prefill_overhead_ms", all.prefill_overhead_ms, 0.0, true),
            ("step_ms", all.step_ms, 0.01, true),
            ("step_ms_per_request", all.step_ms_per_request, 0.0, true),
            ("step_ms_per_1000_cached", all.step_ms_per_1000_cached, 0.0, true),
            ("kv_cache_tokens", all.kv_cache_tokens, 1.0, true),
            ("max_batch", all.max_batch, 1.0, true),
            ("input_tokens", all.input_tokens, 1.0, all.output_tokens.is_some()),
            ("output_tokens", all.output_tokens, 1.0, all.input_tokens.is_some()),
        ] {
            require(value.is_some() || !is_needed, key, || match key.ends_with("put_tokens") {
                true => format!("give `{key}` too"),
                false => format!(
                    "give `{key}`, or a `profile` such as {}",
                    list(PROFILES.keys().take(3))
                ),
            })?;
            require(value.is_none_or(|it| (least..=1e9).contains(&it)), key, || {
                format!("must be a number from {least} to 1e9")
            })?;
        }
        require_span(self.ttft_objective(), Span(1), Span::days(1), "ttft_objective")?;
        require_span(self.tbt_objective(), Span(1), Span::hours(1), "tbt_objective")
    }

    /// Of one that is valid.
    pub fn server(&self, timeout: f64) -> Server {
        let all = self.filled();
        let seconds = |millis: Option<f64>| millis.unwrap_or(0.0) / 1000.0;
        Server {
            role: self.role,
            prefill_per_token: all.prefill_tokens_per_second.map_or(0.0, f64::recip),
            prefill_overhead: seconds(all.prefill_overhead_ms),
            step: seconds(all.step_ms),
            step_per_request: seconds(all.step_ms_per_request),
            step_per_cached: seconds(all.step_ms_per_1000_cached) / 1000.0,
            cache: all.kv_cache_tokens.unwrap_or(1.0),
            max_batch: all.max_batch.unwrap_or(1.0),
            timeout,
        }
    }
}
