//! A Deployment under test, and the controller that scales it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::support::server::Server;
use crate::wait::{POLL, wait_for};

pub const GIB: f64 = (1 << 30) as f64;
/// Several ticks, of ours and of the HPA's.
pub const A_WHILE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct App<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
    pub name: String,
}

impl<'a> App<'a> {
    /// Each pod asks for half a core and 1 GiB.
    pub fn create(cluster: &'a Cluster, namespace: &'a str, name: &str, replicas: u32) -> Self {
        let container = json!({
            "name": "main",
            "image": "none",
            "resources": { "requests": { "cpu": "500m", "memory": "1Gi" } },
        });
        let spec = json!({
            "replicas": replicas,
            "selector": { "matchLabels": { "app": name } },
            "strategy": { "rollingUpdate": { "maxSurge": 1, "maxUnavailable": 0 } },
            "template": { "metadata": { "labels": { "app": name } }, "spec": { "containers": [container] } },
        });
        let deployment = json!({ "metadata": { "name": name }, "spec": spec });
        cluster.create(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"), &deployment);
        Self { cluster, namespace, name: name.into() }
    }

    pub fn path(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments/{}", self.namespace, self.name)
    }

    pub fn patch(&self, patch: Value) {
        self.cluster.patch(&self.path(), &patch);
    }

    pub fn load(&self, metric: &str, total: f64) {
        self.cluster.standin.load(self.namespace, &self.name, metric, total);
    }

    pub fn replicas(&self) -> u64 {
        self.cluster.get(&self.path())["spec"]["replicas"].as_u64().unwrap()
    }

    /// Waits for the count, and for that many ready pods.
    #[track_caller]
    pub fn reaches(&self, count: u64) {
        wait_for(&format!("{} to have {count} replicas", self.name), || {
            match (self.replicas(), self.cluster.standin.ready(self.namespace, &self.name)) {
                (replicas, ready) if replicas == count && ready as u64 == count => Ok(()),
                (replicas, ready) => Err(format!("it has {replicas}, and {ready} are ready")),
            }
        });
    }

    #[track_caller]
    pub fn stays_at(&self, count: u64) {
        let began = Instant::now();
        while began.elapsed() < A_WHILE {
            assert_eq!(self.replicas(), count, "{} moved", self.name);
            sleep(POLL);
        }
    }

    /// Gives it a real HPA, from 1 to 20 replicas, and returns that one's path.
    pub fn autoscale(&self, mut spec: Value) -> String {
        spec["scaleTargetRef"] =
            json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": self.name });
        spec["maxReplicas"] = 20.into();
        let hpas =
            format!("/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers", self.namespace);
        self.cluster.create(&hpas, &json!({ "metadata": { "name": self.name }, "spec": spec }));
        format!("{hpas}/{}", self.name)
    }

    /// A scaler for the config, from 1 to 20 replicas.
    pub fn scaler(&self, settings: &Value) -> Value {
        let resource = format!("{}/deployment/{}", self.namespace, self.name);
        json!({
            "name": self.name,
            "policy": "hpa",
            "settings": settings,
            "platform": "kubernetes",
            "tick": "1s",
            "targets": [{ "name": "app", "resource": resource, "max": 20 }],
        })
    }
}

/// An entry of an HPA's `metrics`.
pub fn utilization(resource: &str, percent: u32) -> Value {
    let target = json!({ "type": "Utilization", "averageUtilization": percent });
    json!({ "type": "Resource", "resource": { "name": resource, "target": target } })
}

pub fn config(kubeconfig: &str, scalers: &[Value]) -> Value {
    let platform = json!({ "kubeconfig": kubeconfig, "refresh": "500ms" });
    json!({ "platforms": { "kubernetes": { "kubernetes": platform } }, "scalers": scalers })
}

/// Controllers with one name have one journal.
pub fn serve(cluster: &Cluster, name: &str, config: &Value) -> Server {
    let file = cluster.write(&format!("{name}.yaml"), config.to_string());
    Server::serve(&file, &format!("{file}.data"), &[])
}
