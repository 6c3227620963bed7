//! Fits the simulator's profiles of LLM servers. The method is in docs/simulate-llm.md.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;

const FILE: &str = "host/harness/src/simulate/llm/profiles.yaml";
const HEAD: &str = "\
# Written by `cargo xtask profiles`. The speeds are fitted to data/perf_model.csv of
# Mutinifni/splitwise-sim (MIT licence, copyright 2024 Pratyush Patel): Patel et al., \"Splitwise\",
# ISCA 2024. The cache is 90% of the GPUs' memory less the weights, at 16 bits.
";
/// Each model's bytes of weights, and of KV cache for one token.
const MODELS: [(&str, f64, f64); 2] =
    [("llama2-70b", 138e9, 327_680.0), ("bloom-176b", 352e9, 4_014_080.0)];
const GPU_BYTES: f64 = 80.0 * (1_u64 << 30) as f64;

#[derive(clap::Args)]
pub struct Args {
    /// Splitwise's perf_model.csv.
    timings: PathBuf,
}

#[derive(Deserialize)]
struct Row {
    model: String,
    hardware: String,
    tensor_parallel: u32,
    prompt_size: u32,
    batch_size: u32,
    token_size: u32,
    prompt_time: f64,
    token_time: f64,
}

/// The inputs of a linear model, and the time that was measured.
type Example<const N: usize> = ([f64; N], f64);

impl Row {
    fn prefill(&self) -> Example<2> {
        ([1.0, f64::from(self.prompt_size * self.batch_size)], self.prompt_time)
    }

    fn step(&self) -> Example<3> {
        let cached = f64::from(self.batch_size * (self.prompt_size + self.token_size / 2));
        ([1.0, self.batch_size.into(), cached / 1000.0], self.token_time)
    }
}

fn relative_error<const N: usize>(weights: &[f64; N], (inputs, time): &Example<N>) -> f64 {
    inputs.iter().zip(weights).map(|(input, weight)| input * weight).sum::<f64>() / time - 1.0
}

/// Least squares on the relative error, with no weight below 0, by coordinate descent.
fn fit<const N: usize>(examples: &[Example<N>]) -> [f64; N] {
    let mut weights = [0.0; N];
    for index in (0..N).cycle().take(N * 2000) {
        let (mut slope, mut curvature) = (0.0, 0.0);
        for example in examples {
            let input = example.0[index] / example.1;
            slope += input * relative_error(&weights, example);
            curvature += input * input;
        }
        weights[index] = (weights[index] - slope / curvature).max(0.0);
    }
    weights
}

/// The weights from one part, and their median and largest error on the other.
fn fit_and_check<const N: usize>(
    parts: &[Vec<&Row>; 2],
    example: fn(&Row) -> Example<N>,
) -> ([f64; N], String) {
    let weights = fit(&Vec::from_iter(parts[0].iter().map(|row| example(row))));
    let errors = parts[1].iter().map(|row| 100.0 * relative_error(&weights, &example(row)).abs());
    let mut errors: Vec<_> = errors.collect();
    errors.sort_by(f64::total_cmp);
    (weights, format!("{:.0}% | {:.0}%", errors[errors.len() / 2], errors[errors.len() - 1]))
}

pub fn run(args: &Args) -> Result<()> {
    let rows: Vec<Row> =
        csv::Reader::from_path(&args.timings)?.deserialize().collect::<Result<_, _>>()?;
    let mut groups = BTreeMap::<_, BTreeMap<_, Vec<&Row>>>::new();
    // On two GPUs, the batch of 64 is faster than that of 32: it cannot have run whole.
    let is_sound = |row: &&Row| row.tensor_parallel > 2 || row.batch_size < 64;
    for row in rows.iter().filter(is_sound).filter(|row| !row.hardware.ends_with("pcap")) {
        let gpu = row.hardware.split('-').next().unwrap_or_default();
        let group = groups.entry((&row.model, gpu, row.tensor_parallel)).or_default();
        group.entry((row.batch_size, row.prompt_size, row.token_size)).or_default().push(row);
    }
    let mut yaml = HEAD.to_owned();
    println!("| Profile | Prefill, median | Worst | Step, median | Worst |\n|---|--:|--:|--:|--:|");
    for ((model, gpu, gpus), settings) in groups {
        let Some((_, weights, token)) = MODELS.iter().find(|(name, ..)| name == model) else {
            continue;
        };
        let parts = [0, 1]
            .map(|first| settings.values().skip(first).step_by(2).flatten().copied().collect());
        let ([overhead, per_token], prefill_errors) = fit_and_check(&parts, Row::prefill);
        let ([step, per_request, per_cached], step_errors) = fit_and_check(&parts, Row::step);
        let (name, speed) = (format!("{model}-{gpu}x{gpus}"), 1000.0 / per_token);
        let cache =
            ((0.9 * GPU_BYTES * f64::from(gpus) - weights) / token / 1000.0).floor() * 1000.0;
        writeln!(
            yaml,
            "{name}:\n  prefill_tokens_per_second: {speed:.0}\n  prefill_overhead_ms: {overhead:.1}\n  \
             step_ms: {step:.1}\n  step_ms_per_request: {per_request:.3}\n  \
             step_ms_per_1000_cached: {per_cached:.3}\n  kv_cache_tokens: {cache}\n  max_batch: 64"
        )?;
        println!("| `{name}` | {prefill_errors} | {step_errors} |");
    }
    Ok(std::fs::write(crate::root().join(FILE), yaml)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_found_and_no_weight_is_negative() {
        let points = |time: fn(f64) -> f64| [1.0, 2.0, 5.0].map(|x| ([1.0, x], time(x)));
        let [base, slope] = fit(&points(|x| 3.0 + 2.0 * x));
        assert!((base - 3.0).abs() + (slope - 2.0).abs() < 1e-6);
        assert_eq!(fit(&points(|x| 10.0 - x))[1], 0.0);
    }
}
