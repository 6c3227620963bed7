//! One controller with thousands of simulated `ray-serve` scalers at a 1 s tick.
//!
//! Each run starts on a journal that is written beforehand, with full series and a history, so that
//! it costs what a controller does that has run for that long.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use trimtab_core::history::{History, MAX_EVENTS};
use trimtab_core::metric::MetricState;
use trimtab_core::model::{Cause, Sample};
use trimtab_core::series::{Series, SeriesData};
use trimtab_core::spec::MetricSpec;
use trimtab_core::{Span, Timestamp};
use trimtab_platforms::Clock;
use trimtab_store::sqlite::SqliteStore;
use trimtab_store::{Durability, Entry, Store};

use super::process::{memory_bytes, processor_time};
use super::served::Served;

/// About what the simulated load brings about.
const BETWEEN_EVENTS: Span = Span::minutes(6);
const DEPTH: Span = Span::hours(1);
const EVENTS_A_DAY: usize = 240;

#[derive(Clone, Copy, Serialize)]
struct Case {
    scalers: usize,
    /// In each target's history.
    events: usize,
    /// How many of the scalers burn all their fuel.
    looping: usize,
}

#[derive(Serialize)]
struct Run {
    #[serde(flatten)]
    case: Case,
    cpu_us_per_tick: f64,
    p99_lag_under_ms: f64,
    ticks: f64,
    /// Besides those that a looping policy spent waiting for its turn.
    ticks_missed: f64,
    faults: f64,
    scale_events: f64,
    peak_mb: f64,
    /// From starting the process, after `kill -9`, until every scaler has ticked.
    restart_s: f64,
}

#[derive(Serialize)]
pub struct Fleet {
    runs: Vec<Run>,
    /// Of the processor time a tick, 10,000 scalers over 1,000.
    size_ratio: f64,
    /// The same for the longest history that a policy sees, over a day's.
    age_ratio: f64,
}

impl Fleet {
    pub fn print(&self) {
        println!(
            "scalers  events  looping  CPU a tick, µs  p99 lag, ms  missed  peak MB  restart, s"
        );
        for run in &self.runs {
            let Case { scalers, events, looping } = run.case;
            let Run { cpu_us_per_tick: cpu, ticks_missed, peak_mb, restart_s, .. } = run;
            let lag = format!("< {}", run.p99_lag_under_ms);
            println!(
                "{scalers:>7} {events:>7} {looping:>8} {cpu:>15.1} {lag:>12} {ticks_missed:>7} {peak_mb:>8.0} {restart_s:>11.1}"
            );
        }
        println!("CPU a tick at ten times the scalers: {:.2} times", self.size_ratio);
        println!("CPU a tick with the longest history: {:.2} times", self.age_ratio);
    }
}

pub fn measure(binary: &Path, window: Duration) -> Result<Fleet> {
    let small = Case { scalers: 1000, events: EVENTS_A_DAY, looping: 0 };
    let large = Case { scalers: 10_000, ..small };
    let cases =
        [small, Case { events: MAX_EVENTS, ..small }, large, Case { looping: 100, ..large }];
    let runs: Vec<_> =
        cases.iter().map(|case| run(binary, *case, window)).collect::<Result<_>>()?;
    let over_first = |run: &Run| run.cpu_us_per_tick / runs[0].cpu_us_per_tick;
    Ok(Fleet { age_ratio: over_first(&runs[1]), size_ratio: over_first(&runs[2]), runs })
}

