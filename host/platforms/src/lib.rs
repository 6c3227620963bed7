//! Internal to Trimtab: platforms and metric sources.
//!
//! The controller talks to a [`Target`] and to a [`Probe`] for each metric, from tasks of their
//! own and under its own deadlines: any call here may be dropped at any await.

mod clock;
mod config;
pub mod exposition;
pub mod fair_queue;
pub mod gce;
pub mod http;
mod in_use;
pub mod kubernetes;
pub mod pool;
mod ray;
mod requests;
mod shared_fetch;
pub mod simulated;
mod sources;
#[cfg(test)]
mod testing;
pub mod webhook;

use std::sync::Arc;

use async_trait::async_trait;
pub use clock::Clock;
pub use config::{Connect, PlatformConfig};
pub use ray::RayServeConfig;
pub use simulated::SimulatedConfig;
pub use sources::{Allow, EndpointConfig, SourceConfig};
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::operation::Operation;
use trimtab_core::series::{Measurements, Page};
use trimtab_core::spec::{Invalid, MetricSpec};
use trimtab_core::target::Observation;

/// Messages reach logs and API replies, so they hold no address and no credential.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlatformError {
    /// It did not happen, and asking again will not help.
    #[error("{0}")]
    Refused(String),
    /// It may or may not have happened. The controller looks, and then tries again.
    #[error("{0}")]
    Uncertain(String),
}

impl From<PlatformError> for Missing {
    fn from(error: PlatformError) -> Self {
        Self::Failed(error.to_string())
    }
}

#[async_trait]
pub trait Target: Send + Sync {
    /// One spelling for the resource, however it was written.
    fn resource(&self) -> &str;

    /// What is scaled, where two resources can lead to it. History and ownership go by this.
    fn scaled(&self) -> String {
        self.resource().to_owned()
    }

    /// Its Kubernetes namespace, for the labels of metrics.
    fn namespace(&self) -> Option<&str> {
        None
    }

    /// A read that begins after `scale` has returned must reflect it, cache or no cache.
    async fn observe(&self) -> Result<Observation, PlatformError>;

    /// Sets the count to `operation.to`. Doing so twice must be harmless.
    async fn scale(&self, operation: &Operation) -> Result<(), PlatformError>;

    /// Tells a target the count that it last had, whenever its scaler starts from the journal.
    fn recall(&self, _desired: u32) {}

    /// A node pool is read and changed through this, in place of `observe` and `scale`.
    fn pool(&self) -> Option<Arc<pool::Pool>> {
        None
    }
}

/// Reads one metric of one target.
#[async_trait]
pub trait Probe: Send + Sync {
    /// Times are on the controller's [`Clock`].
    async fn measure(&self) -> Result<Measurement, Missing>;

    /// The metric's past, if its source keeps that.
    fn archive(&self) -> Option<Arc<dyn Archive>> {
        None
    }
}

/// Reads the past of one metric.
#[async_trait]
pub trait Archive: Send + Sync {
    /// It may wait long for its turn, but each request has the source's timeout.
    async fn measure(&self, page: Page) -> Result<Measurements, Missing>;
}

/// Where metrics come from. Nothing here does I/O, so a config can be checked offline.
pub trait Source: Send + Sync {
    /// An error's path is a key of `metric`.
    fn probe(&self, resource: &str, metric: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid>;
}

/// Where targets live. Every platform is also a source, for what it knows of its own targets.
pub trait Platform: Source {
    /// An error says what form `resource` should have.
    fn target(&self, resource: &str) -> Result<Arc<dyn Target>, String>;

    /// The metrics of a target that lists none.
    fn default_metrics(&self) -> Vec<MetricSpec>;

    /// Its nodes, if pools can name it as their `cluster`. An error says why they cannot.
    fn cluster(&self) -> Result<Arc<dyn pool::Cluster>, String> {
        Err("it is not a Ray or Kubernetes cluster".into())
    }

    /// Where the platform's own objects define scalers, if its config asks for that.
    fn scaler_objects(&self) -> Option<Arc<kubernetes::scalers::ScalerObjects>> {
        None
    }
}
