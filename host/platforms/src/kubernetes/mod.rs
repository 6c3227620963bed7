//! Kubernetes: anything with a scale subresource, read from watch caches.

mod api;
mod cluster;
mod hpa;
mod kind;
mod metrics;
mod nodes;
mod objects;
mod platform;
pub mod pods;
mod proxy;
mod query;
mod resource;
pub mod scalers;
mod selector;
mod target;
#[cfg(test)]
mod tests;
mod watch;
mod workload;

pub use kind::Kind;
pub use platform::KubernetesConfig;
pub use query::{Query, QueryKind, Series};
pub use resource::Resource;
