//! A platform that exists only in memory: a fleet for each resource name, under a made-up load.
//! Everything is worked out from the clock when it is asked for, so nothing runs in between.

mod fleet;
mod load;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use fleet::Fleet;
pub use fleet::MAX_RUNNING;
use load::Load;
pub use load::{LoadConfig, TraceLoad, Wave};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_core::Span;
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::model::Offer;
use trimtab_core::operation::Operation;
use trimtab_core::spec::{Invalid, MAX_REPLICAS, MetricSpec, require, require_span};
use trimtab_core::target::Observation;

use crate::in_use::InUse;
use crate::requests::{self, ONGOING, QUEUED};
use crate::{Clock, Connect, Platform, PlatformError, Probe, Source, Target};

/// A fleet in memory for each resource name, to try policies on.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SimulatedConfig {
    /// How long a new replica takes to become ready. Default 30s.
    pub start_up: Span,
    /// The count of a fleet that has no history. Default 1.
    pub initial_replicas: u32,
    /// How many requests a replica serves at once. The rest queue. Default 5.
    pub concurrency: u32,
    /// Default: a wave.
    pub load: LoadConfig,
}

impl Default for SimulatedConfig {
    fn default() -> Self {
        Self {
            start_up: Span::seconds(30),
            initial_replicas: 1,
            concurrency: 5,
            load: LoadConfig::Wave(Wave::default()),
        }
    }
}

impl SimulatedConfig {
    pub(crate) fn connect(&self, connect: Connect<'_>) -> Result<Arc<dyn Platform>, Invalid> {
        require_span(self.start_up, Span::ZERO, Span::days(1), "start_up")?;
        require(self.initial_replicas <= MAX_REPLICAS, "initial_replicas", || {
            format!("a count is at most {MAX_REPLICAS}")
        })?;
        require(self.concurrency > 0, "concurrency", || "a replica serves at least 1".into())?;
        let load = Load::new(&self.load, connect).map_err(|invalid| invalid.within("load"))?;
        let world = Arc::new(World { config: self.clone(), load, clock: connect.clock });
        Ok(Arc::new(Simulated { world, services: InUse::default() }))
    }
}

/// What the fleets of one platform have in common.
struct World {
    config: SimulatedConfig,
    load: Load,
    clock: Clock,
}

impl World {
    fn fleet(&self, replicas: u32) -> Fleet {
        Fleet::running(replicas, self.config.start_up, self.clock.now())
    }
}

struct Simulated {
    world: Arc<World>,
    services: InUse<Service>,
}

impl Simulated {
    fn service(&self, resource: &str) -> Arc<Service> {
        self.services.get_or_make(resource, || Service {
            name: resource.into(),
            seed: load::seed(resource),
            fleet: Mutex::new(self.world.fleet(self.world.config.initial_replicas)),
            world: self.world.clone(),
            in_service: AtomicBool::new(false),
        })
    }
}

impl Platform for Simulated {
    fn target(&self, resource: &str) -> Result<Arc<dyn Target>, String> {
        match resource.is_empty() {
            true => Err("a simulated fleet needs a name".into()),
            false => Ok(self.service(resource)),
        }
    }

    fn default_metrics(&self) -> Vec<MetricSpec> {
        requests::default_metrics()
    }
}

impl Source for Simulated {
    fn probe(&self, resource: &str, metric: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid> {
        let queued_only = match metric.query() {
            ONGOING => false,
            QUEUED => true,
            other => {
                let message =
                    format!("a simulated fleet has `{ONGOING}` and `{QUEUED}`, not `{other}`");
                return Err(Invalid::new(requests::query_key(metric), message));
            }
        };
        requests::require_total(metric)?;
        Ok(Arc::new(Requests { service: self.service(resource), queued_only }))
    }
}

struct Service {
    name: String,
    seed: u64,
    world: Arc<World>,
    fleet: Mutex<Fleet>,
    /// Once it has been recalled or scaled it knows its own count, as it does after a reload.
    in_service: AtomicBool,
}

#[async_trait]
impl Target for Service {
    fn resource(&self) -> &str {
        &self.name
    }

    async fn observe(&self) -> Result<Observation, PlatformError> {
        let (fleet, now) = (self.fleet.lock(), self.world.clock.now());
        Ok(Observation {
            desired: fleet.desired(),
            current: fleet.current(),
            ready: fleet.ready(now),
            replicas: fleet.replicas(now),
            offer: Offer { start_up: Some(self.world.config.start_up), ..Offer::default() },
            chooses_replicas: true,
            ..Observation::default()
        })
    }

    async fn scale(&self, operation: &Operation) -> Result<(), PlatformError> {
        self.in_service.store(true, Ordering::Relaxed);
        self.fleet.lock().resize(operation.to, &operation.remove, self.world.clock.now());
        Ok(())
    }

    fn recall(&self, desired: u32) {
        let mut fleet = self.fleet.lock();
        // Another replica may have run it meanwhile.
        if !self.in_service.swap(true, Ordering::Relaxed) || fleet.desired() != desired {
            *fleet = self.world.fleet(desired);
        }
    }
}

struct Requests {
    service: Arc<Service>,
    queued_only: bool,
}

#[async_trait]
impl Probe for Requests {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let Service { world, fleet, seed, .. } = &*self.service;
        let now = world.clock.now();
        let mut requests = world.load.at(*seed, now.since(world.clock.origin()));
        if self.queued_only {
            let served = f64::from(fleet.lock().ready(now)) * f64::from(world.config.concurrency);
            requests = (requests - served).max(0.0);
        }
        Ok(Measurement::single(now, requests))
    }
}
