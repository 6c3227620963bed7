//! A metric's means over the stable and the panic window.

use std::time::Duration;

use trimtab_sdk::{Context, Sample, Stat, Target};

use crate::settings::Settings;

const STEP: Duration = Duration::from_secs(1);

pub struct Load {
    pub stable: f64,
    pub panic: f64,
    /// Whether the series reaches back over the whole stable window.
    pub complete: bool,
}

impl Load {
    /// The error says what is wrong with the metric.
    pub fn of(
        context: &Context,
        target: &Target,
        settings: &Settings,
    ) -> Result<Self, &'static str> {
        let (metric, window) = (&settings.metric, settings.stable_window_s);
        let latest = target.sample(metric).ok_or_else(|| match target.has_metric(metric) {
            true => "is missing",
            false => "is not among the target's metrics",
        })?;
        // One step beyond now, since the newest sample's bucket has not closed.
        let range = latest.at - window - context.tick()..context.now() + STEP;
        let mut samples = target.series_between(metric, range, STEP, Stat::Mean);
        if samples.is_empty() {
            samples.push(latest);
        }
        if samples.iter().any(|sample| sample.value < 0.0) {
            return Err("has been negative");
        }
        let reach = samples[samples.len() - 1].at.duration_since(samples[0].at) + context.tick();
        Ok(Self {
            stable: mean(&samples, window, context.tick()),
            panic: mean(&samples, settings.panic_window(), context.tick()),
            complete: reach >= window,
        })
    }
}

/// Over the `window` that ends at the newest sample. Each sample stands for the time since the one
/// before it, so a window shorter than the tick is the newest sample, and never empty.
fn mean(samples: &[Sample], window: Duration, tick: Duration) -> f64 {
    let (mut left, mut sum) = (window, 0.0);
    for (index, sample) in samples.iter().enumerate().rev() {
        let earlier = index.checked_sub(1).map(|earlier| samples[earlier].at);
        let lasted = earlier.map_or(tick, |at| sample.at.duration_since(at)).min(left);
        sum += sample.value * lasted.as_secs_f64();
        left -= lasted;
        if left.is_zero() {
            break;
        }
    }
    // To millionths, so that an error in the last digit does not add a replica.
    (sum / (window - left).as_secs_f64() * 1e6).round() / 1e6
}
