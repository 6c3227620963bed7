//! Ray Serve's autoscaler on ongoing requests.

use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_core::Span;
use trimtab_core::spec::OverWindow;
use trimtab_harness::simulate::WorkloadMetric;
use trimtab_harness::tune::Score;

use super::Baseline;
use crate::quality::tape::{CONCURRENCY, Extreme, Moment, TICK_S, Tape, rounded_up, ticks_within};

#[derive(Deserialize)]
pub struct RayServe {
    goal: f64,
    upscale_delay_s: f64,
    downscale_delay_s: f64,
    upscaling_factor: f64,
    downscaling_factor: f64,
    look_back_period_s: u32,
    aggregation_function: OverWindow,
}

impl RayServe {
    fn target(&self) -> f64 {
        (self.goal * CONCURRENCY * 1e6).round() / 1e6
    }

    fn wanted(&self, ready: u32, requests: f64, target: f64) -> u32 {
        let count = f64::from(ready);
        let raw = count * (requests / (target * count));
        let factor = if raw > count { self.upscaling_factor } else { self.downscaling_factor };
        let scaled = rounded_up(count + factor * (raw - count));
        if scaled == ready && rounded_up(raw) < ready { ready - 1 } else { scaled }
    }
}

impl Baseline for RayServe {
    const NAME: &str = "ray-serve";
    const SPACE: &[&str] = &[
        "upscale_delay_s=0..3600:15",
        "downscale_delay_s=0..21600:15",
        "upscaling_factor=0.02..3.0",
        "downscaling_factor=0.02..3.0",
        "look_back_period_s=15..21600:15",
        "aggregation_function=mean,max",
    ];
    const WINDOWS: &[&str] = &["upscale_delay_s", "downscale_delay_s", "look_back_period_s"];

    fn starts() -> [Value; 3] {
        let start = |up, down, look_back, aggregation| {
            json!({
                "upscale_delay_s": up, "downscale_delay_s": down,
                "upscaling_factor": 1, "downscaling_factor": 1,
                "look_back_period_s": look_back, "aggregation_function": aggregation,
            })
        };
        [start(30, 600, 30, "mean"), start(0, 0, 15, "max"), start(0, 0, 3600, "mean")]
    }

    fn settings(&self) -> Value {
        json!({
            "target_ongoing_requests": self.target(),
            "upscale_delay_s": self.upscale_delay_s,
            "downscale_delay_s": self.downscale_delay_s,
            "upscaling_factor": self.upscaling_factor,
            "downscaling_factor": self.downscaling_factor,
        })
    }

    fn metrics(&self) -> Vec<WorkloadMetric> {
        vec![WorkloadMetric {
            name: "ongoing_requests".into(),
            window: Some(Span::seconds(self.look_back_period_s.into())),
            over_window: Some(self.aggregation_function),
            ..WorkloadMetric::default()
        }]
    }

    fn replay(&self, tape: &Tape) -> Score {
        let (target, look_back) = (self.target(), ticks_within(self.look_back_period_s));
        let mut highest = Extreme::new(look_back, |old: f64, new| old > new);
        // Which way it has wanted to move, and since which tick.
        let mut timer: Option<(bool, usize)> = None;
        let (mut seen, mut wanted) = ((f64::NAN, 0), 0);
        tape.replay(|Moment { tick, desired, ready }| {
            let count = look_back.min(tick + 1);
            let requests = match self.aggregation_function {
                OverWindow::Max => highest.add(tick, tape.samples[tick]),
                _ => tape.sum(tick, count) / count as f64,
            };
            if seen != (requests, ready) {
                (seen, wanted) = ((requests, ready), self.wanted(ready, requests, target));
            }
            let up = wanted > desired;
            let since = timer.take().filter(|timer| timer.0 == up).map_or(tick, |timer| timer.1);
            let delay_s = if up { self.upscale_delay_s } else { self.downscale_delay_s };
            if wanted == desired || (tick - since) as f64 * TICK_S >= delay_s {
                return wanted;
            }
            timer = Some((up, since));
            desired
        })
    }
}
