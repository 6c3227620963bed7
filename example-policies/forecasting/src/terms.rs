//! What a policy tells the library: its settings, and what it has measured.

use std::time::Duration;

use trimtab_sdk::{Sample, Target, Timestamp};

/// Of the series behind the load. With the usual hour, no daily or weekly cycle would be found.
pub const DEPTH: Duration = Duration::from_secs(35 * 24 * 3600);
pub(crate) const LONGEST_START_UP: f64 = 7200.0;

#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// The share of requests that may be late.
    pub objective: f64,
    pub start_up_s: Option<f64>,
    pub scale_down_delay: Duration,
    /// How long there must be no load before the last replica goes. None if it never should.
    pub idle: Option<Duration>,
}

impl Terms {
    /// The error names the setting, as both policies call it.
    pub fn validate(&self) -> Result<(), String> {
        if !(0.0001..=0.25).contains(&self.objective) {
            let meaning = "it is the share of requests that may be late, so 1% is 0.01";
            return Err(format!("objective: must be from 0.0001 to 0.25; {meaning}"));
        }
        within("start_up_s", self.start_up_s.unwrap_or(0.0), 0.0, LONGEST_START_UP)?;
        within("scale_down_delay_s", self.scale_down_delay.as_secs_f64(), 0.0, 86_400.0)?;
        within("idle_s", self.idle.unwrap_or_default().as_secs_f64(), 0.0, 86_400.0)
    }
}

pub fn within(setting: &str, value: f64, least: f64, most: f64) -> Result<(), String> {
    match (least..=most).contains(&value) {
        true => Ok(()),
        false => Err(format!("{setting}: must be from {least} to {most}")),
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Demand<'a> {
    /// When the load was read.
    pub at: Timestamp,
    /// All that is offered, served or not.
    pub load: f64,
    /// The metrics whose sum, with these weights, gives the load of the past.
    pub series: &'a [(&'a str, f64)],
    /// Changes when the load comes to be measured differently, so that all is learned anew.
    pub measure: f64,
    /// The replicas to keep idle, since requests arrive unevenly.
    pub spare: f64,
    /// Replica-seconds of work that has waited too long. Without it, that is estimated.
    pub backlog: Option<f64>,
    /// The measured share of requests that are late.
    pub late: Option<f64>,
}

impl Demand<'_> {
    /// A metric that the load cannot be known without. The error says what is wrong with it.
    pub fn sample(target: &Target, metric: &str) -> Result<Sample, String> {
        match target.sample(metric) {
            Some(sample) if sample.value >= 0.0 => Ok(sample),
            Some(_) => Err(format!("{metric} is negative")),
            None if target.has_metric(metric) => Err(format!("{metric} is missing")),
            None => Err(format!("{metric} is not among the target's metrics")),
        }
    }

    /// The value of the target's metric of late requests, if it has one. One that is no share is
    /// left out, and has the scaler show as degraded.
    pub fn late(target: &Target, metric: &str) -> Option<f64> {
        let share = target.has_metric(metric).then(|| target.metric(metric))??;
        // A ratio of two rates can stray a little beyond its bounds.
        if !(-0.1..=1.1).contains(&share) {
            let share = crate::short(share);
            _ = target.unable(format!("{metric} is {share}, but must be a share from 0 to 1"));
            return None;
        }
        Some(share.clamp(0.0, 1.0))
    }
}
