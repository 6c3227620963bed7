use std::time::Duration;

use serde::Deserialize;
use trimtab_sdk::seconds;

/// The longest start-up that it plans for, in seconds.
pub const LONGEST_START_UP: f64 = 7200.0;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub objective: f64,
    pub metric: String,
    pub per_replica: f64,
    pub start_up_s: Option<f64>,
    #[serde(with = "seconds")]
    pub scale_down_delay_s: Duration,
    #[serde(with = "seconds")]
    pub idle_s: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            objective: 0.01,
            metric: "load".into(),
            per_replica: 1.0,
            start_up_s: None,
            scale_down_delay_s: Duration::from_secs(60),
            idle_s: Duration::from_secs(900),
        }
    }
}

impl Settings {
    pub fn validate(&self) -> Result<(), String> {
        if !(0.0001..=0.25).contains(&self.objective) {
            let meaning = "it is the share of load that may be missed, so 1% is 0.01";
            return Err(format!("objective: must be from 0.0001 to 0.25; {meaning}"));
        }
        if self.metric.is_empty() {
            return Err("metric: must name one of the target's metrics".into());
        }
        let ranges = [
            ("per_replica", self.per_replica, 1e-6, 1e15),
            ("start_up_s", self.start_up_s.unwrap_or(0.0), 0.0, LONGEST_START_UP),
            ("scale_down_delay_s", self.scale_down_delay_s.as_secs_f64(), 0.0, 86_400.0),
            ("idle_s", self.idle_s.as_secs_f64(), 0.0, 86_400.0),
        ];
        match ranges.iter().find(|(_, value, least, most)| !(least..=most).contains(&value)) {
            Some((name, _, least, most)) => Err(format!("{name}: must be from {least} to {most}")),
            None => Ok(()),
        }
    }

    /// Differs when the load is measured differently, so that what was learned no longer holds.
    pub fn measure(&self) -> f64 {
        let bytes = self.metric.bytes().chain(self.per_replica.to_le_bytes());
        // FNV-1a.
        let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        bytes.fold(0x811c_9dc5, mix).into()
    }
}
