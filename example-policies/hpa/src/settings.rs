//! An HPA's `metrics` and `behavior`, and the controller's flags.

use std::time::Duration;

use serde::Deserialize;
use trimtab_sdk::Target;

use crate::idle::Idling;
use crate::metric::Metric;
use crate::quantity::Quantity;

const LONGEST_WINDOW_S: u32 = 3600;
const LONGEST_PERIOD_S: u32 = 1800;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    pub metrics: Option<Vec<Metric>>,
    behavior: Option<Behavior>,
    tolerance: Option<Quantity>,
    downscale_stabilization_s: Option<Seconds>,
    cpu_initialization_s: Option<Seconds>,
    initial_readiness_delay_s: Option<Seconds>,
    idle_replicas: Option<u32>,
    idle_after_s: Option<Seconds>,
    min_active_replicas: Option<u32>,
    #[serde(default)]
    pub hold_at_zero: bool,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Seconds(#[serde(with = "trimtab_sdk::seconds")] Duration);

fn or_seconds(written: Option<Seconds>, default: u64) -> Duration {
    written.map_or(Duration::from_secs(default), |seconds| seconds.0)
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Behavior {
    scale_up: Option<Rules>,
    scale_down: Option<Rules>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Rules {
    stabilization_window_seconds: Option<u32>,
    select_policy: Option<Select>,
    policies: Option<Vec<Rate>>,
    tolerance: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Select {
    Max,
    Min,
    Disabled,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum Unit {
    Pods,
    Percent,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rate {
    pub r#type: Unit,
    pub value: u32,
    pub period_seconds: u32,
}

const ALL: Rate = Rate { r#type: Unit::Percent, value: 100, period_seconds: 15 };
const FOUR: Rate = Rate { r#type: Unit::Pods, value: 4, period_seconds: 15 };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Up,
    Down,
}

impl Direction {
    pub fn key(self) -> &'static str {
        match self {
            Self::Up => "scaleUp",
            Self::Down => "scaleDown",
        }
    }
}

impl Settings {
    /// Even an empty `behavior` changes the algorithm.
    pub fn has_behavior(&self) -> bool {
        self.behavior.is_some()
    }

    fn rules(&self, direction: Direction) -> Option<&Rules> {
        let behavior = self.behavior.as_ref()?;
        match direction {
            Direction::Up => behavior.scale_up.as_ref(),
            Direction::Down => behavior.scale_down.as_ref(),
        }
    }

    pub fn tolerates(&self, ratio: f64) -> bool {
        let tolerance = |direction| {
            let own = self.rules(direction).and_then(|rules| rules.tolerance);
            own.or(self.tolerance).map_or(0.1, |tolerance| tolerance.0)
        };
        (1.0 - tolerance(Direction::Down)..=1.0 + tolerance(Direction::Up)).contains(&ratio)
    }

    pub fn window(&self, direction: Direction) -> Duration {
        match self.rules(direction).and_then(|rules| rules.stabilization_window_seconds) {
            Some(seconds) => Duration::from_secs(seconds.into()),
            None if direction == Direction::Up => Duration::ZERO,
            None => or_seconds(self.downscale_stabilization_s, 300),
        }
    }

    pub fn rates(&self, direction: Direction) -> (Select, &[Rate]) {
        let rules = self.rules(direction);
        let default: &[Rate] = if direction == Direction::Up { &[FOUR, ALL] } else { &[ALL] };
        (
            rules.and_then(|rules| rules.select_policy).unwrap_or(Select::Max),
            rules.and_then(|rules| rules.policies.as_deref()).unwrap_or(default),
        )
    }

    pub fn cpu_initialization(&self) -> Duration {
        or_seconds(self.cpu_initialization_s, 300)
    }

    pub fn initial_readiness_delay(&self) -> Duration {
        or_seconds(self.initial_readiness_delay_s, 30)
    }

    fn idles(&self) -> bool {
        self.idle_replicas.or(self.min_active_replicas).is_some()
            || self.idle_after_s.is_some()
            || self.metrics.iter().flatten().any(|metric| metric.activation.is_some())
    }

    /// None unless a setting asks for it. The target's `min` outranks the idle count.
    pub fn idling(&self, target: &Target) -> Option<Idling> {
        let replicas = self.idle_replicas.unwrap_or(0).max(target.min);
        let above_idle = self.idle_replicas.map_or(1, |idle| idle.saturating_add(1));
        self.idles().then(|| Idling {
            replicas,
            after: or_seconds(self.idle_after_s, 300),
            min_active: self.min_active_replicas.unwrap_or(above_idle).max(target.min),
        })
    }

    fn validate_idling(&self, metrics: &[Metric]) -> Result<(), String> {
        if self.idles() && !metrics.iter().any(Metric::can_wake) {
            return Err(
                "metrics: to go idle, it needs an Object or External metric to wake on".into()
            );
        }
        match self.min_active_replicas {
            Some(least) if least <= self.idle_replicas.unwrap_or(0) => {
                Err("min_active_replicas: must be above `idle_replicas`".into())
            }
            _ => Ok(()),
        }
    }

    fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                metrics: None,
                behavior: None,
                tolerance: None,
                downscale_stabilization_s: None,
                cpu_initialization_s: None,
                initial_readiness_delay_s: None,
                ..
            }
        ) && !self.idles()
    }

    pub fn validate(&self) -> Result<(), String> {
        let metrics = self.metrics.as_deref().unwrap_or_default();
        if metrics.is_empty() && !self.is_empty() {
            return Err("metrics: name at least one; cpu at 80% is the default only when there \
                        are no settings at all"
                .into());
        }
        self.validate_idling(metrics)?;
        for (index, metric) in metrics.iter().enumerate() {
            if let Some(first) = metrics[..index].iter().position(|it| it.collides_with(metric)) {
                return Err(format!(
                    "metrics[{index}]: it differs from metrics[{first}], but both would read `{}`; \
                     name another of the target's metrics with `from`",
                    metric.reads
                ));
            }
        }
        [Direction::Up, Direction::Down].into_iter().try_for_each(|direction| {
            let checked = self.rules(direction).map_or(Ok(()), Rules::validate);
            checked.map_err(|why| format!("behavior.{}.{why}", direction.key()))
        })
    }
}

impl Rules {
    fn validate(&self) -> Result<(), String> {
        if self.stabilization_window_seconds > Some(LONGEST_WINDOW_S) {
            return Err(format!("stabilizationWindowSeconds: must be at most {LONGEST_WINDOW_S}"));
        }
        if self.policies.as_ref().is_some_and(Vec::is_empty) {
            return Err("policies: give at least one, or leave the key out for the defaults".into());
        }
        for (index, rate) in self.policies.iter().flatten().enumerate() {
            if rate.value == 0 {
                return Err(format!("policies[{index}].value: must be above 0"));
            }
            if !(1..=LONGEST_PERIOD_S).contains(&rate.period_seconds) {
                return Err(format!(
                    "policies[{index}].periodSeconds: must be from 1 to {LONGEST_PERIOD_S}"
                ));
            }
        }
        Ok(())
    }
}
