use std::time::Duration;

use forecasting::{Terms, within};
use serde::Deserialize;
use trimtab_sdk::seconds;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub objective: f64,
    pub metric: String,
    pub per_replica: f64,
    pub late_metric: Option<String>,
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
            late_metric: None,
            start_up_s: None,
            scale_down_delay_s: Duration::from_secs(60),
            idle_s: Duration::from_secs(900),
        }
    }
}

impl Settings {
    pub fn terms(&self) -> Terms {
        Terms {
            objective: self.objective,
            start_up_s: self.start_up_s,
            scale_down_delay: self.scale_down_delay_s,
            idle: Some(self.idle_s),
        }
    }

    pub fn validate(&self) -> Result<(), String> {
        for (setting, name) in
            [("metric", Some(&self.metric)), ("late_metric", self.late_metric.as_ref())]
        {
            if name.is_some_and(String::is_empty) {
                return Err(format!("{setting}: must name one of the target's metrics"));
            }
        }
        within("per_replica", self.per_replica, 1e-6, 1e15)?;
        self.terms().validate()
    }

    /// Differs when the load is measured differently, so that what was learned no longer holds.
    pub fn measure(&self) -> f64 {
        let bytes = self.metric.bytes().chain(self.per_replica.to_le_bytes());
        // FNV-1a.
        let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        bytes.fold(0x811c_9dc5, mix).into()
    }
}
