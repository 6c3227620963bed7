//! Plays the kubelets, metrics-server and a metrics adapter.
//!
//! A test sets an application's whole load, which is spread over its ready pods. So a count that is
//! right stays right, as it would in a real cluster.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use axum_server::tls_rustls::RustlsConfig;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use trimtab_core::Span;
use trimtab_platforms::Clock;

use super::cluster::{Admin, pem};

pub const PORT: u16 = 9443;
/// Serves each load named `backlog` to Prometheus.
pub const EXPORTER: &str = "127.0.0.1:9444";
pub const APIS: [(&str, &str); 3] = [
    ("metrics.k8s.io", "v1beta1"),
    ("custom.metrics.k8s.io", "v1beta2"),
    ("external.metrics.k8s.io", "v1beta1"),
];
/// A pod with this label starts, burns cpu, and never becomes ready.
pub const STUCK: &str = "stuck";
/// In this namespace, metrics-server answers 500.
pub const UNMETERED: &str = "unmetered";
const STARTING_CORES: f64 = 5.0;

#[derive(Default)]
struct Application {
    /// By metric.
    loads: HashMap<String, f64>,
    /// Each pod's name, and whether it is ready.
    pods: Vec<(String, bool)>,
}

/// By namespace and the label `app`.
type World = Arc<Mutex<BTreeMap<(String, String), Application>>>;
type Parameters = Query<HashMap<String, String>>;

pub struct Standin {
    world: World,
    kubelet: JoinHandle<()>,
}

impl Standin {
    pub fn start(runtime: &Runtime, admin: Admin) -> Self {
        let world = World::default();
        let custom = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/{namespace}";
        let routes = Router::new()
            .route("/apis/{group}/{version}", get(discovery))
            .route("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods", get(usage))
            .route("/apis/metrics.k8s.io/v1beta1/nodes", get(node_usage))
            .route(&format!("{custom}/{{kind}}/{{name}}/{{metric}}"), get(custom_metric))
            .route(
                "/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{metric}",
                get(external),
            )
            .route("/metrics", get(exposition))
            .with_state(world.clone());
        runtime.block_on(async {
            let tls = RustlsConfig::from_pem_file(pem("certificate"), pem("key")).await.unwrap();
            let server = axum_server::bind_rustls(SocketAddr::from(([127, 0, 0, 1], PORT)), tls);
            tokio::spawn(server.serve(routes.clone().into_make_service()));
            let plain = tokio::net::TcpListener::bind(EXPORTER).await.unwrap();
            tokio::spawn(axum::serve(plain, routes).into_future());
        });
        Self { kubelet: runtime.spawn(run_pods(admin, world.clone())), world }
    }

    pub fn load(&self, namespace: &str, app: &str, metric: &str, total: f64) {
        let mut world = self.world.lock().unwrap();
        world.entry((namespace.into(), app.into())).or_default().loads.insert(metric.into(), total);
    }

    pub fn ready(&self, namespace: &str, app: &str) -> usize {
        self.world
            .lock()
            .unwrap()
            .get(&(namespace.into(), app.into()))
            .map_or(0, Application::ready)
    }

    /// From now on, pods are neither started nor looked for.
    pub fn freeze(&self) {
        self.kubelet.abort();
    }

    /// Reports the usage of a ready pod, while frozen.
    pub fn add_pod(&self, namespace: &str, app: &str, name: String) {
        let mut world = self.world.lock().unwrap();
        world.entry((namespace.into(), app.into())).or_default().pods.push((name, true));
    }
}

impl Application {
    fn ready(&self) -> usize {
        self.pods.iter().filter(|(_, ready)| *ready).count()
    }

    fn share(&self, metric: &str) -> f64 {
        self.loads.get(metric).unwrap_or(&0.0) / self.ready().max(1) as f64
    }
}

fn ago(span: Span) -> Value {
    json!((Clock::system().now() - span).floor(Span::seconds(1)))
}

fn thousandths(amount: f64) -> String {
    format!("{:.0}m", amount * 1000.0)
}

/// A patch of a pod's status.
pub fn running(ready: bool) -> Value {
    // Long ago, or an autoscaler would take a ready pod's cpu for that of starting up.
    let since = ago(if ready { Span::hours(1) } else { Span::ZERO });
    let status = if ready { "True" } else { "False" };
    let condition = json!({ "type": "Ready", "status": status, "lastTransitionTime": since });
    json!({ "status": { "phase": "Running", "startTime": since, "conditions": [condition] } })
}

async fn run_pods(admin: Admin, world: World) {
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let Ok(list) = admin.call(Method::GET, "/api/v1/pods", &Value::Null).await else {
            continue;
        };
        let mut started = Vec::new();
        for pod in list["items"].as_array().into_iter().flatten() {
            let (metadata, labels) = (&pod["metadata"], &pod["metadata"]["labels"]);
            let [namespace, name, app] =
                [&metadata["namespace"], &metadata["name"], &labels["app"]]
                    .map(|text| text.as_str().unwrap_or_default().to_owned());
            let ready = labels[STUCK].is_null();
            if pod["status"]["phase"] != "Running" {
                let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/status");
                if admin.call(Method::PATCH, &path, &running(ready)).await.is_err() {
                    continue;
                }
            }
            started.push(((namespace, app), (name, ready)));
        }
        let mut world = world.lock().unwrap();
        world.values_mut().for_each(|application| application.pods.clear());
        for (application, pod) in started {
            world.entry(application).or_default().pods.push(pod);
        }
    }
}

