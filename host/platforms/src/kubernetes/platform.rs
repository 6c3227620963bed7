//! The platform's config, and the platform.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_core::Span;
use trimtab_core::spec::{Invalid, MetricSpec, require, require_span};

use super::api::{Api, Credentials};
use super::cluster::Cluster;
use super::kind::is_namespace;
use super::metrics;
use super::nodes::Nodes;
use super::resource::Resource;
use super::scalers::ScalerObjects;
use super::target::Scaled;
use crate::{Connect, Platform, Probe, Source, Target, pool};

const MAX_NAMESPACES: usize = 1000;

/// A Kubernetes cluster. A resource is NAMESPACE/KIND/NAME.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KubernetesConfig {
    /// Such as ~/.kube/config. Default: the service account of the pod that Trimtab runs in.
    #[serde(default)]
    pub kubeconfig: Option<PathBuf>,
    /// One of the kubeconfig's contexts. Default: its current one, when the config is loaded.
    #[serde(default)]
    pub context: Option<String>,
    /// The only namespaces to touch. Default: any.
    #[serde(default)]
    pub namespaces: Option<Vec<String>>,
    /// Also run the scalers that the cluster's Scaler objects define.
    #[serde(default)]
    pub crd: bool,
    /// How long one list of a namespace's cpu and memory serves all its targets, from 100ms to 1m.
    #[serde(default = "default_refresh")]
    pub refresh: Span,
}

fn default_refresh() -> Span {
    Span::seconds(5)
}

impl KubernetesConfig {
    /// Whether the two plainly share a namespace of one cluster.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        (&self.kubeconfig, &self.context) == (&other.kubeconfig, &other.context)
            && match (&self.namespaces, &other.namespaces) {
                (Some(ours), Some(theirs)) => ours.iter().any(|name| theirs.contains(name)),
                _ => true,
            }
    }

    pub(crate) fn connect(&self, connect: Connect<'_>) -> Result<Arc<dyn Platform>, Invalid> {
        require_span(self.refresh, Span(100), Span::minutes(1), "refresh")?;
        require(self.context.is_none() || self.kubeconfig.is_some(), "context", || {
            "it would not be used, since `kubeconfig` is not set".into()
        })?;
        let mut namespaces = self.namespaces.clone();
        if let Some(names) = &mut namespaces {
            require((1..=MAX_NAMESPACES).contains(&names.len()), "namespaces", || {
                format!("list 1 to {MAX_NAMESPACES} namespaces, or leave the key out for any")
            })?;
            for (index, name) in names.iter().enumerate() {
                require(is_namespace(name), &format!("namespaces[{index}]"), || {
                    "a namespace is up to 63 lower-case letters, digits and `-`".into()
                })?;
            }
            names.sort();
            names.dedup();
        }
        let credentials = match &self.kubeconfig {
            Some(file) => Credentials::kubeconfig(connect.path(file), self.context.as_ref())?,
            None => Credentials::InCluster,
        };
        let api = Api::new(credentials);
        let cluster = Arc::new(Cluster::new(api, connect.clock, self.refresh.into(), namespaces));
        let objects = self.crd.then(|| Arc::new(ScalerObjects::new(cluster.clone())));
        Ok(Arc::new(Kubernetes { nodes: Arc::new(Nodes::new(&cluster)), cluster, objects }))
    }
}

struct Kubernetes {
    cluster: Arc<Cluster>,
    nodes: Arc<Nodes>,
    objects: Option<Arc<ScalerObjects>>,
}

impl Platform for Kubernetes {
    fn target(&self, resource: &str) -> Result<Arc<dyn Target>, String> {
        Ok(Scaled::of(&self.cluster.subject(Resource::parse(resource)?)?))
    }

    /// Optional, or a target in a cluster with no metrics-server could never shrink. Unwindowed,
    /// since metrics-server has averaged them.
    fn default_metrics(&self) -> Vec<MetricSpec> {
        ["cpu", "memory"]
            .map(|name| MetricSpec { optional: true, ..MetricSpec::unwindowed(name) })
            .into()
    }

    fn cluster(&self) -> Result<Arc<dyn pool::Cluster>, String> {
        match self.cluster.allowed {
            Some(_) => Err("it has `namespaces`, and a node runs the pods of any namespace".into()),
            None => Ok(self.nodes.clone()),
        }
    }

    fn scaler_objects(&self) -> Option<Arc<ScalerObjects>> {
        self.objects.clone()
    }
}

impl Source for Kubernetes {
    fn probe(&self, resource: &str, metric: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid> {
        metrics::probe(&self.cluster, resource, metric)
    }
}
