//! The demand on a simulated fleet, as a pure function of time.

use std::f64::consts::TAU;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_core::Span;
use trimtab_core::spec::{Invalid, require, require_span};
use trimtab_input::{Trace, TraceOptions};

use crate::Connect;

const MAX_LOAD: f64 = 1e12;
/// Noise drifts to a new level this many times in a period.
const NOISE_STEPS: f64 = 96.0;

/// The requests that are ongoing at each moment. One key, which names the kind of load.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum LoadConfig {
    /// Always this many.
    Constant(f64),
    Wave(Wave),
    Trace(TraceLoad),
}

/// Recorded traffic, played from the controller's start, over and over.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceLoad {
    /// A trace, in any format that `trimtab simulate` reads.
    pub file: PathBuf,
    /// The trace is scaled to this many ongoing requests on average. Default 12.
    #[serde(default = "default_mean")]
    pub mean: f64,
    /// How to read the file, where it leaves that open.
    #[serde(default)]
    pub options: TraceOptions,
}

fn default_mean() -> f64 {
    12.0
}

/// A sine wave with noise. Each resource has a phase and noise of its own, the same on every run.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Wave {
    /// Ongoing requests, on average. Default 12.
    pub mean: f64,
    /// How far it rises and falls, as a share of the mean, from 0 to 1. Default 0.75.
    pub swing: f64,
    /// From one peak to the next. Default 1h.
    pub period: Span,
    /// How far it strays from the wave, as a share of it, from 0 to 1. Default 0.1.
    pub noise: f64,
}

impl Default for Wave {
    fn default() -> Self {
        Self { mean: default_mean(), swing: 0.75, period: Span::hours(1), noise: 0.1 }
    }
}

pub(super) enum Load {
    Constant(f64),
    Wave(Wave),
    Trace(Trace),
}

fn require_up_to(value: f64, most: f64, path: &str) -> Result<(), Invalid> {
    require((0.0..=most).contains(&value), path, || format!("{value} is not between 0 and {most}"))
}

impl Load {
    pub fn new(config: &LoadConfig, connect: Connect<'_>) -> Result<Self, Invalid> {
        match *config {
            LoadConfig::Constant(load) => {
                require_up_to(load, MAX_LOAD, "constant")?;
                Ok(Self::Constant(load))
            }
            LoadConfig::Wave(wave) => {
                require_up_to(wave.mean, MAX_LOAD, "wave.mean")?;
                require_up_to(wave.swing, 1.0, "wave.swing")?;
                require_up_to(wave.noise, 1.0, "wave.noise")?;
                require_span(wave.period, Span::seconds(1), Span::days(366), "wave.period")?;
                Ok(Self::Wave(wave))
            }
            LoadConfig::Trace(TraceLoad { ref file, mean, ref options }) => {
                require_up_to(mean, MAX_LOAD, "trace.mean")?;
                let trace = Trace::read(connect.path(file), options)
                    .map_err(|error| Invalid::new("trace.file", error.to_string()))?;
                for note in trace.notes() {
                    tracing::info!("reading the trace: {note}");
                }
                let factor = mean / trace.mean_rate();
                require(factor.is_finite(), "trace.file", || "it has no load to scale".into())?;
                Ok(Self::Trace(trace.scaled(factor)))
            }
        }
    }

    /// The load at `elapsed` after the clock's origin.
    pub fn at(&self, seed: u64, elapsed: Span) -> f64 {
        match self {
            Self::Constant(load) => *load,
            Self::Wave(wave) => wave.at(seed, elapsed),
            Self::Trace(trace) => {
                let elapsed = i64::try_from(elapsed.0).unwrap_or(i64::MAX);
                trace.rate_at(elapsed % trace.duration_ms().max(1))
            }
        }
    }
}

impl Wave {
    fn at(&self, seed: u64, elapsed: Span) -> f64 {
        let periods = elapsed.as_secs_f64() / self.period.as_secs_f64();
        let wave = 1.0 + self.swing * (TAU * (periods + scatter(seed, 0))).sin();
        let steps = periods * NOISE_STEPS;
        let [from, to] = [1, 2].map(|next| scatter(seed, steps as u64 + next));
        let noise = 2.0 * (from + (to - from) * steps.fract()) - 1.0;
        self.mean * wave * (1.0 + self.noise * noise)
    }
}

/// FNV-1a: unlike the standard hasher's, its output stays the same between Rust versions.
pub(super) fn seed(name: &str) -> u64 {
    name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// The `index`th number in [0, 1) of a SplitMix64 sequence, which needs no state to be skipped into.
fn scatter(seed: u64, index: u64) -> f64 {
    let mut bits = seed.wrapping_add(index.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::connect;

    #[test]
    fn a_trace_is_scaled_to_the_mean_and_loops() {
        let folder = tempfile::tempdir().unwrap();
        let read = |first, second| {
            let text =
                format!("time,requests\n2026-01-01 00:00,{first}\n2026-01-01 00:01,{second}\n");
            std::fs::write(folder.path().join("load.csv"), text).unwrap();
            let trace =
                TraceLoad { file: "load.csv".into(), mean: 8.0, options: Default::default() };
            Load::new(&LoadConfig::Trace(trace), Connect { folder: folder.path(), ..connect() })
        };
        let load = read(60, 180).unwrap();
        assert_eq!([0, 59, 60, 120].map(|at| load.at(0, Span::seconds(at))), [4.0, 4.0, 12.0, 4.0]);
        assert_eq!(read(0, 0).err().unwrap().path, "trace.file");
    }

    #[test]
    fn a_wave_keeps_its_mean_and_bounds_and_differs_by_name() {
        let hour = |name| -> Vec<f64> {
            (0..3600).map(|second| Wave::default().at(seed(name), Span::seconds(second))).collect()
        };
        let web = hour("web");
        assert!((web.iter().sum::<f64>() / 3600.0 - 12.0).abs() < 0.5);
        assert!(web.iter().all(|load| (3.0 * 0.9..=21.0 * 1.1).contains(load)));
        assert!(web.iter().any(|&load| load < 4.0) && web.iter().any(|&load| load > 19.0));
        assert_ne!(web, hour("api"));
    }

    #[test]
    fn a_load_that_makes_no_sense_is_refused() {
        let path = |config| Load::new(&config, connect()).err().unwrap().path;
        assert_eq!(path(LoadConfig::Constant(f64::NAN)), "constant");
        assert_eq!(path(LoadConfig::Wave(Wave { swing: 8.0, ..Wave::default() })), "wave.swing");
        let flat = Wave { period: Span::ZERO, ..Wave::default() };
        assert_eq!(path(LoadConfig::Wave(flat)), "wave.period");
    }
}
