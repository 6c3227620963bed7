//! The cluster's three metrics APIs.

use std::collections::HashMap;
use std::sync::Arc;

use ::http::StatusCode;
use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::model::{Reading, Sample};
use trimtab_core::spec::{Invalid, MetricSpec, require};
use trimtab_core::{Span, Timestamp};

use super::api::{Api, ApiError, escaped};
use super::cluster::Cluster;
use super::kind::Kind;
use super::pods::{self, Named, PodMetrics};
use super::query::{Query, QueryKind, Series, Trigger, UsageMetric};
use super::resource::Resource;
use super::selector::Selector;
use super::workload::Subject;
use crate::requests::query_key;
use crate::{Clock, PlatformError, Probe};
use trimtab_core::quantity;

const CUSTOM: &str = "custom.metrics.k8s.io";
const EXTERNAL: &str = "external.metrics.k8s.io";
const NO_SELECTOR: &str = "the target's scale subresource has no selector, so its pods are unknown";

pub fn probe(
    cluster: &Arc<Cluster>,
    resource: &str,
    metric: &MetricSpec,
) -> Result<Arc<dyn Probe>, Invalid> {
    let invalid = |why: String| Invalid::new(query_key(metric), why);
    let Query { namespace, asked } = Query::parse(metric.query()).map_err(invalid)?;
    require(metric.replica_label.is_none(), "replica_label", || {
        "it would not be used: Kubernetes' metrics APIs name the pod themselves".into()
    })?;
    let (cluster, own) = (cluster.clone(), Resource::parse(resource).ok());
    let subject = || {
        let why = "only a target on Kubernetes has pods or a ScaledObject: ask for an object or external metric";
        cluster.subject(own.clone().ok_or(why)?)
    };
    let namespace = || {
        let why = "the target is not on Kubernetes, so begin with namespaces/NAMESPACE/";
        let name = namespace.or_else(|| Some(own.clone()?.namespace)).ok_or(why)?;
        cluster.require_allowed(&name).map(|()| name)
    };
    Ok(match asked {
        QueryKind::Usage(used) => {
            Arc::new(UsageProbe { subject: subject().map_err(invalid)?, cluster, used })
        }
        QueryKind::Pods(series) => {
            Arc::new(PodsProbe { subject: subject().map_err(invalid)?, cluster, series })
        }
        QueryKind::Object { kind, name, series } => {
            // As for the HPA, the only Namespace in reach is the one that is asked in.
            let object = match kind == Kind::NAMESPACE {
                true => "metrics".to_owned(),
                false => format!("{kind}/{name}"),
            };
            let path = series.path(&namespace().map_err(invalid)?, &object, None);
            Arc::new(ObjectProbe { cluster, path })
        }
        QueryKind::External(series) => {
            Arc::new(ExternalProbe { namespace: namespace().map_err(invalid)?, cluster, series })
        }
        QueryKind::Keda(trigger) => {
            Arc::new(KedaProbe { subject: subject().map_err(invalid)?, cluster, trigger })
        }
    })
}

fn parameters<const N: usize>(selectors: [(&str, Option<&Selector>); N]) -> String {
    let given = selectors.into_iter().filter_map(|(key, it)| Some((key, it?.to_string())));
    let pairs: Vec<_> = given.map(|(key, text)| format!("{key}={}", escaped(&text))).collect();
    if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) }
}

impl Series {
    /// Under a version of the custom metrics API.
    fn path(&self, namespace: &str, object: &str, pods: Option<&Selector>) -> String {
        let query =
            parameters([("labelSelector", pods), ("metricLabelSelector", self.selector.as_ref())]);
        format!("namespaces/{namespace}/{object}/{}{query}", escaped(&self.metric))
    }
}

#[derive(Deserialize)]
struct List<T> {
    items: Option<Vec<T>>,
}

impl<T> List<T> {
    fn items(self) -> impl Iterator<Item = T> {
        self.items.into_iter().flatten()
    }
}

/// A collection of metrics-server's.
pub async fn resource_metrics<T: DeserializeOwned + Send + 'static>(
    api: &Api,
    path: &str,
) -> Result<impl Iterator<Item = T> + use<T>, PlatformError> {
    match api.get::<List<T>>(&format!("/apis/metrics.k8s.io/v1beta1/{path}")).await {
        Ok(list) => Ok(list.items()),
        Err(error) if error.is(StatusCode::NOT_FOUND) => Err(PlatformError::Refused(
            "the cluster has no metrics.k8s.io: install metrics-server".into(),
        )),
        Err(error) => Err(error.cannot("read metrics.k8s.io")),
    }
}

/// The cpu and memory of a namespace's pods, by name.
pub struct Usage(HashMap<String, PodUsage>);

struct PodUsage {
    cpu: Vec<Reading>,
    memory: Vec<Reading>,
}

impl Usage {
    async fn fetch(api: Api, clock: Clock, namespace: String) -> Result<Self, PlatformError> {
        let list = resource_metrics(&api, &format!("namespaces/{namespace}/pods")).await?;
        let usage = |pod: PodMetrics| {
            let [cpu, memory] = ["cpu", "memory"].map(|resource| {
                let mut readings = pods::readings(&pod, resource);
                readings.iter_mut().for_each(|reading| reading.at = clock.adopt(reading.at));
                readings
            });
            (pod.metadata.name, PodUsage { cpu, memory })
        };
        Ok(Self(list.map(usage).collect()))
    }
}

