//! How the time and memory of `trimtab simulate` follow the request rate and the trace's length.

use std::f64::consts::TAU;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

const ROUNDS: usize = 3;
/// The load is taken as it is, and the count is free to follow it.
const WORKLOAD: &str = "load: {scale: 1}\nmax: 1000000\n";

#[derive(Clone, Copy)]
struct Measured {
    seconds: f64,
    /// None where there is no /proc.
    peak_mib: Option<f64>,
}

pub fn run(binary: &Path) -> anyhow::Result<()> {
    let file = crate::root().join("example-policies/ray-serve/policy.wasm");
    let file = file.to_str().context("the checkout's path is not UTF-8")?;
    let cases = [
        ("a week at 50 a second", "ray-serve", 7, 50.0),
        ("1000 times the rate", "ray-serve", 7, 50_000.0),
        ("10 times the length", "ray-serve", 70, 50.0),
        ("as a file, with all metrics", file, 7, 50.0),
    ];
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("workload.yaml"), WORKLOAD)?;

    println!("ray-serve at 15 s ticks; the fastest of {ROUNDS} runs, start-up included\n");
    println!("{:<28} {:>8} {:>7} {:>9} {:>7}", "", "seconds", "ratio", "peak MiB", "ratio");
    let mut first = None;
    for (name, policy, days, rate) in cases {
        std::fs::write(folder.path().join("trace.csv"), trace(days, rate)?)?;
        // The first round also fills the cache of compiled policies.
        let rounds = (0..=ROUNDS).map(|_| measure(binary, folder.path(), policy));
        let rounds = rounds.collect::<anyhow::Result<Vec<_>>>()?;
        let fastest = rounds[1..].iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let Measured { seconds, peak_mib } = *fastest.context("no round was run")?;
        let base = *first.get_or_insert(Measured { seconds, peak_mib });
        let memory = peak_mib.zip(base.peak_mib);
        let memory = memory.map(|(own, base)| format!("{own:>9.1} {:>7.2}", own / base));
        println!(
            "{name:<28} {seconds:>8.2} {:>7.2} {}",
            seconds / base.seconds,
            memory.unwrap_or_default()
        );
    }
    Ok(())
}

/// A daily cycle with ripples, by the minute.
fn trace(days: u32, mean_rate: f64) -> anyhow::Result<String> {
    let mut csv = String::from("time,requests\n");
    for minute in 0..days * 1440 {
        let wave = |period: f64| (TAU * f64::from(minute) / period).sin();
        let rate = mean_rate * (1.0 + 0.6 * wave(1440.0) + 0.15 * wave(47.0) + 0.1 * wave(7.3));
        writeln!(csv, "{},{:.0}", 1_772_409_600 + minute * 60, rate * 60.0)?;
    }
    Ok(csv)
}

fn measure(binary: &Path, folder: &Path, policy: &str) -> anyhow::Result<Measured> {
    let started = Instant::now();
    let mut child = Command::new(binary)
        .args(["simulate", "--json", "--trace", "trace.csv", "--workload", "workload.yaml"])
        .args(["--policy", policy])
        .current_dir(folder)
        .env("TRIMTAB_CACHE_DIR", folder.join("cache"))
        .stdout(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot run {}", binary.display()))?;
    let mut peak_mib = None;
    loop {
        let peak = super::process::memory_bytes(child.id(), "VmHWM").ok();
        peak_mib = peak.map(|bytes| bytes / f64::from(1 << 20)).or(peak_mib);
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "trimtab simulate failed: {status}");
            return Ok(Measured { seconds: started.elapsed().as_secs_f64(), peak_mib });
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
