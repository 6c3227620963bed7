//! `forecast` and `inference`, with their defaults, against baselines that are tuned on each trace.
//! The method is in docs/quality.md.

mod baseline;
mod line;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use line::{Entry, Line, OBJECTIVE};
use rayon::prelude::*;
use trimtab_core::{Policy, Span};
use trimtab_harness::simulate::{
    LoadScaling, MAX_REPLICAS, Simulation, Workload, starter_settings,
};
use trimtab_harness::tune::{Plan, Score};
use trimtab_input::{Document, Trace, TraceOptions};
use trimtab_sandbox::Sandbox;

const TUNING: Span = Span::days(8);
const LEAST_SCORED: Span = Span::days(1);
/// No baseline looks back further than an hour, so it need not run through all the days before.
const BASELINE_WARM_UP: Span = Span::hours(6);
/// The `llm` example is some thirty times slower than a built-in, and gets this part of the budget.
const EXAMPLE_BUDGET: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// Load over time, for 9 days or more, as `trimtab simulate` reads it with no flag.
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// Use no more than this much of each trace.
    #[arg(long, default_value = "28d")]
    length: Span,
    /// How many settings each baseline may try on the first days.
    #[arg(long, default_value_t = 48, value_parser = clap::value_parser!(u32).range(24..=100_000))]
    budget: u32,
    /// The server behind a trace that has tokens, as under `llm` in a workload.
    #[arg(long, default_value = "{ profile: llama2-70b-h100x2 }")]
    llm: String,
    /// The `llm` example, built. Without it, that baseline is left out.
    #[arg(long, value_name = "FILE.wasm")]
    example: Option<String>,
    /// Take baselines from this file of JSON lines, and add to it those that it lacks.
    #[arg(long, value_name = "FILE")]
    baselines: Option<PathBuf>,
    /// Score FOLDER/forecast.wasm and FOLDER/inference.wasm, in place of the built-ins.
    #[arg(long, value_name = "FOLDER")]
    policies: Option<PathBuf>,
    /// Leave `forecast` and `inference` out.
    #[arg(long)]
    only_baselines: bool,
}

pub fn run(args: &Args) -> Result<()> {
    // Before any build, so that a wrong file costs no time.
    let traces = read_traces(args)?;
    if cfg!(debug_assertions) {
        return crate::tools::rerun_optimised();
    }
    let judge = Judge::new(args)?;
    let mut cases = Vec::new();
    for (name, trace) in &traces {
        cases.extend(workloads(args, trace)?.into_iter().map(|workload| (name, trace, workload)));
    }
    let lines = cases.par_iter().with_max_len(1).map(|(name, trace, workload)| {
        judge.line(name, trace, workload).with_context(|| name.to_string())
    });
    Ok(write!(std::io::stdout(), "{}", line::tables(&lines.collect::<Result<Vec<_>>>()?))?)
}

/// One that is too short is left out, so that a folder's files can be given all at once.
fn read_traces(args: &Args) -> Result<Vec<(String, Trace)>> {
    let mut traces = Vec::new();
    for path in &args.traces {
        let trace = Trace::read(path, &TraceOptions::default())?.slice(0, args.length.0 as i64);
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match trace.duration_ms().unsigned_abs() >= (TUNING + LEAST_SCORED).0 {
            true => traces.push((name, trace)),
            false => eprintln!(
                "warning: {name} is left out: it is shorter than {}",
                TUNING + LEAST_SCORED
            ),
        }
    }
    Ok(traces)
}

fn workloads(args: &Args, trace: &Trace) -> Result<Vec<Workload>> {
    let service = |minutes, replicas| Workload {
        start_up: Span::minutes(minutes).into(),
        load: LoadScaling { scale: None, mean_replicas: Some(replicas) },
        max: MAX_REPLICAS,
        ..Workload::default()
    };
    let mut workloads = vec![service(1, 30.0), service(5, 30.0)];
    if trace.tokens.is_some() {
        let llm = Some(Document::parse("--llm", &args.llm)?.deserialize()?);
        workloads.push(Workload { llm, max: 1000, ..service(5, 10.0) });
    }
    Ok(workloads)
}

