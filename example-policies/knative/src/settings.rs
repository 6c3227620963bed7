//! Knative's autoscaling settings, with its names and defaults.

use std::time::Duration;

use serde::Deserialize;
use trimtab_sdk::seconds;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub metric: String,
    target: Option<f64>,
    target_utilization_percentage: f64,
    #[serde(with = "seconds")]
    pub stable_window_s: Duration,
    panic_window_percentage: f64,
    pub panic_threshold_percentage: f64,
    pub max_scale_up_rate: f64,
    pub max_scale_down_rate: f64,
    pub activation_scale: u32,
    #[serde(with = "seconds")]
    pub scale_down_delay_s: Duration,
    #[serde(with = "seconds")]
    scale_to_zero_grace_period_s: Duration,
    #[serde(with = "seconds")]
    scale_to_zero_pod_retention_period_s: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            metric: "concurrency".into(),
            target: None,
            target_utilization_percentage: 70.0,
            stable_window_s: Duration::from_secs(60),
            panic_window_percentage: 10.0,
            panic_threshold_percentage: 200.0,
            max_scale_up_rate: 1000.0,
            max_scale_down_rate: 2.0,
            activation_scale: 1,
            scale_down_delay_s: Duration::ZERO,
            scale_to_zero_grace_period_s: Duration::from_secs(30),
            scale_to_zero_pod_retention_period_s: Duration::ZERO,
        }
    }
}

impl Settings {
    /// What one replica should carry.
    pub fn goal(&self) -> f64 {
        let is_rate = matches!(&*self.metric, "rps" | "requests_per_second");
        let target = self.target.unwrap_or(if is_rate { 200.0 } else { 100.0 });
        (target * self.target_utilization_percentage / 100.0).max(0.01)
    }

    pub fn panic_window(&self) -> Duration {
        self.stable_window_s.mul_f64(self.panic_window_percentage / 100.0)
    }

    /// How long the last replica stays once none is wanted.
    pub fn last_replica_stays(&self) -> Duration {
        self.scale_to_zero_grace_period_s.max(self.scale_to_zero_pod_retention_period_s)
    }

    pub fn validate(&self) -> Result<(), String> {
        let ranges = [
            ("target", self.target.unwrap_or(1.0), 0.01, 1e15),
            ("target_utilization_percentage", self.target_utilization_percentage, 1.0, 100.0),
            ("stable_window_s", self.stable_window_s.as_secs_f64(), 6.0, 3600.0),
            ("panic_window_percentage", self.panic_window_percentage, 1.0, 100.0),
            ("panic_threshold_percentage", self.panic_threshold_percentage, 110.0, 1000.0),
            ("activation_scale", self.activation_scale.into(), 1.0, i32::MAX.into()),
            ("scale_down_delay_s", self.scale_down_delay_s.as_secs_f64(), 0.0, 3600.0),
        ];
        for (name, value, least, most) in ranges {
            if !(least..=most).contains(&value) {
                return Err(format!("{name}: must be from {least} to {most}"));
            }
        }
        let rates = [("up", self.max_scale_up_rate), ("down", self.max_scale_down_rate)];
        match rates.iter().find(|(_, rate)| *rate <= 1.0) {
            Some((direction, _)) => Err(format!("max_scale_{direction}_rate: must be above 1")),
            None => Ok(()),
        }
    }
}
