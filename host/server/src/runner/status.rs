//! What a runner says of itself when asked.

use std::sync::Arc;

use trimtab_core::metric::{MetricState, Missing};
use trimtab_core::target::TargetState;
use trimtab_core::{Tick, Timestamp};

use super::{Link, Runner};
use crate::api::types::{Counts, FaultStreak, Health, MetricStatus, TargetStatus};

pub struct Live {
    pub health: Health,
    pub trouble: Option<String>,
    /// Without their pins.
    pub targets: Vec<TargetStatus>,
    pub last_tick: Option<Arc<Tick>>,
    pub fault_streak: Option<FaultStreak>,
}

impl Runner {
    pub fn live(&self) -> Live {
        let now = self.now();
        let mut trouble = None;
        let health = self.diagnose(|why| trouble = Some(why.to_string()));
        let seat = &self.scaler.live;
        Live {
            health,
            trouble,
            targets: self.targets().map(|(state, link)| target_status(state, link, now)).collect(),
            last_tick: self.last_tick.clone(),
            fault_streak: seat.streak.as_ref().map(|streak| FaultStreak {
                count: streak.count,
                last: streak.last.clone(),
                retry_at: seat.backed_off(now).map(|streak| streak.retry_at),
            }),
        }
    }

    pub fn last_tick(&self) -> Option<Arc<Tick>> {
        self.last_tick.clone()
    }

    pub fn target(&self, index: usize) -> Option<TargetState> {
        self.scaler.world().targets.get(index).cloned()
    }

    pub(super) fn health(&self) -> Health {
        self.diagnose(|_| {})
    }

    pub(super) fn pending_since(&self) -> Option<Timestamp> {
        self.links.iter().filter_map(|link| Some(link.work.pending()?.created)).min()
    }

    fn targets(&self) -> impl Iterator<Item = (&TargetState, &Link)> {
        self.scaler.world().targets.iter().zip(&self.links)
    }

    /// The worst that is so. Its cause goes to `tell` unformatted, since this runs at every tick.
    fn diagnose(&self, tell: impl FnOnce(std::fmt::Arguments<'_>)) -> Health {
        macro_rules! found {
            ($health:ident, $($why:tt)+) => {{
                tell(format_args!($($why)+));
                return Health::$health;
            }};
        }
        for (state, link) in self.targets() {
            match (state.seen(), link.seen_at) {
                (Ok(_), _) => {}
                (Err(_), None) => found!(Starting, "`{}` has not been read yet", state.spec.name),
                (Err(why), Some(_)) => {
                    found!(Unreadable, "`{}` cannot be read: {why}", state.spec.name)
                }
            }
        }
        if self.scaler.paused {
            found!(Paused, "it is paused");
        }
        if let Some(streak) = &self.scaler.live.streak {
            let first_line = streak.last.message.lines().next().unwrap_or_default();
            found!(Faulting, "the policy faulted ({}): {first_line}", streak.last.kind);
        }
        if self.scaler.journal_down {
            found!(Degraded, "the journal cannot be written, so every count holds");
        }
        let now = self.now();
        for (state, link) in self.targets() {
            let name = &state.spec.name;
            if let Some(why) = state.seen().ok().and_then(|seen| seen.blocked.as_ref()) {
                found!(Degraded, "the count of `{name}` cannot be changed: {why}");
            }
            if let Some(failed) = link.work.recent_failure(now) {
                let why = failed.last_error.as_deref().unwrap_or("it was cut short");
                if failed.target == *link.binding.identity {
                    found!(Degraded, "scaling `{name}` to {} failed: {why}", failed.to);
                } else {
                    found!(Degraded, "an operation on `{}` failed: {why}", failed.target);
                }
            }
            for metric in state.metrics.iter().filter(|metric| !metric.spec().optional) {
                match metric.last_read() {
                    Ok(()) => {}
                    Err(Missing::NotYetRead) => {
                        found!(Starting, "`{}` has not been read yet", metric.spec().name)
                    }
                    Err(why) => found!(
                        Degraded,
                        "the metric `{}` of `{name}` is missing: {why}",
                        metric.spec().name
                    ),
                }
            }
        }
        Health::Ok
    }
}

fn target_status(state: &TargetState, link: &Link, now: Timestamp) -> TargetStatus {
    let metric = |metric: &MetricState| {
        let latest = metric.latest(now);
        MetricStatus {
            name: metric.spec().name.clone(),
            missing: latest.as_ref().err().map(Missing::to_string),
            latest: latest.ok(),
            optional: metric.spec().optional,
        }
    };
    let seen = state.seen();
    TargetStatus {
        name: state.spec.name.clone(),
        identity: Some(link.binding.identity.to_string()),
        min: state.spec.min,
        max: state.spec.max,
        counts: seen.ok().map(|seen| Counts {
            desired: seen.desired,
            current: seen.current,
            ready: seen.ready,
        }),
        unreadable: seen.err().map(str::to_owned),
        blocked: seen.ok().and_then(|seen| seen.blocked.clone()),
        pin: None,
        metrics: state.metrics.iter().map(metric).collect(),
        last_event: state.history.last().cloned(),
        operation: link.work.pending().or(link.work.recent_failure(now)).cloned(),
    }
}
