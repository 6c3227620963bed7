use std::time::Duration;

use forecasting::{Terms, within};
use serde::Deserialize;
use trimtab_sdk::seconds;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub ttft_s: f64,
    pub tbt_s: f64,
    pub objective: f64,
    pub prefill_target: String,
    pub decode_target: String,
    pub start_up_s: Option<f64>,
    #[serde(with = "seconds")]
    pub scale_down_delay_s: Duration,
    #[serde(with = "seconds")]
    pub idle_s: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            ttft_s: 5.0,
            tbt_s: 0.2,
            objective: 0.01,
            prefill_target: "prefill".into(),
            decode_target: "decode".into(),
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
        let in_seconds = |error| format!("{error}; it is in seconds, so 200 ms is 0.2");
        within("ttft_s", self.ttft_s, 0.01, 600.0).map_err(in_seconds)?;
        within("tbt_s", self.tbt_s, 0.001, 5.0).map_err(in_seconds)?;
        if self.prefill_target == self.decode_target {
            return Err("decode_target: must differ from prefill_target".into());
        }
        self.terms().validate()
    }
}
