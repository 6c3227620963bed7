//! Load and counts straight from Prometheus, through the controller's own source.

use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::json;
use trimtab_core::series::Page;
use trimtab_core::spec::MetricSpec;
use trimtab_core::{Span, Timestamp};
use trimtab_harness::simulate::{Queries, Workload};
use trimtab_platforms::{Clock, Connect, Source, SourceConfig};

use super::inputs::{Past, Samples, trace_of};
use crate::journal::Period;
use crate::policies::read_settings;

pub const DEFAULT_PERIOD: Span = Span::days(7);
/// Far below Prometheus' own limit of 11,000, so that each request is quick.
const STEPS_A_PAGE: u64 = 1440;
const MAX_STEPS: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct PrometheusFlags {
    /// Read the load from this Prometheus: its URL, or the keys of a source as JSON or in a file
    #[arg(long, value_name = "URL_OR_FILE", conflicts_with = "history")]
    pub prometheus: Option<String>,
    /// PromQL for the requests a second, in place of the workload's `queries.load`
    #[arg(long, value_name = "PROMQL", requires = "prometheus")]
    query: Option<String>,
    /// PromQL for the count that was set, to compare with what really ran
    #[arg(long, value_name = "PROMQL", requires = "prometheus")]
    replicas_query: Option<String>,
    /// The time between the samples that are read
    #[arg(long, value_name = "DURATION", default_value = "1m", requires = "prometheus")]
    step: Span,
}

/// From when, and until when.
pub fn bounds(period: Period, now: Timestamp) -> anyhow::Result<(Timestamp, Timestamp)> {
    let until = period.until.map_or(now, |until| until.min(now));
    let since = period.since.unwrap_or(until - DEFAULT_PERIOD);
    ensure!(since < until, "--since must be in the past, and before --until");
    Ok((since, until))
}

impl PrometheusFlags {
    /// The queries of the flags are written into the workload.
    pub fn read(
        &self,
        server: &str,
        workload: &mut Workload,
        period: Period,
    ) -> anyhow::Result<Vec<Past>> {
        let first = &mut workload.each_mut()[0].queries;
        first.load = self.query.clone().or(first.load.take());
        first.replicas = self.replicas_query.clone().or(first.replicas.take());
        let (since, until) = bounds(period, Clock::system().now())?;
        let is_sound =
            self.step >= Span::seconds(1) && until.since(since).0 / self.step.0 <= MAX_STEPS;
        ensure!(is_sound, "--step must be at least 1s, and give at most {MAX_STEPS} samples");

        let runtime = tokio::runtime::Runtime::new()?;
        let source = connect(server).context("--prometheus")?;
        let range =
            Page { from: since.floor(self.step), until: until.floor(self.step), step: self.step };
        let ask = |query: &String| {
            runtime
                .block_on(samples(&*source, query, range))
                .with_context(|| format!("the query `{query}`"))
        };
        let past = |target: &Workload| {
            let Queries { load, replicas, input_tokens, output_tokens } = &target.queries;
            let counts = replicas.as_ref().map(ask).transpose()?.unwrap_or_default();
            let counts = counts.into_iter().map(|(at, count)| (at, count.round() as u32)).collect();
            if !target.from.is_empty() {
                return Ok(Past { trace: None, counts });
            }
            let load = load.as_ref().with_context(|| {
                format!("give --query, or `queries.load` for `{}` in the workload", target.name)
            })?;
            let tokens = match (input_tokens, output_tokens) {
                (Some(input), Some(output)) => Some([ask(input)?, ask(output)?]),
                (None, None) => None,
                _ => bail!("give both of `queries.input_tokens` and `queries.output_tokens`"),
            };
            Ok(Past { trace: Some(trace_of(load, &ask(load)?, tokens)?), counts })
        };
        workload.each().iter().map(past).collect()
    }
}

fn connect(server: &str) -> anyhow::Result<std::sync::Arc<dyn Source>> {
    let is_url = server.contains("://") && !server.trim_start().starts_with('{');
    let mut keys =
        if is_url { json!({ "address": server }) } else { read_settings(server)?.into() };
    keys["backfill"] = true.into();
    keys["timeout"] = keys.get("timeout").cloned().unwrap_or("1m".into());
    let config: SourceConfig = serde_json::from_value(json!({ "prometheus": keys }))?;
    let folder = Path::new(server).parent().filter(|_| Path::new(server).is_file());
    Ok(config
        .connect(Connect { clock: Clock::system(), folder: folder.unwrap_or(Path::new("")) })?)
}

async fn samples(source: &dyn Source, query: &str, range: Page) -> anyhow::Result<Samples> {
    let probe =
        source.probe("", &MetricSpec { query: Some(query.into()), ..MetricSpec::new("load") })?;
    let archive =
        probe.archive().context("`@ start()` and `@ end()` cannot be read over a period")?;
    let (mut samples, mut from) = (Samples::new(), range.from);
    while from < range.until {
        let until = (from + range.step.times(STEPS_A_PAGE)).min(range.until);
        let page = archive.measure(Page { from, until, ..range }).await;
        for (at, measurement) in page.map_err(|missing| anyhow!("{missing}"))? {
            let [sample] = measurement.series[..] else {
                bail!("it gives {} series; add them up with sum()", measurement.series.len());
            };
            samples.extend(sample.value.is_finite().then_some((at, sample.value)));
        }
        from = until;
    }
    ensure!(!samples.is_empty(), "it has no value from {} to {}", range.from, range.until);
    Ok(samples)
}
