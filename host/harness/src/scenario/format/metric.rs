//! A metric as a scenario gives it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_core::Span;
use trimtab_core::spec::{Across, OverWindow};

use super::{Form, Level, Moment, Named};

pub type Metric = Form<Level, MetricSetup>;

keys! {
    /// What the source reports on every tick, the metric's past, and how it is configured.
    MetricSetup {
        /// The whole target's value, already aggregated. null is missing.
        value: Level,
        /// In place of `value`: values that follow each other, and then repeat.
        values: Vec<Level>,
        /// How long each of `values` lasts. Default: one tick.
        every: Span,
        /// A reading of this value from every ready replica.
        each: Level,
        /// A total that is shared evenly by the ready replicas, as readings.
        shared: Level,
        /// Values by replica or container.
        readings: Vec<ReadingSetup>,
        /// How old the value is when it is read. Default 0s.
        age: Span,
        /// The series so far, oldest first, up to now.
        past: Vec<Stretch>,
        /// How far back samples are combined. Default 0s: only the newest.
        window: Span,
        over_window: OverWindow,
        /// How readings become one value. Default: their sum.
        across: Across,
        /// An older sample counts as missing. Default 2m.
        max_age: Span,
        /// How much of the series is kept. Default: 1h, or as much as `past` has.
        depth: Span,
        /// The target may shrink while this one is missing.
        optional: bool,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadingSetup {
    pub replica: String,
    /// Left out for the whole replica.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    pub value: Level,
    /// Default: the metric's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub age: Option<Span>,
    /// The time that the value was measured over. Default 0s.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<Span>,
}

keys! {
    /// Part of a metric's past.
    Stretch {
        /// When it starts. Default: so that it ends where the next starts, or now.
        at: Moment,
        /// How long it lasts. Default: `values` once, or a single sample of `value`.
        r#for: Span,
        /// null is a gap.
        value: Level,
        /// Makes a straight line from `value` to this.
        to: f64,
        /// In place of `value`: values that follow each other, and then repeat.
        values: Vec<Level>,
        /// How long each of `values` lasts. Default 1m.
        every: Span,
    }
}

impl Metric {
    pub fn of(value: Option<f64>) -> Self {
        Self::Short(Level(value))
    }

    pub fn in_full(&self) -> MetricSetup {
        match self {
            Self::Short(level) => MetricSetup { value: Some(*level), ..MetricSetup::default() },
            Self::Long(setup) => setup.clone(),
        }
    }
}

impl MetricSetup {
    /// Like `overlay`, but what `later` reports replaces all that was reported.
    pub fn update(&mut self, later: Self) {
        let Self { value, values, each, shared, readings, .. } = &later;
        if value.or(*each).or(*shared).is_some() || values.is_some() || readings.is_some() {
            (self.value, self.values, self.every, self.age) = (None, None, None, None);
            (self.each, self.shared, self.readings) = (None, None, None);
        }
        self.overlay(later);
    }
}

pub(super) fn merge_metrics(earlier: &mut Named<Metric>, later: Named<Metric>) {
    for (name, metric) in later.0 {
        match earlier.0.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) => {
                let mut merged = known.in_full();
                merged.update(metric.in_full());
                *known = Form::Long(merged);
            }
            None => earlier.0.push((name, metric)),
        }
    }
}
