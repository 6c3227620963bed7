//! The scorecard of several targets together.

use super::scorecard::{Scorecard, TokenScore, ratio};
use super::{Target, TargetRun};

/// `decisions` has the figures of the scaler's ticks, and the most replicas at one time.
pub fn of(targets: &[Target], runs: &[TargetRun], decisions: Scorecard) -> Scorecard {
    let cards = || runs.iter().map(|run| &run.scorecard);
    // How many of the requests that enter the workload pass through each target.
    let mut reach = Vec::<f64>::new();
    let mut requests = 0.0;
    for (target, card) in targets.iter().zip(cards()) {
        let own = if target.upstream.is_empty() { card.requests } else { 0.0 };
        let flows = target.upstream.iter().map(|(index, factor)| reach[*index] * factor.min(1.0));
        requests += own;
        reach.push((own + flows.sum::<f64>()).min(requests));
    }
    // A request that misses at two targets counts twice, so this is an upper bound.
    let share = |of: &dyn Fn(&Scorecard) -> f64| {
        ratio(cards().zip(&reach).map(|(card, reach)| of(card) * reach).sum(), requests).min(1.0)
    };
    let sum = |of: &dyn Fn(&Scorecard) -> f64| cards().map(of).sum::<f64>();
    let highest = |of: &dyn Fn(&Scorecard) -> Option<f64>| cards().filter_map(of).reduce(f64::max);
    let of_tokens =
        |of: fn(&TokenScore) -> Option<f64>| highest(&|card| of(card.tokens.as_ref()?));
    let tokens = cards().any(|card| card.tokens.is_some()).then(|| TokenScore {
        ttft_missed: share(&|card| card.tokens.map_or(0.0, |it| it.ttft_missed)),
        tbt_missed: share(&|card| card.tokens.map_or(0.0, |it| it.tbt_missed)),
        ttft_p50_ms: of_tokens(|it| it.ttft_p50_ms),
        ttft_p95_ms: of_tokens(|it| it.ttft_p95_ms),
        ttft_p99_ms: of_tokens(|it| it.ttft_p99_ms),
        tbt_p50_ms: of_tokens(|it| it.tbt_p50_ms),
        tbt_p95_ms: of_tokens(|it| it.tbt_p95_ms),
        tbt_p99_ms: of_tokens(|it| it.tbt_p99_ms),
    });
    let replica_hours = sum(&|card| card.replica_hours);
    Scorecard {
        cost: sum(&|card| card.cost),
        replica_hours,
        mean_replicas: sum(&|card| card.mean_replicas),
        utilization: ratio(sum(&|card| card.utilization * card.replica_hours), replica_hours),
        requests,
        missed: share(&|card| card.missed),
        timed_out: share(&|card| card.timed_out),
        above_capacity: share(&|card| card.above_capacity),
        p50_ms: highest(&|card| card.p50_ms),
        p95_ms: highest(&|card| card.p95_ms),
        p99_ms: highest(&|card| card.p99_ms),
        tokens,
        under_provisioned: highest(&|card| Some(card.under_provisioned)).unwrap_or(0.0),
        over_provisioned: highest(&|card| Some(card.over_provisioned)).unwrap_or(0.0),
        reversals: cards().map(|card| card.reversals).sum(),
        ..decisions
    }
}
