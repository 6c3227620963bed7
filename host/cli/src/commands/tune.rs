//! `trimtab tune`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Error, bail, ensure};
use trimtab_harness::report::tuning;
use trimtab_harness::simulate::pools::PoolWorkload;
use trimtab_harness::simulate::{Contender, starter_settings};
use trimtab_harness::tune::{Dimension, Findings, Measure, Plan, Space, Study, default_dimensions};

use crate::output::{self, printable, say};
use crate::policies;
use crate::simulation::{Entries, Inputs, Loaded, Page, Progress, share};

/// So that a seed gives the same result on any machine with up to this many cores.
const LEAST_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    entries: Entries,
    /// A setting to search: 1..20, 0.5..4.0, 30s..10m or a,b,c. Put the goal first. Built-ins need none
    #[arg(long, value_name = "KEY=VALUES")]
    vary: Vec<Dimension>,
    /// The highest share of misses that will do, as 1% or 0.01
    #[arg(long, value_name = "SHARE", default_value = "1%", value_parser = share)]
    objective: f64,
    /// What counts as a miss
    #[arg(long, value_enum, default_value = "missed")]
    measure: Miss,
    /// How much of the trace to search on. The rest is kept to check the result
    #[arg(long, value_name = "SHARE", default_value = "70%", value_parser = share)]
    fit: f64,
    /// The most settings to try
    #[arg(long, value_name = "RUNS", default_value_t = 200)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    budget: u32,
    /// How many to try at once. Default: the number of cores, and at least 8
    #[arg(long, value_name = "RUNS", value_parser = clap::value_parser!(u16).range(1..=1024))]
    at_once: Option<u16>,
    /// Seeds the search, and the random numbers that the policy is given
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also plot cost against misses, as one HTML file that works offline
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Miss {
    /// Requests that took longer than the workload's latency objective, or timed out
    Missed,
    /// Load that was above ready capacity when it arrived
    #[value(alias = "above_capacity")]
    AboveCapacity,
    /// Requests that were never served
    #[value(alias = "timed_out")]
    TimedOut,
    /// Requests to an LLM server whose first token came too late, or never
    #[value(alias = "ttft_missed")]
    TtftMissed,
    /// Requests to an LLM server with too long between tokens
    #[value(alias = "tbt_missed")]
    TbtMissed,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let [entry] = &args.entries.0[..] else { bail!("tune takes one --policy") };
    let document = args.inputs.document()?;
    let pools = document.as_ref().is_some_and(PoolWorkload::is_in);
    ensure!(!pools, "tune takes the workload of a service, not one with `pools`");
    let Loaded { simulation, title, .. } =
        args.inputs.load(document.as_ref(), args.entries.definition()?.as_ref())?;
    let first = &simulation.targets()[0].workload;

    let mut given = entry.load(&policies::sandbox()?, starter_settings(&entry.policy, first))?;
    given.label = entry.label.clone().unwrap_or(given.label);
    let (mut base, mut dimensions) = (given.settings.clone(), args.vary);
    if dimensions.is_empty() {
        let own = default_dimensions(&given, first, &mut base, &entry.keys_set());
        dimensions = own.with_context(|| {
            let member =
                given.policies[0].0.name_if_any().map(|name| name + ".").unwrap_or_default();
            format!(
                "say which settings of {} to search, as in --vary {member}goal=0.5..4.0",
                given.label
            )
        })?;
        // A mistake in the settings is no reason to spend the budget.
        let start = Contender { settings: base.clone(), ..given.clone() };
        simulation.check(&start).with_context(|| given.label.clone())?;
        ensure!(!dimensions.is_empty(), "--set leaves nothing to search: name more with --vary");
    }
    let space = Space::new(base, dimensions).map_err(Error::msg).context("--vary")?;

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let width = args.at_once.map_or(cores.max(LEAST_AT_ONCE), usize::from);
    let plan =
        Plan { objective: args.objective, budget: args.budget as usize, seed: args.seed, width };
    let measure = match args.measure {
        Miss::Missed => Measure::Missed,
        Miss::AboveCapacity => Measure::AboveCapacity,
        Miss::TimedOut => Measure::TimedOut,
        Miss::TtftMissed => Measure::TtftMissed,
        Miss::TbtMissed => Measure::TbtMissed,
    };
    let study = Study::new(simulation, args.fit, measure, plan)?;
    let page = args.report.as_deref().map(Page::beside).transpose()?;

    let progress = Progress::start();
    let findings = study.run(&given, &space, &|share| progress.show(share));
    drop(progress);

    let summary =
        tuning::Summary { study: &study, space: &space, given: &given, findings: &findings };
    ensure!(
        findings.best.is_some(),
        "no settings could be scored:\n{}",
        summary.failures().join("\n")
    );
    if let Some(page) = page {
        page.write(&summary.html(&title))?;
    }
    if args.json {
        output::json(&summary.json())?;
    } else {
        summary.lines().iter().try_for_each(|line| output::line(line))?;
        if let Some(path) = &args.report {
            say!("")?;
            say!("The report is in {}", path.display())?;
        }
    }
    for warning in summary.warnings() {
        eprintln!("warning: {}", printable(&warning));
    }
    Ok(if is_usable(&findings, plan) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn is_usable(findings: &Findings, plan: Plan) -> bool {
    findings.best.as_ref().is_some_and(|it| it.earlier.meets(plan.objective) && it.later.is_ok())
}