struct UsageProbe {
    cluster: Arc<Cluster>,
    subject: Arc<Subject>,
    used: UsageMetric,
}

#[async_trait]
impl Probe for UsageProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let (Self { cluster, subject, used }, namespace) = (self, &self.subject.namespace);
        let fetch = || Usage::fetch(cluster.api.clone(), cluster.clock, namespace.name.clone());
        let usage = namespace.usage.get(fetch).await?;
        let scale = subject.scale(&subject.find().await?).await?;
        let pods =
            subject.pods(&scale).await?.ok_or_else(|| Missing::Failed(NO_SELECTOR.into()))?;
        let measured = pods.iter().filter_map(|pod| usage.0.get(&pod.replica.id));
        let readings = measured.flat_map(|pod| match used {
            UsageMetric::Cpu => &pod.cpu,
            UsageMetric::Memory => &pod.memory,
        });
        Ok(Measurement::by_replica(readings.cloned().collect()))
    }
}

/// Of the custom API, in either version, or of the external one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MetricValue {
    #[serde(default)]
    described_object: Named,
    timestamp: Time,
    #[serde(alias = "window")]
    window_seconds: Option<u32>,
    value: Quantity,
}

impl MetricValue {
    fn sample(&self, clock: Clock) -> Sample {
        let at = clock.adopt(Timestamp(self.timestamp.0.as_millisecond()));
        Sample { at, value: quantity::parse(&self.value.0).unwrap_or(f64::NAN) }
    }
}

impl Cluster {
    async fn custom_metric(&self, path: &str) -> Result<List<MetricValue>, PlatformError> {
        let failed = |error: ApiError| error.cannot(format_args!("read {CUSTOM}"));
        let discover = |api: Api| async move {
            let versions = match api.versions(CUSTOM).await {
                Err(error) if error.is(StatusCode::NOT_FOUND) => Vec::new(),
                other => other.map_err(failed)?,
            };
            let absent = || format!("the cluster has no {CUSTOM}: install a metrics adapter");
            let known = versions.into_iter().find(|it| it == "v1beta1" || it == "v1beta2");
            known.ok_or_else(|| PlatformError::Refused(absent()))
        };
        let version = self.custom_metrics_version.get(|| discover(self.api.clone())).await;
        let version = version.inspect_err(|_| self.custom_metrics_version.forget())?;
        self.api.get(&format!("/apis/{CUSTOM}/{version}/{path}")).await.map_err(failed)
    }

    async fn external_metric(
        &self,
        namespace: &str,
        Series { metric, selector }: &Series,
    ) -> Result<Measurement, Missing> {
        let (metric, query) = (escaped(metric), parameters([("labelSelector", selector.as_ref())]));
        let path = format!("/apis/{EXTERNAL}/v1beta1/namespaces/{namespace}/{metric}{query}");
        let values = self.api.get(&path).await;
        Ok(self.series(values.map_err(|it| it.cannot(format_args!("read {EXTERNAL}")))?))
    }

    fn series(&self, values: List<MetricValue>) -> Measurement {
        let series = values.items().map(|value| value.sample(self.clock)).collect();
        Measurement { series, readings: Vec::new() }
    }
}

struct PodsProbe {
    cluster: Arc<Cluster>,
    subject: Arc<Subject>,
    series: Series,
}

#[async_trait]
impl Probe for PodsProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let Self { cluster, subject, series } = self;
        let scale = subject.scale(&subject.find().await?).await?;
        let pods = scale.selector.as_ref().ok_or_else(|| Missing::Failed(NO_SELECTOR.into()))?;
        let path = series.path(&subject.namespace.name, "pods/*", Some(pods));
        let reading = |item: MetricValue| {
            let Sample { at, value } = item.sample(cluster.clock);
            let window = Span::seconds(item.window_seconds.unwrap_or(0).into());
            let replica = item.described_object.name;
            Reading { replica, container: String::new(), at, window, value }
        };
        Ok(Measurement::by_replica(
            cluster.custom_metric(&path).await?.items().map(reading).collect(),
        ))
    }
}

struct ObjectProbe {
    cluster: Arc<Cluster>,
    path: String,
}

#[async_trait]
impl Probe for ObjectProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        Ok(self.cluster.series(self.cluster.custom_metric(&self.path).await?))
    }
}

struct ExternalProbe {
    cluster: Arc<Cluster>,
    namespace: String,
    series: Series,
}

#[async_trait]
impl Probe for ExternalProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        self.cluster.external_metric(&self.namespace, &self.series).await
    }
}

/// Each kind of trigger names its metric in its own way, so the name is read from KEDA's HPA.
struct KedaProbe {
    cluster: Arc<Cluster>,
    subject: Arc<Subject>,
    trigger: Trigger,
}

#[async_trait]
impl Probe for KedaProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let namespace = &self.subject.namespace;
        let found = namespace.hpas.read(|hpas| hpas.keda_metric(&self.trigger)).await?;
        let (series, goal) = found.map_err(Missing::Failed)?;
        let mut measurement = self.cluster.external_metric(&namespace.name, &series).await?;
        if self.trigger.as_ratio {
            measurement.series.iter_mut().for_each(|sample| sample.value /= goal);
        }
        Ok(measurement)
    }
}
