//! Simulating a workload of node pools.

use std::process::ExitCode;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use trimtab_harness::report;
use trimtab_harness::simulate::Options;
use trimtab_harness::simulate::pools::{PoolSimulation, PoolWorkload};
use trimtab_input::{Document, Trace};

use super::progress::Progress;
use super::{Args, conclude, contenders};
use crate::output::{self, say};

pub fn run(
    args: Args,
    document: &Document,
    layout: impl FnOnce(Value) -> Value,
) -> anyhow::Result<ExitCode> {
    let workload = PoolWorkload::from_document(document)?;
    ensure!(args.report.is_none(), "--report charts a service only; for pools, use --json");
    ensure!(
        args.thresholds.max_missed.is_none(),
        "--max-missed is for a service: pools have no requests"
    );
    ensure!(
        args.entries.definition()?.is_none(),
        "for node pools, give a scaler's policies with --policies"
    );
    let reading = args.inputs.reading.into();
    let trace = args.inputs.trace.map(|path| Trace::read(&path, &reading)).transpose()?;
    let notes = trace.as_ref().map(|trace| trace.notes().to_vec()).unwrap_or_default();
    let simulation = PoolSimulation::new(workload, trace)
        .map_err(|invalid| document.error_at(&invalid.path, &invalid))?;
    let contenders = contenders(&args.entries, |_| None, |contender| simulation.check(contender))?;

    let progress = Progress::start();
    let show = |share| progress.show(share);
    let options = Options { seed: args.seed, timeline: false, progress: &show };
    let results = simulation.run_all(&contenders, &options).into_iter().zip(&contenders);
    drop(progress);
    let runs = results.map(|(run, contender)| run.with_context(|| contender.label.clone()));
    let runs = runs.collect::<anyhow::Result<Vec<_>>>()?;

    if args.json {
        let mut all = layout(json!(runs));
        all["workload"] = json!(simulation.workload());
        all["seed"] = json!(args.seed);
        all["notes"] = json!(notes);
        output::json(&all)?;
    } else {
        let (tasks, length) = (runs[0].scorecard.tasks, simulation.length());
        say!("{:<9}{tasks} tasks in {length}, from seed {}", "Load", args.seed)?;
        notes.iter().try_for_each(|note| say!("{:<9}{note}", "Note"))?;
        say!("")?;
        report::pool_table(&runs).iter().try_for_each(|line| output::line(line))?;
    }
    let warnings = runs.iter().flat_map(report::pool_warnings).collect();
    let breaches =
        runs.iter().flat_map(|run| args.thresholds.breaches(&run.label, run.scorecard.cost, 0.0));
    Ok(conclude(warnings, breaches.collect(), runs.iter().map(|run| &run.scorecard.faults)))
}
