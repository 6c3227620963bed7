//! Scorecards of runs on node pools, in words.

use trimtab_core::text::printable;

use super::caveats::call_warnings;
use super::figures::{align, member_table, number};
use crate::simulate::pools::{PoolRun, PoolScorecard};

/// The scorecards side by side, as lines for a terminal.
pub fn pool_table(runs: &[PoolRun]) -> Vec<String> {
    let row = |name: &str, figure: &dyn Fn(&PoolScorecard) -> f64| {
        let cells = runs.iter().map(|run| number(figure(&run.scorecard)));
        (printable(name).into_owned(), cells.collect())
    };
    let labels = runs.iter().map(|run| printable(&run.label).into_owned());
    let mut lines = vec![
        (String::new(), labels.collect()),
        row("Cost", &|card| card.cost),
        row("Task-hours starved", &|card| card.starved_hours),
        row("  pending", &|card| card.pending_hours),
        row("  overloaded", &|card| card.overloaded_hours),
        row("Unfinished tasks", &|card| card.unfinished as f64),
        row("Node-hours", &|card| card.node_hours),
    ];
    for (index, pool) in runs.iter().take(1).flat_map(|run| run.scorecard.pools.iter().enumerate())
    {
        lines.push(row(&format!("  {}", pool.name), &|card| card.pools[index].node_hours));
    }
    lines.extend([
        row("Launches", &|card| card.launches as f64),
        row("  failed", &|card| card.failed_launches as f64),
        row("Preemptions", &|card| card.preemptions as f64),
        row("Mean fuel", &|card| card.fuel.mean as f64),
        row("Peak fuel", &|card| card.fuel.max as f64),
        row("Faults", &|card| card.faults.count as f64),
    ]);
    let members = runs.iter().flat_map(|run| member_table(&run.label, &run.scorecard.members));
    align(&lines).into_iter().chain(members).collect()
}

/// What a reader must know before trusting a run's figures.
pub fn pool_warnings(run: &PoolRun) -> Vec<String> {
    let (label, card) = (&run.label, &run.scorecard);
    let unfinished = card.jobs.iter().filter(|job| job.unfinished > 0).map(|job| {
        format!(
            "{label} left {} of {} tasks of `{}` unfinished",
            job.unfinished, job.tasks, job.name
        )
    });
    let faults = call_warnings(label, &card.faults, &card.unable, card.fuel.calls);
    faults.chain(unfinished).map(|line| printable(&line).into_owned()).collect()
}
