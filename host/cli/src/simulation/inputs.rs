//! The workload and its load: from files, from Prometheus, or from a controller's own series.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde_json::json;
use trimtab_core::Timestamp;
use trimtab_core::spec::{MetricSpec, ScalerSpec};
use trimtab_harness::simulate::{Contender, Counts, Simulation, Workload};
use trimtab_input::trace::Tokens;
use trimtab_input::{Document, Trace, TraceOptions};

use super::history::HistoryFlags;
use super::prometheus::PrometheusFlags;
use crate::journal::Period;
use crate::trace_flags::TraceFlags;

pub const PAST: &str = "Your own history";
const ACTUAL: &str = "actual";

#[derive(clap::Args)]
pub struct Inputs {
    /// Load over time: CSV, an access log, or another tool's export
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prometheus", "history"])]
    pub trace: Option<PathBuf>,
    /// What serves the load, in YAML: see `trimtab schema workload`, or `pool-workload`
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
    #[command(flatten, next_help_heading = PAST)]
    prometheus: PrometheusFlags,
    #[command(flatten, next_help_heading = PAST)]
    period: Period,
    #[command(flatten, next_help_heading = PAST)]
    history: HistoryFlags,
    #[command(flatten)]
    pub reading: TraceFlags,
}

/// Values with their times, oldest first.
pub type Samples = Vec<(Timestamp, f64)>;

/// What is known of one target's past.
#[derive(Default)]
pub struct Past {
    pub trace: Option<Trace>,
    pub counts: Counts,
}

pub struct Loaded {
    pub simulation: Simulation,
    /// What to call the load.
    pub title: String,
    /// Plays back the counts that really ran, if those of every target are known.
    pub actual: Option<Contender>,
}

impl Inputs {
    pub fn document(&self) -> anyhow::Result<Option<Document>> {
        Ok(self.workload.as_deref().map(Document::read).transpose()?)
    }

    /// A `definition`, or else the scaler whose history it is, sets the terms for every policy.
    pub fn load(
        self,
        document: Option<&Document>,
        definition: Option<&ScalerSpec>,
    ) -> anyhow::Result<Loaded> {
        let mut workload = document.map(Workload::from_document).transpose()?.unwrap_or_default();
        let (mut notes, mut recorded) = (Vec::new(), None);
        let (title, pasts) = if let Some(scaler) = &self.history.history {
            let (spec, pasts) = self.history.read(scaler, &workload, self.period, &mut notes)?;
            recorded = Some(spec);
            (scaler.clone(), pasts)
        } else if let Some(server) = &self.prometheus.prometheus {
            ("Prometheus".into(), self.prometheus.read(server, &mut workload, self.period)?)
        } else {
            let has_period = self.period.since.or(self.period.until).is_some();
            ensure!(!has_period, "--since and --until are for --prometheus and --history");
            let folder = self.workload.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
            read_files(self.trace.as_deref(), &workload, folder, &self.reading.into())?
        };

        let (traces, counts): (Vec<_>, Vec<_>) =
            pasts.into_iter().map(|it| (it.trace, it.counts)).unzip();
        let mut simulation = Simulation::of_traces(traces, &workload).context("the workload")?;
        if let Some(spec) = definition.or(recorded.as_ref()) {
            simulation = simulation.under(spec).context("the workload")?;
            notes.push(format!("the tick, bounds and guardrails are those of `{}`", spec.name));
        }
        notes.extend(definition.iter().flat_map(|spec| signals(spec, &workload)));
        let unknown = counts.iter().filter(|counts| counts.is_empty()).count();
        if (1..counts.len()).contains(&unknown) {
            notes
                .push("what really ran is left out, since it is not known for every target".into());
        }
        notes.into_iter().for_each(|note| simulation.note(note));
        let actual = (unknown == 0).then(|| Contender::recorded(ACTUAL, counts, &simulation));
        Ok(Loaded { simulation, title, actual })
    }
}

/// For each target that defines metrics, what the simulator takes them for.
fn signals(spec: &ScalerSpec, workload: &Workload) -> Vec<String> {
    let places = workload.places_in(spec).unwrap_or_default();
    let note = |(own, place): (&Workload, usize)| {
        let target = &spec.targets[place];
        let taken = |it: &MetricSpec| {
            Some(format!("{} as {}", it.name, json!(own.signal_of(it)?).as_str()?))
        };
        let each = Vec::from_iter(target.metrics().iter().filter_map(taken)).join(", ");
        (!each.is_empty())
            .then(|| format!("the queries of `{}` are not run; it gets {each}", target.name))
    };
    workload.each().iter().zip(places).filter_map(note).collect()
}

/// `given` takes the place of the workload's top-level `trace`.
fn read_files(
    given: Option<&Path>,
    workload: &Workload,
    folder: &Path,
    options: &TraceOptions,
) -> anyhow::Result<(String, Vec<Past>)> {
    let (mut title, mut pasts) = (None, Vec::new());
    for target in workload.each() {
        if !target.from.is_empty() {
            pasts.push(Past::default());
            continue;
        }
        let given = given.filter(|_| target.trace == workload.trace).map(Path::to_owned);
        let path = given.or_else(|| Some(folder.join(target.trace.as_ref()?))).with_context(|| {
            format!("`{}` has no load: give --trace, --prometheus or --history, or a `trace` in the workload", target.name)
        })?;
        let value_column = target.column.clone().or(options.value_column.clone());
        let trace = Trace::read(&path, &TraceOptions { value_column, ..options.clone() })?;
        title.get_or_insert(path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        pasts.push(Past { trace: Some(trace), counts: Counts::new() });
    }
    Ok((title.unwrap_or_default(), pasts))
}

/// `tokens` are a request's mean input and output. Each holds until its next sample.
pub fn trace_of(
    name: &str,
    rates: &Samples,
    tokens: Option<[Samples; 2]>,
) -> anyhow::Result<Trace> {
    let mut trace =
        Trace::from_samples(name, rates.iter().map(|(at, rate)| (at.0 as f64 / 1000.0, *rate)))?;
    let by_bucket = |mut samples: Samples| {
        samples.retain(|(_, value)| value.is_finite() && *value > 0.0);
        ensure!(
            !samples.is_empty(),
            "{name}: the tokens of a request have no value in this period"
        );
        let starts =
            (0..trace.buckets() as i64).map(|index| trace.start_ms() + index * trace.bucket_ms());
        let held =
            |start| samples[samples.partition_point(|(at, _)| at.0 <= start).saturating_sub(1)].1;
        Ok(starts.map(held).collect())
    };
    if let Some([input, output]) = tokens {
        trace.tokens = Some(Tokens { input: by_bucket(input)?, output: by_bucket(output)? });
    }
    Ok(trace)
}
