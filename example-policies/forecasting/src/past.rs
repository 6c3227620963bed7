//! What the host remembers of a target, in the model's units: replicas' worth, and seconds.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use trimtab_sdk::{Stat, Target, Timestamp};

use crate::model::MINUTE;
use crate::model::season::{self, SLOT};
use crate::terms::Terms;

/// Start-ups are measured on the rises in this long before the latest.
const RISES: Duration = Duration::from_secs(30 * MINUTE as u64);

pub fn seconds(time: Timestamp) -> f64 {
    time.as_millis() as f64 / 1000.0
}

fn timestamp(seconds: f64) -> Timestamp {
    Timestamp::from_millis((seconds * 1000.0) as i64)
}

#[derive(Clone, Copy)]
pub struct Past<'a> {
    pub target: &'a Target,
    pub terms: Terms,
    pub series: &'a [(&'a str, f64)],
}

impl Past<'_> {
    /// Load far beyond `max` calls for nothing more, and a wild reading would take long to fade.
    pub fn bounded(&self, load: f64) -> f64 {
        load.min(4.0 * f64::from(self.target.max.max(1)))
    }

    /// The mean load of each whole `step` that every series has, by the time of its middle.
    pub fn loads(&self, times: Range<f64>, step: f64) -> Vec<(f64, f64)> {
        let part = |(metric, weight): &(&str, f64)| {
            let samples = self.target.series_between(
                metric,
                timestamp(times.start.min(times.end))..timestamp(times.end),
                Duration::from_secs(step as u64),
                Stat::Mean,
            );
            let sound = samples.into_iter().filter(|sample| sample.value >= 0.0);
            Vec::from_iter(sound.map(|it| (seconds(it.at) + step / 2.0, weight * it.value)))
        };
        let add = |mut sum: Vec<(f64, f64)>, part: Vec<(f64, f64)>| {
            sum.retain_mut(|(at, load)| {
                let found = part.binary_search_by(|(other, _)| other.total_cmp(at));
                found.map(|index| *load += part[index].1).is_ok()
            });
            sum
        };
        let mut loads = self.series.iter().map(part).reduce(add).unwrap_or_default();
        loads.iter_mut().for_each(|(_, load)| *load = self.bounded(*load));
        loads
    }

    pub fn slots(&self, slots: RangeInclusive<i64>) -> Vec<(i64, f64)> {
        let times = *slots.start() as f64 * SLOT..(*slots.end() + 1) as f64 * SLOT;
        self.loads(times, SLOT).into_iter().map(|(at, load)| (season::slot(at), load)).collect()
    }

    /// The median time that recent rises took, of those that ended after `since`, and the last end.
    pub fn start_up(&self, since: f64) -> Option<(f64, f64)> {
        let events = self.target.history_since(self.target.last_scale_up? - RISES);
        let mut rises: Vec<(f64, f64)> = events
            .iter()
            .filter(|event| event.is_up())
            .filter_map(|event| Some((seconds(event.at), seconds(event.settled?))))
            .filter(|(_, settled)| *settled > since)
            .map(|(at, settled)| ((settled - at).max(0.0), settled))
            .collect();
        let last = rises.iter().map(|(_, settled)| *settled).reduce(f64::max)?;
        rises.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        Some((rises[rises.len() / 2].0, last))
    }
}
