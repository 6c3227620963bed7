//! `forecast`, with its defaults, against baselines that are tuned on each trace. The method is in
//! docs/quality.md.

mod case;
mod line;
mod models;
mod tape;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use case::{Case, OBJECTIVE, Tuning};
use line::Line;
use models::{Baseline, Hpa, Knative, RayServe};
use rayon::prelude::*;
use tape::Tape;
use trimtab_core::spec::Settings;
use trimtab_core::{Policy, Span};
use trimtab_input::trace::{DateOrder, Decimal, Duplicates, Values};
use trimtab_input::{Document, Trace, TraceOptions};
use trimtab_sandbox::Sandbox;

const START_UPS_S: [u64; 2] = [60, 300];
const WARM_UP: Span = Span::days(8);
const LEAST_SCORED: Span = Span::hours(1);

#[derive(clap::Args)]
pub struct Args {
    /// Load over time, for more than 8 days, in any format that `trimtab simulate` reads.
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// Print a line of JSON for each trace and start-up time, instead of a table.
    #[arg(long)]
    json: bool,
    /// Take the baselines from an earlier run's JSON, and tune only those that it lacks.
    #[arg(long, value_name = "FILE")]
    baselines: Option<PathBuf>,
    /// Run the saved baselines' settings again, instead of trusting their figures.
    #[arg(long, requires = "baselines")]
    rerun: bool,
    /// Leave `forecast` out.
    #[arg(long, conflicts_with_all = ["forecast", "settings"])]
    only_baselines: bool,
    /// Score this policy as `forecast`, instead of the built-in.
    #[arg(long, value_name = "FILE.wasm")]
    forecast: Option<String>,
    /// Its settings, the same on every trace.
    #[arg(long, value_name = "JSON", default_value = "{}")]
    settings: String,
    /// How many settings each baseline may try, for each trace and start-up time.
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(50..=100_000))]
    budget: u32,
    /// Tune only the baselines' goals and windows, and not their tolerances, rates and factors.
    #[arg(long)]
    only_windows: bool,
    /// Seeds the search.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// This flag and those below settle an ambiguous trace, as in `trimtab simulate`.
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
    #[arg(long, value_name = "COLUMN")]
    value_column: Option<String>,
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    #[arg(long, value_name = "point|comma")]
    decimal: Option<Decimal>,
    #[arg(long, value_name = "counts|rates|requests|cumulative")]
    values: Option<Values>,
    #[arg(long, value_name = "sum|mean|last")]
    duplicates: Option<Duplicates>,
}

pub fn run(args: &Args) -> Result<()> {
    // Before any build, so that a wrong file costs no time.
    let inputs = read_traces(args, !cfg!(debug_assertions))?;
    if cfg!(debug_assertions) {
        return crate::tools::rerun_optimised();
    }
    let judge = Judge::new(args, WARM_UP)?;
    let mut lines = Vec::new();
    for input in &inputs {
        for start_up_s in START_UPS_S {
            let (number, all) = (lines.len() + 1, inputs.len() * START_UPS_S.len());
            eprintln!("{number} of {all}: {}, start-up {start_up_s} s", input.name);
            let line = judge.line(input, start_up_s).with_context(|| input.name.clone())?;
            if args.json {
                writeln!(std::io::stdout(), "{}", serde_json::to_string(&line)?)?;
            }
            lines.push(line);
        }
    }
    if !args.json {
        write!(std::io::stdout(), "{}", line::table(&lines))?;
    }
    Ok(())
}

struct Input {
    name: String,
    sha256: String,
    trace: Trace,
}

