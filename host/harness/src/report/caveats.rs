//! What a reader must know before trusting the figures.

use trimtab_core::Rule;
use trimtab_core::text::printable;

use super::figures::percent;
use crate::simulate::{Faults, FirstFault, Run, Simulation, Target, Unable};

/// The usual objective. A service that misses this much by itself leaves a policy nothing.
const NOTABLE_MISSES: f64 = 0.01;

/// Of the workload, of each run, and of their comparison.
pub fn caveats(simulation: &Simulation, runs: &[Run]) -> Vec<String> {
    let of_runs = runs.iter().flat_map(warnings);
    unreachable_objectives(simulation).chain(of_runs).chain(unequal_service(runs)).collect()
}

pub(super) fn unreachable_objectives(simulation: &Simulation) -> impl Iterator<Item = String> {
    let of = |target: &Target| {
        let (name, missed) = (printable(&target.workload.name), target.missed_with_no_load());
        (missed >= NOTABLE_MISSES).then(|| {
            format!(
                "no policy can meet the objective of `{name}`: with no waiting at all, {} of requests take longer",
                percent(missed)
            )
        })
    };
    simulation.targets().iter().filter_map(of)
}

/// Names the run whose low cost is most likely bought with misses.
fn unequal_service(runs: &[Run]) -> Option<String> {
    let pairs = runs.iter().flat_map(|cheap| runs.iter().map(move |dear| (cheap, dear)));
    let gap = |(cheap, dear): &(&Run, &Run)| cheap.scorecard.missed - dear.scorecard.missed;
    let is_unequal = |pair: &(&Run, &Run)| {
        pair.0.scorecard.cost < pair.1.scorecard.cost
            && gap(pair) > (0.5 * pair.1.scorecard.missed).max(0.005)
    };
    let (cheap, dear) = pairs.filter(is_unequal).max_by(|a, b| gap(a).total_cmp(&gap(b)))?;
    let line = format!(
        "these costs are for unequal service: {} is cheaper than {}, but misses {} of requests against {}. \
         To compare costs, `trimtab tune` each to one objective",
        cheap.label,
        dear.label,
        percent(cheap.scorecard.missed),
        percent(dear.scorecard.missed),
    );
    Some(printable(&line).into_owned())
}

/// A line for each run against the one that really happened.
pub fn savings(actual: &Run, others: &[Run]) -> Vec<String> {
    let line = |run: &Run| {
        let change = run.scorecard.cost / actual.scorecard.cost - 1.0;
        format!(
            "{} would have cost {} {} than what ran, and missed {} of requests against {}.",
            run.label,
            percent(change.abs()),
            if change > 0.0 { "more" } else { "less" },
            percent(run.scorecard.missed),
            percent(actual.scorecard.missed),
        )
    };
    others.iter().filter(|_| actual.scorecard.cost > 0.0).map(line).collect()
}

pub fn warnings(run: &Run) -> Vec<String> {
    let (label, card) = (&run.label, &run.scorecard);
    let faults = call_warnings(label, &card.faults, &card.unable, card.fuel.calls);
    let capped = run.targets.iter().filter_map(|target| {
        let (capped, ticks) = (target.scorecard.rules.get(&Rule::Max)?, target.scorecard.ticks);
        let of =
            if run.targets.len() > 1 { format!(" of `{}`", target.name) } else { String::new() };
        Some(format!(
            "{label} was held at the max of {} replicas{of} on {capped} of {ticks} ticks",
            target.max
        ))
    });
    faults.chain(capped).map(|line| printable(&line).into_owned()).collect()
}

pub(super) fn call_warnings(
    label: &str,
    faults: &Faults,
    unable: &Unable,
    calls: u64,
) -> impl Iterator<Item = String> {
    let faulted = faults.first.as_ref().map(|FirstFault { at, fault, .. }| {
        format!("{label} faulted in {} of {calls} calls, first at {at}: {fault}", faults.count)
    });
    let blind = unable.first.as_ref().map(|why| {
        format!("{label} was unable to decide in {} of {calls} calls, first: {why}", unable.count)
    });
    faulted.into_iter().chain(blind)
}