struct Judge<'a> {
    args: &'a Args,
    policies: BTreeMap<&'static str, Arc<dyn Policy>>,
    saved: Vec<Line>,
}

impl<'a> Judge<'a> {
    fn new(args: &'a Args) -> Result<Self> {
        let mut references =
            BTreeMap::from(["hpa", "knative", "ray-serve"].map(|it| (it, it.to_owned())));
        references.extend(args.example.clone().map(|file| ("llm", file)));
        for name in ["forecast", "inference"].into_iter().filter(|_| !args.only_baselines) {
            let file = args
                .policies
                .as_ref()
                .map(|it| it.join(format!("{name}.wasm")).display().to_string());
            references.insert(name, file.unwrap_or(name.into()));
        }
        let (sandbox, mut policies) = (Sandbox::trusting()?, BTreeMap::new());
        for (name, reference) in references {
            // The simulator knows by its name which metrics a built-in reads.
            let policy =
                sandbox.admit(name, &trimtab_sandbox::read_policy(&reference, Path::new(""))?)?;
            policies.insert(name, policy as Arc<dyn Policy>);
        }
        let file = args.baselines.as_ref().filter(|file| file.exists());
        let text = file.map(std::fs::read_to_string).transpose()?.unwrap_or_default();
        let saved = text.lines().map(serde_json::from_str).collect::<Result<_, _>>();
        Ok(Self { args, policies, saved: saved.context("--baselines")? })
    }

    fn line(&self, name: &str, trace: &Trace, workload: &Workload) -> Result<Line> {
        let (first_days, rest) = Simulation::new(trace, workload)?.split_at(TUNING);
        let (workload, floor) = (rest.workload().clone(), rest.floor().cost);
        let saved =
            self.saved.iter().filter(|line| line.workload == workload && line.floor == floor);
        let baselines = saved.flat_map(|line| line.baselines.clone()).collect();
        let mut line = Line { trace: name.into(), workload, floor, baselines, ours: None };
        self.add_baselines(&mut line, trace, &first_days)?;

        let ours = if line.workload.llm.is_some() { "inference" } else { "forecast" };
        if let Some(policy) = self.policies.get(ours) {
            let settings = starter_settings(ours, &line.workload).unwrap_or_default();
            let Score { cost, missed } = baseline::score(&rest, policy, &settings)?;
            line.ours = Some(Entry { cost, missed, settings });
        }
        Ok(line)
    }

    fn add_baselines(&self, line: &mut Line, trace: &Trace, first_days: &Simulation) -> Result<()> {
        let later = trace.slice((TUNING.0 - BASELINE_WARM_UP.0) as i64, trace.duration_ms());
        let workload =
            Workload { warm_up: BASELINE_WARM_UP, initial: None, ..line.workload.clone() };
        let (rest, slots) = (Simulation::new(&later, &workload)?, workload.concurrency().into());
        let all = if workload.llm.is_some() {
            baseline::of_an_llm(slots)
        } else {
            baseline::of_a_service(slots)
        };
        for baseline in all {
            let name = baseline.policy;
            let Some(policy) =
                self.policies.get(name).filter(|_| !line.baselines.contains_key(name))
            else {
                continue;
            };
            let budget = self.args.budget as usize / if name == "llm" { EXAMPLE_BUDGET } else { 1 };
            let plan = Plan { objective: OBJECTIVE, budget, seed: 0, width: 2 };
            let entry = baseline.tuned(policy, [first_days, &rest], plan).context(name)?;
            eprintln!("{}, start-up {}: {name} is tuned", line.trace, workload.start_up);
            line.baselines.insert(name.into(), entry);
            if let Some(file) = &self.args.baselines {
                let mut file = std::fs::File::options().create(true).append(true).open(file)?;
                file.write_all((serde_json::to_string(&line)? + "\n").as_bytes())?;
            }
        }
        Ok(())
    }
}
