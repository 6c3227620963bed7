//! What targets and metrics share. Each part lives for as long as one of them needs it.

use std::sync::Arc;
use std::time::Duration;

use trimtab_core::text::list;

use super::api::Api;
use super::hpa::Hpa;
use super::kind::Kind;
use super::metrics::Usage;
use super::objects::Pod;
use super::resource::Resource;
use super::target::Scaled;
use super::watch::Watch;
use super::workload::Subject;
use crate::Clock;
use crate::in_use::InUse;
use crate::shared_fetch::SharedFetch;

pub struct Cluster {
    pub api: Api,
    pub clock: Clock,
    pub refresh: Duration,
    /// None for all of them.
    pub allowed: Option<Vec<String>>,
    pub custom_metrics_version: SharedFetch<String>,
    namespaces: InUse<Namespace>,
}

pub struct Namespace {
    pub name: String,
    pub pods: Watch<Pod>,
    pub hpas: Watch<Hpa>,
    pub usage: SharedFetch<Usage>,
    /// By resource.
    pub targets: InUse<Scaled>,
    subjects: InUse<Subject>,
    /// By kind.
    workloads: InUse<Watch<super::objects::Workload>>,
}

impl Cluster {
    pub fn new(api: Api, clock: Clock, refresh: Duration, allowed: Option<Vec<String>>) -> Self {
        let custom_metrics_version = SharedFetch::new(Duration::from_secs(300));
        Self { api, clock, refresh, allowed, custom_metrics_version, namespaces: InUse::default() }
    }

    pub fn require_allowed(&self, namespace: &str) -> Result<(), String> {
        match &self.allowed {
            Some(allowed) if !allowed.iter().any(|it| it == namespace) => Err(format!(
                "`{namespace}` is not among the platform's `namespaces`: {}",
                list(allowed)
            )),
            _ => Ok(()),
        }
    }

    pub fn subject(&self, resource: Resource) -> Result<Arc<Subject>, String> {
        let name = resource.namespace.as_str();
        self.require_allowed(name)?;
        let namespace = self.namespaces.get_or_make(name, || Namespace {
            name: name.into(),
            pods: Watch::new(&self.api, Kind::POD, Some(name)),
            hpas: Watch::new(&self.api, Kind::HPA, Some(name)),
            usage: SharedFetch::new(self.refresh),
            targets: InUse::default(),
            subjects: InUse::default(),
            workloads: InUse::default(),
        });
        let workloads = namespace.workloads.get_or_make(&resource.kind.to_string(), || {
            Watch::new(&self.api, resource.kind.clone(), Some(name))
        });
        Ok(namespace.subjects.get_or_make(&resource.to_string(), || {
            Subject::new(self.api.clone(), resource, namespace.clone(), workloads)
        }))
    }
}
