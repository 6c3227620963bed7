//! The HPA on total cpu, with a goal for each pod. Unlike a goal of `Utilization`, that is not
//! limited to whole percents, and loses no samples of new pods.

use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_harness::tune::Score;

use super::Baseline;
use crate::quality::tape::{CONCURRENCY, Extreme, Moment, Tape, rounded_up, ticks_within};

#[derive(Deserialize)]
pub struct Hpa {
    goal: f64,
    up_window_s: u32,
    down_window_s: u32,
    up_tolerance: f64,
    down_tolerance: f64,
    /// In one tick.
    up_percent: u32,
    down_percent: u32,
    down_period_s: u32,
}

impl Hpa {
    fn goal_milli(&self) -> f64 {
        (self.goal * 1000.0).round()
    }
}

impl Baseline for Hpa {
    const NAME: &str = "hpa";
    const SPACE: &[&str] = &[
        "up_window_s=0..3600:15",
        "down_window_s=0..3600:15",
        "up_tolerance=0..0.5:0.005",
        "down_tolerance=0..0.8:0.005",
        "up_percent=1..10000",
        "down_percent=1..100",
        "down_period_s=15..1800:15",
    ];
    const WINDOWS: &[&str] = &["up_window_s", "down_window_s"];

    fn starts() -> [Value; 3] {
        let start = |window, tolerance, up, down, period| {
            json!({
                "up_window_s": 0, "down_window_s": window,
                "up_tolerance": tolerance, "down_tolerance": tolerance,
                "up_percent": up, "down_percent": down, "down_period_s": period,
            })
        };
        [start(300, 0.1, 100, 100, 15), start(0, 0.0, 10000, 100, 15), start(0, 0.0, 10, 2, 300)]
    }

    fn settings(&self) -> Value {
        let goal =
            json!({ "type": "AverageValue", "averageValue": format!("{}m", self.goal_milli()) });
        let rules = |window: u32, tolerance: f64, percent: u32, period: u32| {
            let policies =
                json!([{ "type": "Percent", "value": percent, "periodSeconds": period }]);
            json!({ "stabilizationWindowSeconds": window, "tolerance": tolerance, "policies": policies })
        };
        json!({
            "metrics": [{ "type": "External", "external": { "metric": { "name": "cpu" }, "target": goal } }],
            "behavior": {
                "scaleUp": rules(self.up_window_s, self.up_tolerance, self.up_percent, 15),
                "scaleDown": rules(self.down_window_s, self.down_tolerance, self.down_percent, self.down_period_s),
            },
        })
    }

    fn replay(&self, tape: &Tape) -> Score {
        let (goal, period) = (self.goal_milli(), ticks_within(self.down_period_s));
        let tolerated = 1.0 - self.down_tolerance..=1.0 + self.up_tolerance;
        let growth = 1.0 + f64::from(self.up_percent) / 100.0;
        let decay = 1.0 - f64::from(self.down_percent) / 100.0;
        let mut lows = Extreme::new(ticks_within(self.up_window_s), |old: u32, new| old < new);
        let mut highs = Extreme::new(ticks_within(self.down_window_s), |old: u32, new| old > new);
        // The counts that the last ticks began with: more than the longest period has.
        let mut counts = [0; 128];
        let (mut seen, mut wanted) = ((f64::NAN, 0), 0);
        tape.replay(|Moment { tick, desired, .. }| {
            if tick == 0 && self.up_window_s > 0 {
                lows.add(tick, desired);
            }
            if tick == 0 && self.down_window_s > 0 {
                highs.add(tick, desired);
            }
            counts[tick % 128] = desired;
            if seen != (tape.samples[tick], desired) {
                seen = (tape.samples[tick], desired);
                let total = (seen.0 / CONCURRENCY * 1000.0 - 5e-7).ceil();
                let holds = tolerated.contains(&(total / (goal * f64::from(desired))));
                wanted = if holds { desired } else { rounded_up(total / goal) };
            }
            let stable = desired.max(lows.add(tick, wanted)).min(highs.add(tick, wanted));
            if stable > desired {
                return stable.min(rounded_up(f64::from(desired) * growth));
            }
            let at_period_start = f64::from(counts[(tick + 1).saturating_sub(period) % 128]);
            stable.max(desired.min((at_period_start * decay) as u32))
        })
    }
}
