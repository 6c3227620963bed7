//! Imported ScaledObjects on real queues, a real Prometheus and a real control plane. KEDA itself
//! does not run: a test makes the HPA that KEDA would.

mod adapter;
mod aws;
mod brokers;
mod prometheus;
mod queues;

use std::thread::scope;

use serde_json::{Value, json};
use trimtab_input::Document;

use crate::kubernetes::cluster::Cluster;
use crate::kubernetes::{CONTROLLERS, HPA_PERIOD};
use crate::namespace::isolated;
use crate::support::api::Client;
use crate::support::{Scratch, run};
use crate::wait::wait_for;

#[test]
#[ignore = "needs Kubernetes, Redis, RabbitMQ, moto and Prometheus: run `cargo xtask e2e keda`"]
fn takes_over() {
    isolated("keda::takes_over", |folder| {
        let cluster = &Cluster::start(folder);
        let _manager = cluster.controller_manager(CONTROLLERS, &[HPA_PERIOD]);
        let kubeconfig = &cluster.install_chart("trimtab", &json!({}));
        scope(|threads| {
            threads.spawn(|| queues::run(cluster, kubeconfig));
            threads.spawn(|| adapter::run(cluster, kubeconfig));
            threads.spawn(|| prometheus::run(folder));
            aws::signs_for_managed_prometheus(folder);
        });
    });
}

/// With short waits, from 0 to 10 replicas.
fn scaled_object(namespace: &str, name: &str, trigger: Value) -> Value {
    let behavior = json!({ "scaleDown": { "stabilizationWindowSeconds": 2 } });
    let spec = json!({
        "scaleTargetRef": { "name": name },
        "maxReplicaCount": 10,
        "pollingInterval": 1,
        "cooldownPeriod": 3,
        "advanced": { "horizontalPodAutoscalerConfig": { "behavior": behavior } },
        "triggers": [trigger],
    });
    let metadata = json!({ "name": name, "namespace": namespace });
    json!({ "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata, "spec": spec })
}

fn import(objects: &[Value], flags: &[&str], kubeconfig: &str) -> Value {
    let scratch = Scratch::new();
    let file = scratch.write("objects.json", json!(objects).to_string());
    let ran = run(&[&["import", &file], flags].concat()).exits(0);
    let mut config = Document::parse("config", &ran.stdout).unwrap().value();
    config["platforms"]["kubernetes"]["kubernetes"]["kubeconfig"] = kubeconfig.into();
    config
}

/// Waits until what the API says of a scaler has `text` in it.
#[track_caller]
fn shows(client: &Client, scaler: &str, text: &str) {
    wait_for(&format!("{scaler} to show {text}"), || {
        let detail = client.get(&format!("/v1/scalers/{scaler}"));
        let seen = json!([detail["health"], detail["trouble"], detail["last_tick"]["verdicts"]])
            .to_string();
        seen.contains(text).then_some(()).ok_or(seen)
    });
}