/// One that is too short is left out, so that a folder's files can be given all at once.
fn read_traces(args: &Args, with_notes: bool) -> Result<Vec<Input>> {
    let options = TraceOptions {
        time_column: args.time_column.clone(),
        value_column: args.value_column.clone(),
        date_order: args.date_order,
        decimal: args.decimal,
        values: args.values,
        duplicates: args.duplicates,
        ..TraceOptions::default()
    };
    let (mut inputs, mut short, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for path in &args.traces {
        let trace = Trace::read(path, &options)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let length = Span(trace.duration_ms().unsigned_abs());
        if length.0 < WARM_UP.0 + LEAST_SCORED.0 {
            short.push(format!(
                "{name} is too short: it is {length} long, but the first {WARM_UP} are warm-up, \
                 and at least {LEAST_SCORED} must follow"
            ));
            continue;
        }
        let scored = trace.arrivals(WARM_UP.0 as i64, trace.duration_ms());
        ensure!(scored > 0.0, "{name} has no load after its first {WARM_UP}, which are warm-up");
        notes.extend(trace.notes().iter().map(|note| format!("note: {name}: {note}")));
        inputs.push(Input { name, sha256: trimtab_sandbox::digest(&std::fs::read(path)?), trace });
    }
    ensure!(!inputs.is_empty(), "{}", short.join("\n"));
    if with_notes {
        notes.iter().for_each(|note| eprintln!("{note}"));
        short.iter().for_each(|why| eprintln!("warning: {why}. It is left out."));
    }
    Ok(inputs)
}

struct Judge {
    hpa: Arc<dyn Policy>,
    knative: Arc<dyn Policy>,
    ray_serve: Arc<dyn Policy>,
    forecast: Option<(Arc<dyn Policy>, Settings)>,
    saved: Vec<Line>,
    rerun: bool,
    warm_up: Span,
    tuning: Tuning,
}

impl Judge {
    fn new(args: &Args, warm_up: Span) -> Result<Self> {
        let sandbox = Sandbox::trusting()?;
        // The simulator knows by its name which metrics a built-in reads.
        let load = |name: &str, reference: &str| -> Result<Arc<dyn Policy>> {
            Ok(sandbox.admit(name, &trimtab_sandbox::read_policy(reference, Path::new(""))?)?)
        };
        let forecast = || -> Result<_> {
            let settings = Document::parse("--settings", &args.settings)?.deserialize()?;
            Ok((load("forecast", args.forecast.as_deref().unwrap_or("forecast"))?, settings))
        };
        Ok(Self {
            saved: args.baselines.as_deref().map(read_saved).transpose()?.unwrap_or_default(),
            forecast: (!args.only_baselines).then(forecast).transpose()?,
            hpa: load(Hpa::NAME, Hpa::NAME)?,
            knative: load(Knative::NAME, Knative::NAME)?,
            ray_serve: load(RayServe::NAME, RayServe::NAME)?,
            rerun: args.rerun,
            warm_up,
            tuning: Tuning {
                budget: args.budget as usize,
                seed: args.seed,
                only_windows: args.only_windows,
            },
        })
    }

    fn line(&self, input: &Input, start_up_s: u64) -> Result<Line> {
        let case = Case::new(&input.trace, Span::seconds(start_up_s), self.warm_up)?;
        let Some((policy, settings)) = &self.forecast else {
            return self.baselines(input, start_up_s, &case);
        };
        let (line, forecast) = rayon::join(
            || self.baselines(input, start_up_s, &case),
            || case.run(policy, settings.clone(), Vec::new()),
        );
        let (line, forecast) = (line?, forecast?);
        let comparison = match line.best_baseline().1.missed {
            ..=OBJECTIVE => line.compare(&forecast),
            rate => line.compare(&case.match_misses(policy, &forecast, rate)?),
        };
        Ok(Line { forecast: Some(forecast), comparison: Some(comparison), ..line })
    }

    fn baselines(&self, input: &Input, start_up_s: u64, case: &Case) -> Result<Line> {
        let (trace, clairvoyant) = (input.name.clone(), case.clairvoyant());
        // The floor shows that the file was also read, and scored, in the same way.
        let same = |line: &&Line| {
            (&line.sha256, line.start_up_s, &line.clairvoyant, line.only_windows)
                == (&input.sha256, start_up_s, &clairvoyant, self.tuning.only_windows)
        };
        if let Some(saved) = self.saved.iter().find(same) {
            let mut line = Line { trace, forecast: None, ..saved.clone() };
            if self.rerun {
                let entries = [&mut line.hpa, &mut line.knative, &mut line.ray_serve];
                let policies = [&self.hpa, &self.knative, &self.ray_serve];
                entries.into_par_iter().zip(policies).try_for_each(|(entry, policy)| {
                    let settings = entry.settings.clone().context("a baseline has no settings")?;
                    case.run(policy, settings, entry.metrics.clone()).map(|again| *entry = again)
                })?;
            }
            return Ok(line);
        }
        let (tape, tuning) = (Tape::new(&case.simulation), self.tuning);
        let (hpa, (knative, ray_serve)) = rayon::join(
            || case.tune::<Hpa>(&self.hpa, &tape, tuning),
            || {
                rayon::join(
                    || case.tune::<Knative>(&self.knative, &tape, tuning),
                    || case.tune::<RayServe>(&self.ray_serve, &tape, tuning),
                )
            },
        );
        Ok(Line {
            trace,
            sha256: input.sha256.clone(),
            start_up_s,
            objective: OBJECTIVE,
            budget: tuning.budget,
            only_windows: tuning.only_windows,
            hpa: hpa?,
            knative: knative?,
            ray_serve: ray_serve?,
            forecast: None,
            clairvoyant,
            comparison: None,
        })
    }
}

fn read_saved(path: &Path) -> Result<Vec<Line>> {
    let wrong = || format!("--baselines {}: expected what `quality --json` prints", path.display());
    let text = std::fs::read_to_string(path).with_context(wrong)?;
    let lines = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    lines.into_iter().collect::<Result<_, _>>().with_context(wrong)
}
