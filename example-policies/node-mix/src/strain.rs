//! Pools whose nodes ran out of something.
//!
//! The scheduler puts any work that fits on a node, whichever work it was bought for. So a pool that
//! was seen to run out is a poor buy even for modest work, as is any pool no richer in that resource.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trimtab_sdk::Timestamp;

use crate::pool::{Node, Pool};
use crate::settings::Settings;
use crate::watch::Watch;

/// A pool that is shunned gives no new readings, so it is tried again after this long.
const REMEMBERED: Duration = Duration::from_secs(6 * 3600);
const MAX_STRAINS: usize = 16;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Strains(Vec<Strain>);

#[derive(Debug, Serialize, Deserialize)]
struct Strain {
    pool: String,
    resource: String,
    at: Timestamp,
}

impl Strains {
    /// Notes each resource that half of a pool's busy nodes have exhausted, and marks the pools.
    pub fn update(
        &mut self,
        pools: &mut [Pool],
        watch: &Watch,
        now: Timestamp,
        settings: &Settings,
    ) {
        self.0.retain(|it| settings.observed_use && now.duration_since(it.at) < REMEMBERED);
        for pool in pools.iter() {
            let busy = pool.nodes.iter().filter(|node| !node.is_idle()).count();
            for resource in pool.target.metrics.iter().map(|metric| &metric.name) {
                let exhausted = |node: &&Node| {
                    node.pressed(settings).any(|it| it.resource == *resource && it.is_exhausted())
                        && watch.is_long_pressed(node, settings)
                };
                if pool.nodes.iter().filter(exhausted).count() * 2 >= busy.max(1) {
                    let (pool, resource) = (pool.target.name.clone(), resource.clone());
                    self.0.retain(|it| it.pool != pool || it.resource != resource);
                    self.0.push(Strain { pool, resource, at: now });
                }
            }
        }
        self.0.drain(..self.0.len().saturating_sub(MAX_STRAINS));

        for Strain { pool, resource, .. } in &self.0 {
            let Some(seen) = pools.iter().find(|it| it.target.name == *pool) else { continue };
            let (too_little, accelerated) = (seen.richness(resource), seen.size.has_accelerator());
            for pool in pools.iter_mut().filter(|it| it.size.has_accelerator() == accelerated) {
                if pool.richness(resource) <= too_little * 1.01 {
                    pool.short_of.push(resource.clone());
                }
            }
        }
    }
}
