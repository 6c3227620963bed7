//! Load and counts from a running controller's series.

use anyhow::{Context, ensure};
use trimtab_core::spec::{MetricSpec, ScalerSpec};
use trimtab_core::text::list;
use trimtab_core::{Span, Timestamp};
use trimtab_harness::simulate::{Counts, Signal, Workload};
use trimtab_server::api::types::{ScalerDetail, SeriesQuery, TargetSeries};

use super::inputs::{Past, Samples, trace_of};
use super::prometheus::bounds;
use crate::client::{Client, Connection, name};
use crate::journal::{DataDir, Period};

/// The API's most points, and as long a page as they cover at the series' coarsest step.
const POINTS: u32 = 2000;
const PAGE: Span = Span::days(6);
const LONGEST: Span = Span::days(90);

#[derive(clap::Args)]
pub struct HistoryFlags {
    /// Read the load, and the counts that really ran, from this scaler of a running controller
    #[arg(long, value_name = "SCALER", value_parser = name)]
    pub history: Option<String>,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten, next_help_heading = "Connection")]
    folder: DataDir,
}

impl HistoryFlags {
    pub fn read(
        &self,
        scaler: &str,
        workload: &Workload,
        period: Period,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<(ScalerSpec, Vec<Past>)> {
        let client = self.connection.open(&self.folder.data_dir)?;
        let ScalerDetail { now, spec, .. } = client.get(&["scalers", scaler]).read()?;
        let (since, until) = bounds(period, now)?;
        let mut pasts = Vec::new();
        for (own, place) in workload.each().iter().zip(workload.places_in(&spec)?) {
            let target = &spec.targets[place];
            let pages =
                Pages::read(&client, scaler, &target.name, since.max(now - LONGEST), until)?;
            // The definition does not list the platform's default metrics.
            let names = pages.0.iter().take(1).flat_map(|page| &page.metrics).map(|it| &it.name);
            let defined =
                |name: &String| target.metrics().iter().find(|it| it.name == *name).cloned();
            let metrics: Vec<_> =
                names.map(|it| defined(it).unwrap_or(MetricSpec::new(it))).collect();
            let trace = own.from.is_empty().then(|| pages.trace(own, &metrics, since, notes));
            let trace =
                trace.transpose().with_context(|| format!("the target `{}`", target.name))?;
            pasts.push(Past { trace, counts: pages.counts() });
        }
        Ok((spec, pasts))
    }
}

/// Oldest first.
struct Pages(Vec<TargetSeries>);

impl Pages {
    fn read(
        client: &Client,
        scaler: &str,
        target: &str,
        since: Timestamp,
        mut until: Timestamp,
    ) -> anyhow::Result<Self> {
        let mut pages = Vec::new();
        while since < until {
            let from = since.max(until - PAGE);
            let (target, points) = (Some(target.into()), Some(POINTS));
            let query =
                SeriesQuery { target, since: Some(from), until: Some(until), last: None, points };
            pages.insert(0, client.get(&["scalers", scaler, "series"]).query(&query).read()?);
            until = from;
        }
        Ok(Self(pages))
    }

    fn samples(&self, metric: &str) -> Samples {
        let of_page = |page: &TargetSeries| {
            let values =
                page.metrics.iter().filter(|it| it.name == metric).flat_map(|it| &it.values);
            Vec::from_iter(
                page.times.iter().zip(values).filter_map(|(at, it)| Some((Timestamp(*at), (*it)?))),
            )
        };
        self.0.iter().flat_map(of_page).collect()
    }

    fn counts(&self) -> Counts {
        let mut counts = Counts::new();
        for page in &self.0 {
            let ends = page.times.iter().map(|at| Timestamp(*at) + page.step);
            counts.extend(ends.zip(&page.desired).filter_map(|(at, count)| Some((at, (*count)?))));
            counts.extend(
                page.events.iter().flat_map(|it| [(it.at - Span(1), it.before), (it.at, it.after)]),
            );
        }
        counts.sort_by_key(|(at, _)| *at);
        counts
    }

    fn trace(
        &self,
        workload: &Workload,
        metrics: &[MetricSpec],
        since: Timestamp,
        notes: &mut Vec<String>,
    ) -> anyhow::Result<trimtab_input::Trace> {
        let usable =
            metrics.iter().filter_map(|it| Some((workload.requests_for_each(it)?, &it.name)));
        let ((_, factor), name) = usable.max_by_key(|((rank, _), _)| *rank).with_context(|| {
            format!(
                "none of its metrics is known to measure load ({}): give one the `signal` \
                 requests_per_second under `metrics` in the workload; or else ongoing_requests or cpu, \
                 or with an `llm` completed",
                list(metrics.iter().map(|metric| &metric.name))
            )
        })?;
        let rates: Samples =
            self.samples(name).into_iter().map(|(at, it)| (at, it * factor)).collect();
        ensure!(
            rates.len() > 1,
            "the controller has too little of `{name}` yet; for a short period, give --since"
        );
        notes.push(format!("the load is the metric `{name}` times {factor}, in requests a second"));
        if rates[0].0.since(since) > Span::hours(1) {
            notes.push(format!(
                "`{name}` starts at {}; its `depth` says how much is kept",
                rates[0].0
            ));
        }

        let of = |signal| {
            metrics
                .iter()
                .find(|it| workload.signal_of(it) == Some(signal))
                .map(|it| self.samples(&it.name))
        };
        let each_request = |signal| {
            let completed: std::collections::HashMap<_, _> =
                of(Signal::Completed)?.into_iter().collect();
            let each =
                of(signal)?.into_iter().filter_map(|(at, it)| Some((at, it / completed.get(&at)?)));
            Some(each.collect())
        };
        let tokens = each_request(Signal::PromptTokens).zip(each_request(Signal::GenerationTokens));
        trace_of(name, &rates, tokens.map(Into::into))
    }
}
