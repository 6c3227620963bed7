//! The settings, with their defaults and ranges.

use std::time::Duration;

use serde::Deserialize;
use trimtab_sdk::seconds;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub observed_use: bool,
    #[serde(with = "seconds")]
    pub idle_timeout_s: Duration,
    pressure_percentage: f64,
    #[serde(with = "seconds")]
    pub pressure_delay_s: Duration,
    pub relief_pools: Option<Vec<String>>,
    #[serde(with = "seconds")]
    pub retry_refused_s: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            observed_use: true,
            idle_timeout_s: Duration::from_secs(300),
            pressure_percentage: 90.0,
            pressure_delay_s: Duration::from_secs(120),
            relief_pools: None,
            retry_refused_s: Duration::from_secs(300),
        }
    }
}

impl Settings {
    /// The share of a resource in use at which a node is under pressure.
    pub fn pressure(&self) -> f64 {
        self.pressure_percentage / 100.0
    }

    pub fn validate(&self) -> Result<(), String> {
        let ranges = [
            ("idle_timeout_s", self.idle_timeout_s.as_secs_f64(), 0.0, 604_800.0),
            ("pressure_percentage", self.pressure_percentage, 50.0, 100.0),
            ("pressure_delay_s", self.pressure_delay_s.as_secs_f64(), 0.0, 86_400.0),
            ("retry_refused_s", self.retry_refused_s.as_secs_f64(), 0.0, 86_400.0),
        ];
        match ranges.iter().find(|(_, value, least, most)| !(least..=most).contains(&value)) {
            Some((name, _, least, most)) => Err(format!("{name}: must be from {least} to {most}")),
            None => Ok(()),
        }
    }
}