fn run(binary: &Path, case: Case, window: Duration) -> Result<Run> {
    eprintln!("{} scalers, {} events each, {} looping", case.scalers, case.events, case.looping);
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    std::fs::write(folder.join("trimtab.yaml"), config(case.scalers, case.looping, "1s")?)?;
    tokio::runtime::Runtime::new()?.block_on(write_past(&folder.join("data"), case))?;

    let served = Served::start(binary, folder, case.scalers)?;
    let (before, cpu_before) = (served.counters()?, processor_time(served.id())?);
    std::thread::sleep(window);
    let counted = served.counters()?.since(&before);
    let cpu = processor_time(served.id())? - cpu_before;
    let peak_mb = memory_bytes(served.id(), "VmHWM")? / 1e6;
    drop(served);
    let faults = counted.sum("policy_faults_total");
    ensure!((faults > 0.0) == (case.looping > 0), "there were {faults} faults");

    let began = Instant::now();
    let _restarted = Served::start(binary, folder, case.scalers)?;
    let waited =
        if case.looping > 0 { counted.sum("ticks_missed_total{reason=\"busy\"") } else { 0.0 };
    Ok(Run {
        case,
        cpu_us_per_tick: cpu.as_secs_f64() * 1e6 / counted.ticks(),
        p99_lag_under_ms: counted.p99_lag_seconds() * 1e3,
        ticks: counted.ticks(),
        ticks_missed: counted.sum("ticks_missed_total") - waited,
        faults,
        scale_events: counted.sum("scale_events_total"),
        peak_mb,
        restart_s: began.elapsed().as_secs_f64(),
    })
}

/// Each scaler has one fleet, under a wave with a phase of its own.
pub fn config(scalers: usize, looping: usize, tick: &str) -> Result<String> {
    let misbehave = crate::root().join("tests/policies/misbehave/policy.wasm");
    let mut yaml = String::from("platforms: {fleet: {simulated: {}}}\nscalers:\n");
    for number in 0..scalers {
        let policy = match number < looping {
            true => format!("{misbehave:?}, settings: {{do: loop}}"),
            false => "ray-serve, settings: {target_ongoing_requests: 2}".into(),
        };
        let target = format!("{{name: web, resource: web-{number}, min: 1, max: 50}}");
        writeln!(
            yaml,
            "- {{name: app-{number}, policy: {policy}, platform: fleet, tick: {tick}, targets: [{target}]}}"
        )?;
    }
    Ok(yaml)
}

async fn write_past(data: &Path, case: Case) -> Result<()> {
    let (store, now) = (SqliteStore::open(data)?, Clock::system().now());
    let mut history = History::default();
    for back in (0..=case.events as u64).rev() {
        let (at, count) = (now - BETWEEN_EVENTS.times(back + 1), 6 + (back % 2) as u32);
        let reason = "12.345 requests on 6 ready, goal 2 each: up to 7";
        history.record(at, count, Cause::Policy, reason);
        history.settle(at + Span::seconds(30), count);
    }
    let history = history.take_unsaved().context("no history")?;

    let key = |name| MetricState::new(MetricSpec::new(name)).key();
    let series = [
        full_series("ready".into(), now, |back| (6 + back / 360 % 2) as f64)?,
        full_series(key("ongoing_requests"), now, |back| 12.0 + (back as f64).sin())?,
        full_series(key("queued_requests"), now, |back| (back % 3) as f64)?,
    ];

    for first in (0..case.scalers).step_by(100) {
        let mut entries = Vec::new();
        for number in first..first + 100 {
            let target: Arc<str> = format!("fleet/web-{number}").into();
            entries.extend(series.clone().map(|(metric, data, raw_from)| Entry::Series {
                target: target.clone(),
                metric,
                data,
                raw_from,
                depth: DEPTH,
            }));
            entries.push(Entry::History { target, data: history.clone() });
        }
        store.write(now, entries.into(), Durability::Process).await?;
    }
    Ok(())
}

/// With the time of its oldest single sample. `value` is given a sample's age in seconds.
fn full_series(
    key: String,
    now: Timestamp,
    value: fn(u64) -> f64,
) -> Result<(Arc<str>, SeriesData, Timestamp)> {
    let mut series = Series::new(Span::ZERO, DEPTH);
    for back in (0..4000).rev() {
        series.push(Sample { at: now - Span::seconds(back), value: value(back) });
    }
    let raw_from = series.raw_from().context("no samples")?;
    Ok((key.into(), series.take_unsaved().context("no samples")?, raw_from))
}
