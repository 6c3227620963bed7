//! What work of each shape has been seen to use beyond its requests.
//!
//! Readings are by node, so a node's excess is put down to work shaped like its summed requests.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_sdk::{Context, Resources, Timestamp};

use crate::pool::{Node, Pool};
use crate::resources::{Shape, Size, distance};
use crate::settings::Settings;
use crate::watch::Watch;

const MAX_HABITS: usize = 24;
const MAX_RESOURCES: usize = 4;
/// Shapes this near share a habit.
const SAME_SHAPE: u32 = 12;
/// Long enough to know a daily job when it comes again.
const REMEMBERED: Duration = Duration::from_secs(36 * 3600);
/// New readings outweigh old ones after about this long.
const MEMORY_S: f64 = 900.0;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Habits(Vec<Habit>);

#[derive(Debug, Serialize, Deserialize)]
struct Habit {
    shape: Shape,
    seen: Timestamp,
    excess: BTreeMap<String, Mean>,
}

/// Use less requests for each unit of size, and the size of the work that this was seen on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Mean(f64, f64);

impl Habits {
    pub fn learn(&mut self, context: &Context, pools: &[Pool], watch: &Watch, settings: &Settings) {
        let now = context.now();
        self.0.retain(|it| settings.observed_use && now.duration_since(it.seen) < REMEMBERED);
        // Fading needs new readings, so that a habit outlasts a pool's time at zero.
        let fade = (-context.tick().as_secs_f64() / MEMORY_S).exp();
        let nodes = pools.iter().flat_map(|pool| &pool.nodes);
        for node in nodes.filter(|node| !node.gauges.is_empty()) {
            let size = Size::of(&node.replica.allocated);
            let telling = node.is_as_requested() || watch.has_long_differed(node, settings);
            // On a node that is nearly empty, the system's own use would drown the work's.
            let loaded = size.total() >= Size::of(&node.replica.capacity).total() / 8.0;
            if let Some(shape) = size.shape().filter(|_| telling && loaded) {
                let habit = self.habit(shape, now);
                if std::mem::replace(&mut habit.seen, now) != now {
                    habit.excess.values_mut().for_each(|mean| mean.1 *= fade);
                }
                habit.add(node, size.total(), settings);
            }
        }
    }

    fn habit(&mut self, shape: Shape, now: Timestamp) -> &mut Habit {
        let distances = self.0.iter().map(|habit| distance(habit.shape, shape)).zip(0..);
        let index = match distances.min() {
            Some((apart, index)) if apart <= SAME_SHAPE || self.0.len() >= MAX_HABITS => index,
            _ => {
                self.0.push(Habit { shape, seen: now, excess: BTreeMap::new() });
                self.0.len() - 1
            }
        };
        &mut self.0[index]
    }

    /// What a piece of work is likely to use, of each resource where that is above its request.
    pub fn likely_use(&self, needs: &Resources, size: Size) -> Vec<(&str, f64)> {
        let Some(shape) = size.shape() else { return Vec::new() };
        // Work with an accelerator says nothing of work without.
        let alike = self.0.iter().filter(|habit| (habit.shape[2] > 0) == (shape[2] > 0));
        let Some(habit) = alike.min_by_key(|habit| distance(habit.shape, shape)) else {
            return Vec::new();
        };
        let above = habit.excess.iter().filter(|(_, mean)| mean.0 > 0.0);
        above
            .map(|(name, mean)| (&**name, needs.get(name).unwrap_or(0.0) + mean.0 * size.total()))
            .collect()
    }
}

impl Habit {
    fn add(&mut self, node: &Node, size: f64, settings: &Settings) {
        for gauge in &node.gauges {
            if self.excess.len() >= MAX_RESOURCES && !self.excess.contains_key(&gauge.resource) {
                continue;
            }
            let mean = self.excess.entry(gauge.resource.clone()).or_default();
            let per_size = |used: f64| (used - gauge.allocated) / size;
            let pressed = node.pressed(settings).any(|it| it.resource == gauge.resource);
            let excess = match pressed {
                _ if node.is_as_requested() => 0.0,
                false => per_size(gauge.used),
                true if !gauge.is_saturated() => per_size(gauge.used * 1.25),
                // Only a lower bound: guess at twice as much, and unlearn nothing from it.
                true => per_size(gauge.used * 2.0).max(mean.0),
            };
            let weight = mean.1 + size;
            let value = mean.0 + (excess - mean.0) * size / weight;
            if value.is_finite() {
                *mean = Mean(value, weight);
            }
        }
    }
}
