//! Kinds of object: how people spell them, and where the API server keeps them.

use std::fmt;

use ::http::StatusCode;
use serde::Deserialize;

use super::api::{Api, ApiError, escaped};

#[derive(Debug, PartialEq, Eq)]
pub struct KnownKind {
    kind: &'static str,
    plural: &'static str,
    short: &'static str,
    group: &'static str,
    version: &'static str,
}

macro_rules! known {
    ($($name:ident: $kind:literal $plural:literal $short:literal $group:literal $version:literal,)+) => {
        impl Kind {
            $(pub const $name: Self = Self::Known(&KnownKind {
                kind: $kind, plural: $plural, short: $short, group: $group, version: $version
            });)+
        }
    };
}

known! {
    DEPLOYMENT: "Deployment" "deployments" "deploy" "apps" "v1",
    STATEFUL_SET: "StatefulSet" "statefulsets" "sts" "apps" "v1",
    REPLICA_SET: "ReplicaSet" "replicasets" "rs" "apps" "v1",
    REPLICATION_CONTROLLER: "ReplicationController" "replicationcontrollers" "rc" "" "v1",
    INFERENCE_SERVICE: "InferenceService" "inferenceservices" "isvc" "serving.kserve.io" "v1beta1",
    POD: "Pod" "pods" "po" "" "v1",
    NODE: "Node" "nodes" "no" "" "v1",
    SERVICE: "Service" "services" "svc" "" "v1",
    NAMESPACE: "Namespace" "namespaces" "ns" "" "v1",
    VOLUME_CLAIM: "PersistentVolumeClaim" "persistentvolumeclaims" "pvc" "" "v1",
    INGRESS: "Ingress" "ingresses" "ing" "networking.k8s.io" "v1",
    DAEMON_SET: "DaemonSet" "daemonsets" "ds" "apps" "v1",
    JOB: "Job" "jobs" "job" "batch" "v1",
    CRON_JOB: "CronJob" "cronjobs" "cj" "batch" "v1",
    HPA: "HorizontalPodAutoscaler" "horizontalpodautoscalers" "hpa" "autoscaling" "v2",
    SCALER: "Scaler" "scalers" "scaler" "trimtab.dev" "v1",
}

const SCALABLE: [Kind; 4] =
    [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::REPLICA_SET, Kind::REPLICATION_CONTROLLER];
const OTHERS: [Kind; 9] = [
    Kind::INFERENCE_SERVICE,
    Kind::POD,
    Kind::SERVICE,
    Kind::NAMESPACE,
    Kind::VOLUME_CLAIM,
    Kind::INGRESS,
    Kind::DAEMON_SET,
    Kind::JOB,
    Kind::CRON_JOB,
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Known(&'static KnownKind),
    Custom { plural: String, group: String },
}

/// A kind as the API server has it now.
pub struct Served {
    pub kind: String,
    pub group: String,
    version: String,
    plural: String,
}

impl Kind {
    /// Any of kubectl's spellings of a well-known kind, or PLURAL.GROUP.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let (name, group) = text.split_once('.').unwrap_or((&text, ""));
        let is_spelt = |kind: &Self| {
            matches!(kind, Self::Known(it) if (group.is_empty() || group == it.group)
                && [it.kind, it.plural, it.short].iter().any(|known| known.eq_ignore_ascii_case(name)))
        };
        SCALABLE.into_iter().chain(OTHERS).find(is_spelt).or_else(|| {
            (is_name(name) && is_name(group))
                .then(|| Self::Custom { plural: name.into(), group: group.into() })
        })
    }

    pub fn may_scale(&self) -> bool {
        matches!(self, Self::Custom { .. }) || SCALABLE.contains(self)
    }

    /// Its one spelling in a resource.
    pub fn spelling(&self) -> String {
        match self {
            Self::Known(known) => known.kind.to_ascii_lowercase(),
            Self::Custom { .. } => self.to_string(),
        }
    }

    /// The `apiVersion` and `kind` of a well-known kind.
    pub fn type_meta(&self) -> Option<(String, &'static str)> {
        let Self::Known(KnownKind { kind, group, version, .. }) = self else { return None };
        Some((format!("{group}/{version}").trim_start_matches('/').into(), kind))
    }

    /// For a custom kind, finds a version that has a scale subresource.
    pub async fn discover(&self, api: &Api) -> Result<Served, ApiError> {
        #[derive(Deserialize)]
        struct Listing {
            resources: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            name: String,
            kind: String,
        }
        let (plural, group) = match self {
            Self::Known(known) => return Ok(known.served()),
            Self::Custom { plural, group } => (plural.clone(), group.clone()),
        };
        let versions = match api.versions(&group).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Vec::new(),
            other => other?,
        };
        let mut why = "the cluster has no such resource; `kubectl api-resources` lists the plurals";
        for version in versions {
            let listing: Listing = api.get(&format!("/apis/{group}/{}", escaped(&version))).await?;
            let find = |name: &str| listing.resources.iter().find(|entry| entry.name == name);
            match (find(&plural), find(&format!("{plural}/scale"))) {
                (Some(entry), Some(_)) => {
                    return Ok(Served { kind: entry.kind.clone(), group, version, plural });
                }
                (Some(_), None) => why = "its definition has no scale subresource",
                (None, _) => {}
            }
        }
        Err(ApiError::Unsupported(why.into()))
    }
}

/// PLURAL.GROUP, as RBAC and the custom metrics API have it.
impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(KnownKind { plural, group: "", .. }) => out.write_str(plural),
            Self::Known(KnownKind { plural, group, .. }) => write!(out, "{plural}.{group}"),
            Self::Custom { plural, group } => write!(out, "{plural}.{group}"),
        }
    }
}

impl KnownKind {
    fn served(&self) -> Served {
        let [kind, group, version, plural] =
            [self.kind, self.group, self.version, self.plural].map(String::from);
        Served { kind, group, version, plural }
    }
}

impl Served {
    /// Of the collection in one namespace, or in all.
    pub fn path(&self, namespace: Option<&str>) -> String {
        let Self { group, version, plural, .. } = self;
        let root = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{group}") };
        let namespace = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!("{root}/{}{namespace}/{plural}", escaped(version))
    }
}

/// Whether an object may have this name. One that may is safe in a path.
pub fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 253
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || c == '-' || c == '.')
}

pub fn is_namespace(text: &str) -> bool {
    is_name(text) && text.len() <= 63 && !text.contains('.')
}
