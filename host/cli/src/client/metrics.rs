//! `trimtab metrics`.

use reqwest::Method;
use serde_json::json;
use trimtab_core::{Span, Timestamp};
use trimtab_server::api::types::{MetricValue, SeriesQuery, TargetSeries};

use super::text::{number, or_dash, table, time};
use super::{Remote, name};
use crate::output::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give a value to a metric that has `source: push`
    Push {
        #[arg(value_parser = name)]
        scaler: String,
        metric: String,
        /// It stands until the next, or the metric's `max_age`
        #[arg(allow_negative_numbers = true, value_parser = finite)]
        value: f64,
        /// Needed if the scaler has several
        #[arg(long)]
        target: Option<String>,
        #[command(flatten)]
        remote: Remote,
    },
    /// Show a target's counts and metrics over time
    Series {
        #[arg(value_parser = name)]
        scaler: String,
        /// Which one [default: the scaler's first]
        #[arg(long)]
        target: Option<String>,
        /// How far back from --until [default: 1h]
        #[arg(long, value_name = "DURATION", conflicts_with = "since")]
        last: Option<Span>,
        #[command(flatten)]
        period: crate::journal::Period,
        /// The most rows, from 2 to 2000
        #[arg(long, default_value_t = 30, value_name = "COUNT")]
        points: u32,
        #[command(flatten)]
        remote: Remote,
    },
    /// Print each scaler's Prometheus metrics
    Scrape {
        #[command(flatten)]
        remote: Remote,
    },
}

fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite())
        .ok_or("expected a finite number, such as 12.5")
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Push { scaler, metric, value, target, remote } => {
                let pushed = MetricValue { target, metric, value };
                remote
                    .open()?
                    .call(Method::POST, &["scalers", &scaler, "metrics"])
                    .body(&pushed)
                    .bytes()?;
                remote.print_done(
                    json!(pushed),
                    &format!("{} of {scaler} is now {value}.", pushed.metric),
                )
            }
            Self::Series { scaler, target, last, period, points, remote } => {
                let query = SeriesQuery {
                    target,
                    since: period.since,
                    until: period.until,
                    last,
                    points: Some(points),
                };
                remote.print(
                    remote.open()?.get(&["scalers", &scaler, "series"]).query(&query).read()?,
                    series,
                )
            }
            Self::Scrape { remote } => {
                let text = String::from_utf8(remote.open()?.get(&["metrics"]).bytes()?)?;
                match remote.json {
                    true => output::json(&json!({ "text": text })),
                    false => Ok(text.lines().try_for_each(|line| say!("{line}"))?),
                }
            }
        }
    }
}

fn series(series: TargetSeries) -> anyhow::Result<()> {
    let rows = series.times.iter().enumerate().map(|(row, at)| {
        let cell = |column: &[Option<f64>]| or_dash(column.get(row).copied().flatten().map(number));
        let metrics = series.metrics.iter().map(|it| format!("{}={}", it.name, cell(&it.values)));
        [
            time(Timestamp(*at)),
            or_dash(series.desired.get(row).copied().flatten()),
            cell(&series.ready),
            metrics.collect::<Vec<_>>().join("  "),
        ]
    });
    Ok(table(["TIME", "DESIRED", "READY", "METRICS"], rows)?)
}
