//! What the commands that simulate have in common: their flags, and how results are shown.

mod definition;
mod entries;
mod history;
mod inputs;
mod page;
mod pools;
mod progress;
mod prometheus;
mod thresholds;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
pub use entries::Entries;
pub use inputs::{Inputs, Loaded};
pub use page::Page;
pub use progress::Progress;
use serde_json::{Value, json};
use thresholds::Thresholds;
pub use thresholds::share;
use trimtab_core::spec::Settings;
use trimtab_harness::report;
use trimtab_harness::simulate::pools::PoolWorkload;
use trimtab_harness::simulate::{
    Contender, Faults, Options, Run, Simulation, SimulationError, starter_settings,
};

use crate::output::{self, printable, say};
use crate::policies;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub entries: Entries,
    /// Seeds the random numbers that policies are given, and the jobs and faults of node pools
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write charts, as one HTML file that works offline
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    thresholds: Thresholds,
    #[command(flatten)]
    inputs: Inputs,
}

/// Runs every entry. `layout` gives the JSON, from the list of runs, that is the command's own.
pub fn run(args: Args, layout: impl FnOnce(Value) -> Value) -> anyhow::Result<ExitCode> {
    let document = args.inputs.document()?;
    if let Some(document) = document.as_ref().filter(|it| PoolWorkload::is_in(it)) {
        return pools::run(args, document, layout);
    }
    let Loaded { mut simulation, title, actual } =
        args.inputs.load(document.as_ref(), args.entries.definition()?.as_ref())?;
    let first = simulation.targets()[0].workload.clone();
    let starter = |policy: &str| starter_settings(policy, &first);
    let mut contenders =
        contenders(&args.entries, starter, |contender| simulation.check(contender))?;
    for (entry, Contender { label, settings, .. }) in args.entries.0.iter().zip(&contenders) {
        if !entry.has_document() && starter(&entry.policy).is_some() {
            let settings = json!(settings);
            simulation.note(format!("{label} was given no --settings, and runs with {settings}"));
        }
    }
    contenders.extend(actual);
    let page = args.report.as_deref().map(Page::beside).transpose()?;

    let progress = Progress::start();
    let show = |share| progress.show(share);
    let options = Options { seed: args.seed, timeline: page.is_some(), progress: &show };
    let results = simulation.run_all(&contenders, &options).into_iter().zip(&contenders);
    drop(progress);
    let runs = results.map(|(run, contender)| run.with_context(|| contender.label.clone()));
    let runs = runs.collect::<anyhow::Result<Vec<_>>>()?;

    if let Some(page) = page {
        page.write(&report::html(&title, &simulation, &runs))?;
    }
    let (tried, actual) = runs.split_at(args.entries.0.len());
    if args.json {
        let mut all = layout(json!(tried));
        if let [actual] = actual {
            all["actual"] = json!(actual);
        }
        all["floor"] = json!(report::floor(&simulation, &runs));
        all["trace"] = trace_json(&simulation);
        all["workload"] = json!(simulation.workload());
        all["seed"] = json!(args.seed);
        all["notes"] = json!(simulation.notes());
        output::json(&all)?;
    } else {
        let savings =
            Vec::from_iter(actual.iter().flat_map(|actual| report::savings(actual, tried)));
        print(&simulation, &runs, &savings, args.report.as_deref())?;
    }
    let breaches = tried.iter().flat_map(|Run { label, scorecard, .. }| {
        args.thresholds.breaches(label, scorecard.cost, scorecard.missed)
    });
    let faults = runs.iter().map(|run| &run.scorecard.faults);
    Ok(conclude(report::caveats(&simulation, &runs), breaches.collect(), faults))
}

/// The first target's, as it was read.
fn trace_json(simulation: &Simulation) -> Value {
    let first = &simulation.targets()[0];
    let (trace, scale) = (&first.trace, first.workload.load.scale.unwrap_or(1.0));
    json!({
        "start": simulation.start(),
        "seconds": simulation.length().as_secs_f64(),
        "requests": trace.arrivals(0, trace.duration_ms()) / scale,
        "mean_rate": trace.mean_rate() / scale,
        "peak_rate": trace.peak_rate() / scale,
    })
}

fn conclude<'a>(
    warnings: Vec<String>,
    breaches: Vec<String>,
    faults: impl Iterator<Item = &'a Faults> + Clone,
) -> ExitCode {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
    let first_faults = faults.filter_map(|faults| faults.first.as_ref());
    for line in first_faults.clone().flat_map(|first| &first.log) {
        eprintln!("  log: {}", printable(line));
    }
    for breach in &breaches {
        eprintln!("failed: {breach}");
    }
    if first_faults.count() == 0 && breaches.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Loads and checks them all, so that a typo in the last does not wait for the others' runs.
fn contenders(
    Entries(entries): &Entries,
    starter: impl Fn(&str) -> Option<Settings>,
    check: impl Fn(&Contender) -> Result<(), SimulationError>,
) -> anyhow::Result<Vec<Contender>> {
    let sandbox = policies::sandbox()?;
    let mut contenders = Vec::<Contender>::new();
    for entry in entries {
        let shared = entries.iter().filter(|other| other.policy == entry.policy).count() > 1;
        let loaded = entry.load(&sandbox, starter(&entry.policy))?;
        let name = if shared { entry.long_name(&loaded.label) } else { loaded.label.clone() };
        let mut label = entry.label.clone().unwrap_or(name);
        if contenders.iter().any(|other| other.label == label) {
            label += &format!(" ({})", contenders.len() + 1);
        }
        let contender = Contender { label, ..loaded };
        check(&contender).with_context(|| contender.label.clone())?;
        contenders.push(contender);
    }
    Ok(contenders)
}

fn print(
    simulation: &Simulation,
    runs: &[Run],
    savings: &[String],
    page: Option<&Path>,
) -> std::io::Result<()> {
    for (topic, line) in report::setting(simulation) {
        say!("{topic:<9}{line}")?;
    }
    for note in simulation.notes() {
        say!("{:<9}{note}", "Note")?;
    }
    say!("")?;
    let table = report::table(runs, &report::floor(simulation, runs));
    let gap = savings.first().map(|_| String::new());
    table.iter().chain(&gap).chain(savings).try_for_each(|line| output::line(line))?;
    if let Some(path) = page {
        say!("")?;
        say!("The report is in {}", path.display())?;
    }
    Ok(())
}
