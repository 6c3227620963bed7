//! What the caches keep of workloads and pods.

use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde::Deserialize;
use serde_json::value::RawValue;
use trimtab_core::model::{Container, Replica};

use super::pods;
use super::selector::{Labels, Selector, term};
use super::watch::{Cached, Store};

pub const KSERVE: &str = "serving.kserve.io";
pub const KSERVE_CLASS: &str = "serving.kserve.io/autoscalerClass";

pub fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The name of the owner of this kind, if there is one.
pub fn owner(metadata: &ObjectMeta, of_group: &str, kind: &str) -> Option<String> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|it| it.kind == kind && group(&it.api_version) == of_group)?;
    Some(owner.name.clone())
}

fn label(metadata: &ObjectMeta, key: &str) -> Option<String> {
    metadata.labels.as_ref()?.get(key).cloned()
}

/// The scale subresource, or the same facts read from the object.
#[derive(Debug)]
pub struct Scale {
    /// The object's own.
    pub version: String,
    pub desired: u32,
    pub replicas: u32,
    pub selector: Option<Selector>,
}

impl<'de> Deserialize<'de> for Scale {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let scale = k8s_openapi::api::autoscaling::v1::Scale::deserialize(from)?;
        let status = scale.status.unwrap_or_default();
        Ok(Self {
            version: scale.metadata.resource_version.unwrap_or_default(),
            // A count of zero is left out.
            desired: scale.spec.and_then(|spec| spec.replicas).unwrap_or(0).max(0).unsigned_abs(),
            replicas: status.replicas.max(0).unsigned_abs(),
            selector: status.selector.as_deref().and_then(Selector::parse),
        })
    }
}

/// Who, apart from an HPA, would undo a change of the count.
#[derive(Debug, PartialEq, Eq)]
pub enum OtherController {
    Knative,
    KServeWithoutAutoscaler,
    Deployment(String),
}

pub struct Workload {
    pub name: String,
    pub version: String,
    /// Right only for the built-in kinds: a custom one may keep its count anywhere.
    pub scale: Option<Arc<Scale>>,
    pub ready: Option<u32>,
    pub rival: Option<OtherController>,
    pub inference_service: Option<String>,
    pub component: Option<String>,
}

#[derive(Deserialize)]
pub struct AnyObject {
    pub metadata: ObjectMeta,
    pub spec: Option<Box<RawValue>>,
    pub status: Option<Box<RawValue>>,
}

/// None if it is absent, or has another shape.
pub fn part<T: serde::de::DeserializeOwned>(raw: Option<&RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

impl Cached for Workload {
    type Wire = AnyObject;

    fn metadata(wire: &AnyObject) -> &ObjectMeta {
        &wire.metadata
    }

    fn keep(AnyObject { metadata, spec, status }: AnyObject) -> Self {
        #[derive(Deserialize)]
        struct Spec {
            replicas: u32,
            selector: LabelSelector,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            replicas: u32,
            ready_replicas: Option<u32>,
        }
        let version = metadata.resource_version.clone().unwrap_or_default();
        let status: Status = part(status.as_deref()).unwrap_or_default();
        // A ReplicationController's selector has another shape, so its Scale is read instead.
        let scale = part(spec.as_deref()).and_then(|spec: Spec| {
            let selector = Some(Selector::of(spec.selector)?);
            let (version, replicas) = (version.clone(), status.replicas);
            Some(Arc::new(Scale { version, desired: spec.replicas, replicas, selector }))
        });
        let class = metadata.annotations.as_ref().and_then(|it| it.get(KSERVE_CLASS));
        let revision = owner(&metadata, "serving.knative.dev", "Revision")
            .or_else(|| label(&metadata, "serving.knative.dev/revision"));
        let rival = match (revision, owner(&metadata, "apps", "Deployment")) {
            (Some(_), _) => Some(OtherController::Knative),
            (_, Some(deployment)) => Some(OtherController::Deployment(deployment)),
            _ => class
                .filter(|class| *class == "none")
                .map(|_| OtherController::KServeWithoutAutoscaler),
        };
        Self {
            version,
            scale,
            ready: status.ready_replicas,
            rival,
            inference_service: owner(&metadata, KSERVE, "InferenceService")
                .or_else(|| label(&metadata, "serving.kserve.io/inferenceservice")),
            component: label(&metadata, "component"),
            name: metadata.name.unwrap_or_default(),
        }
    }

    fn terms(&self) -> Vec<String> {
        self.inference_service.iter().cloned().collect()
    }
}

pub struct Pod {
    labels: Labels,
    pub replica: Replica,
    pub containers: Vec<Container>,
    pub is_active: bool,
}

impl Cached for Pod {
    type Wire = core::Pod;

    fn metadata(wire: &core::Pod) -> &ObjectMeta {
        &wire.metadata
    }

    fn keep(pod: core::Pod) -> Self {
        let (replica, containers) = (pods::replica(&pod), pods::containers(&pod).collect());
        let is_active = pods::is_active(&pod);
        Self { labels: pod.metadata.labels.unwrap_or_default(), replica, containers, is_active }
    }

    fn terms(&self) -> Vec<String> {
        self.labels.iter().map(|(key, value)| term(key, value)).collect()
    }
}

impl Store<Pod> {
    /// In order of name.
    pub fn selected(&self, selector: &Selector) -> Vec<Arc<Pod>> {
        let matches = |pod: &&Arc<Pod>| selector.matches(&pod.labels);
        match selector.terms().min_by_key(|term| self.count_under(term)) {
            Some(rarest) => self.under(&rarest).filter(matches).cloned().collect(),
            None => {
                let mut pods: Vec<_> = self.all().filter(matches).cloned().collect();
                pods.sort_by(|a, b| a.replica.id.cmp(&b.replica.id));
                pods
            }
        }
    }
}
