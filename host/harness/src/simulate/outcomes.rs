//! What became of a target's requests, against its objectives. Times are in seconds.

use super::latency::Latencies;
use super::llm::gaps::{Gaps, share_over};
use super::queue::{Departure, Wait};
use super::scorecard::{Scorecard, TokenScore, ratio};
use super::service::Regime;
use super::workload::Workload;

pub struct Outcomes {
    /// For the latency, or for an LLM server the time to first token.
    objective: f64,
    tbt_objective: Option<f64>,
    latencies: Latencies,
    gaps: Gaps,
    requests: f64,
    timed_out: f64,
    /// Those that missed the first objective, the second, and either.
    missed: [f64; 3],
}

impl Outcomes {
    pub fn new(workload: &Workload) -> Self {
        Self {
            objective: workload.latency_objective().as_secs_f64(),
            tbt_objective: workload.llm.as_ref().map(|llm| llm.tbt_objective().as_secs_f64()),
            latencies: Latencies::default(),
            gaps: Gaps::default(),
            requests: 0.0,
            timed_out: 0.0,
            missed: [0.0; 3],
        }
    }

    /// Returns the share of them that missed an objective.
    pub fn add(&mut self, departure: Departure, regime: &Regime, scored: bool) -> f64 {
        let Departure { count, wait } = departure;
        let is_served = wait != Wait::TimedOut;
        let between = regime.tokens.and_then(|tokens| tokens.between).filter(|_| is_served);
        let first = if is_served { regime.latency.longer_than(wait, self.objective) } else { 1.0 };
        let second =
            between.zip(self.tbt_objective).map_or(0.0, |(it, limit)| share_over(it, limit));
        let either = first + (1.0 - first) * second;
        if scored {
            self.requests += count;
            self.timed_out += if is_served { 0.0 } else { count };
            for (sum, share) in self.missed.iter_mut().zip([first, second, either]) {
                *sum += count * share;
            }
            self.latencies.add(departure, regime.latency);
            between.into_iter().for_each(|between| self.gaps.add(count, between));
        }
        either
    }

    /// Adds its figures to `card`.
    pub fn score(&self, card: Scorecard) -> Scorecard {
        let millis = |seconds: Option<f64>| seconds.map(|it| (it * 1e5).round() / 100.0);
        let [ttft_missed, tbt_missed, missed] =
            self.missed.map(|it| ratio(it, self.requests).min(1.0));
        let [p50_ms, p95_ms, p99_ms] =
            [0.5, 0.95, 0.99].map(|it| millis(self.latencies.quantile(it)));
        let card = Scorecard { missed, timed_out: ratio(self.timed_out, self.requests), ..card };
        if self.tbt_objective.is_none() {
            return Scorecard { p50_ms, p95_ms, p99_ms, ..card };
        }
        let [tbt_p50_ms, tbt_p95_ms, tbt_p99_ms] =
            [0.5, 0.95, 0.99].map(|it| millis(self.gaps.quantile(it)));
        let tokens = TokenScore {
            ttft_missed,
            tbt_missed,
            ttft_p50_ms: p50_ms,
            ttft_p95_ms: p95_ms,
            ttft_p99_ms: p99_ms,
            tbt_p50_ms,
            tbt_p95_ms,
            tbt_p99_ms,
        };
        Scorecard { tokens: Some(tokens), ..card }
    }
}
