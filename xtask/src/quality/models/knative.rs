//! Knative's autoscaler on concurrency.

use std::collections::VecDeque;

use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_harness::tune::Score;

use super::Baseline;
use crate::quality::tape::{CONCURRENCY, Moment, TICK, TICK_S, Tape, rounded_up};

/// The policy keeps one count for each of this many parts of the scale-down delay.
const SLOTS: i64 = 60;
const MAX_SCALE_UP_RATE: u32 = 1000;

#[derive(Deserialize)]
pub struct Knative {
    goal: f64,
    stable_window_s: u32,
    scale_down_delay_s: u32,
    panic_window_percentage: f64,
    panic_threshold_percentage: f64,
    /// `max_scale_down_rate`, less 1.
    down_rate: f64,
}

impl Knative {
    fn target(&self) -> f64 {
        (self.goal * CONCURRENCY * 1e6).round() / 1e6
    }

    fn max_scale_down_rate(&self) -> f64 {
        ((1.0 + self.down_rate) * 1e6).round() / 1e6
    }
}

/// The count that the mean over a window calls for. The oldest sample may count in part.
fn counter(tape: &Tape, ticks: f64, goal: f64) -> impl Fn(usize) -> u32 {
    let ticks = ticks.max(1.0);
    let (whole, part) = (ticks as usize, ticks.fract());
    // The policy rounds the mean to millionths.
    let (per_sum, rounding) = (1.0 / (ticks * goal), 5e-7 / goal);
    move |tick| {
        let count = match tick.checked_sub(whole) {
            Some(oldest) => (tape.sum(tick, whole) + tape.samples[oldest] * part) * per_sum,
            None => tape.sum(tick, tick + 1) / (tick + 1) as f64 / goal,
        };
        rounded_up(count - rounding)
    }
}

impl Baseline for Knative {
    const NAME: &str = "knative";
    const SPACE: &[&str] = &[
        "stable_window_s=15..3600:15",
        "scale_down_delay_s=0..3600:15",
        "panic_window_percentage=1..100",
        "panic_threshold_percentage=110..1000",
        "down_rate=0.001..100",
    ];
    const WINDOWS: &[&str] = &["stable_window_s", "scale_down_delay_s", "panic_window_percentage"];

    fn starts() -> [Value; 3] {
        let start = |window, threshold, rate| {
            json!({
                "stable_window_s": window, "scale_down_delay_s": 0, "down_rate": rate,
                "panic_window_percentage": 10, "panic_threshold_percentage": threshold,
            })
        };
        [start(60, 200, 1), start(15, 1000, 100), start(1800, 200, 1)]
    }

    fn settings(&self) -> Value {
        json!({
            "target": self.target(),
            "target_utilization_percentage": 100,
            "stable_window_s": self.stable_window_s,
            "scale_down_delay_s": self.scale_down_delay_s,
            "panic_window_percentage": self.panic_window_percentage,
            "panic_threshold_percentage": self.panic_threshold_percentage,
            "max_scale_down_rate": self.max_scale_down_rate(),
        })
    }

    fn replay(&self, tape: &Tape) -> Score {
        let (goal, down_rate) = (self.target(), self.max_scale_down_rate());
        let window = f64::from(self.stable_window_s) / TICK_S;
        let stable = counter(tape, window, goal);
        let recent = counter(tape, window * self.panic_window_percentage / 100.0, goal);
        let threshold = self.panic_threshold_percentage / 100.0;
        let delay_ms = i64::from(self.scale_down_delay_s) * 1000;
        // Slots shorter than a tick never hold two counts, just like those of one tick.
        let slot_ms = (delay_ms / SLOTS).max(TICK.0 as i64);
        let mut panic: Option<(usize, u32)> = None;
        let mut peaks = VecDeque::<(i64, u32)>::new();
        let (mut seen, mut least, mut slot_from) =
            (0, 0, tape.time_ms(0) - tape.time_ms(0).rem_euclid(slot_ms));
        tape.replay(|Moment { tick, ready, .. }| {
            if tick == 0 && window > 1.0 && ready > 1 {
                panic = Some((tick, ready));
            }
            if ready != seen {
                (seen, least) = (ready, (f64::from(ready) / down_rate) as u32);
            }
            let most = ready.saturating_mul(MAX_SCALE_UP_RATE);
            let bounded = |count: u32| count.max(least).min(most);
            let (mut replicas, lately) = (bounded(stable(tick)), recent(tick));

            let surging = lately > ready && f64::from(lately) / f64::from(ready) >= threshold;
            let renewed = if surging { Some(tick) } else { panic.map(|(at, _)| at) };
            let highest = replicas.max(bounded(lately)).max(panic.map_or(0, |(_, count)| count));
            panic = renewed.filter(|at| tick - at <= window as usize).map(|at| (at, highest));
            if panic.is_some() {
                replicas = highest;
            }

            let now = tape.time_ms(tick);
            if slot_from + slot_ms <= now {
                slot_from += slot_ms;
            }
            while peaks.back().is_some_and(|(_, count)| *count <= replicas) {
                peaks.pop_back();
            }
            while peaks.front().is_some_and(|(at, _)| *at <= now - delay_ms) {
                peaks.pop_front();
            }
            match peaks.back_mut() {
                Some((at, _)) if *at >= slot_from => *at = now,
                _ => peaks.push_back((now, replicas)),
            }
            peaks[0].1
        })
    }
}