async fn discovery(Path((group, version)): Path<(String, String)>) -> Json<Value> {
    let resource = json!({
        "name": "pods", "singularName": "", "kind": "PodMetrics", "namespaced": true, "verbs": ["list"],
    });
    Json(json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": format!("{group}/{version}"),
        "resources": [resource],
    }))
}

fn list(api: usize, kind: &str, items: Vec<Value>) -> Json<Value> {
    let version = format!("{}/{}", APIS[api].0, APIS[api].1);
    Json(json!({ "apiVersion": version, "kind": kind, "metadata": {}, "items": items }))
}

/// The application that `labelSelector` names.
fn selected(Query(parameters): &Parameters) -> Option<&str> {
    let (label, value) = parameters.get("labelSelector")?.split_once('=')?;
    ["app", "scaledobject.keda.sh/name"].contains(&label).then_some(value)
}

async fn usage(
    State(world): State<World>,
    Path(namespace): Path<String>,
    parameters: Parameters,
) -> Result<Json<Value>, StatusCode> {
    if namespace == UNMETERED {
        return Err(StatusCode::INTERNAL_SERVER_ERROR);
    }
    let (world, only, now) = (world.lock().unwrap(), selected(&parameters), ago(Span::ZERO));
    let chosen = world
        .iter()
        .filter(|((within, app), _)| *within == namespace && only.is_none_or(|only| only == app));
    let pods = chosen.flat_map(|((_, app), application)| {
        application.pods.iter().map(|(name, ready)| {
            let cpu = if *ready { application.share("cpu") } else { STARTING_CORES };
            let memory = format!("{:.0}Ki", application.share("memory") / 1024.0);
            json!({
                "metadata": { "name": name, "namespace": namespace, "labels": { "app": *app } },
                "timestamp": now,
                "window": "15s",
                "containers": [{ "name": "main", "usage": { "cpu": format!("{:.0}n", cpu * 1e9), "memory": memory } }],
            })
        })
    });
    Ok(list(0, "PodMetricsList", pods.collect()))
}

/// A load in no namespace is a node's.
async fn node_usage(State(world): State<World>) -> Json<Value> {
    let world = world.lock().unwrap();
    let nodes = world.iter().filter(|((namespace, _), _)| namespace.is_empty());
    let nodes = nodes.map(|((_, name), node)| {
        let usage = json!({ "cpu": thousandths(node.share("cpu")) });
        json!({ "metadata": { "name": name }, "timestamp": ago(Span::ZERO), "window": "15s", "usage": usage })
    });
    list(0, "NodeMetricsList", nodes.collect())
}

/// Of an application's pods, or of the Service that has its name.
async fn custom_metric(
    State(world): State<World>,
    Path((namespace, kind, name, metric)): Path<(String, String, String, String)>,
    parameters: Parameters,
) -> Result<Json<Value>, StatusCode> {
    let world = world.lock().unwrap();
    let app = selected(&parameters).unwrap_or(&name);
    let application = world.get(&(namespace.clone(), app.into())).ok_or(StatusCode::NOT_FOUND)?;
    let total = *application.loads.get(&metric).ok_or(StatusCode::NOT_FOUND)?;
    let item = |kind: &str, name: &str, value: f64| {
        json!({
            "describedObject": { "apiVersion": "/v1", "kind": kind, "namespace": namespace, "name": name },
            "metric": { "name": metric },
            "timestamp": ago(Span::ZERO),
            "value": thousandths(value),
        })
    };
    let ready = application.pods.iter().filter(|(_, ready)| *ready);
    let items = match (kind.as_str(), name.as_str()) {
        ("pods", "*") => {
            ready.map(|(pod, _)| item("Pod", pod, application.share(&metric))).collect()
        }
        ("services", _) => vec![item("Service", &name, total)],
        _ => return Err(StatusCode::NOT_FOUND),
    };
    Ok(list(1, "MetricValueList", items))
}

/// In two halves, as of a queue with two partitions.
async fn external(
    State(world): State<World>,
    Path((namespace, metric)): Path<(String, String)>,
    parameters: Parameters,
) -> Json<Value> {
    let world = world.lock().unwrap();
    let application = selected(&parameters).and_then(|app| world.get(&(namespace, app.into())));
    let halves = application.and_then(|it| it.loads.get(&metric)).into_iter().flat_map(|total| {
        ["0", "1"].map(|partition| {
            json!({
                "metricName": metric,
                "metricLabels": { "partition": partition },
                "timestamp": ago(Span::ZERO),
                "value": thousandths(total / 2.0),
            })
        })
    });
    list(2, "ExternalMetricValueList", halves.collect())
}

async fn exposition(State(world): State<World>) -> String {
    let world = world.lock().unwrap();
    let lines = world.iter().filter_map(|((_, app), application)| {
        Some(format!("backlog{{app=\"{app}\"}} {}\n", application.loads.get("backlog")?))
    });
    lines.collect()
}
