//! Trimtab on a real control plane, with no rights but those that the chart grants.

pub mod app;
mod beside_hpa;
mod chart;
pub mod cluster;
mod combined;
mod connections;
mod current;
mod health;
mod objects;
mod replacing;
mod replicas;
mod rollouts;
pub mod standin;

use std::thread::scope;

use cluster::Cluster;
use serde_json::json;

use crate::namespace::isolated;
use crate::support::run;
use crate::wait::wait_for;

pub const CONTROLLERS: &str = "deployment,replicaset,horizontalpodautoscaling";
pub const HPA_PERIOD: &str = "--horizontal-pod-autoscaler-sync-period=1s";

#[test]
#[ignore = "needs Kubernetes, Helm, Prometheus and PostgreSQL: run `cargo xtask e2e kubernetes`"]
fn on_one_control_plane() {
    isolated("kubernetes::on_one_control_plane", |folder| {
        let cluster = &Cluster::start(folder);
        let _manager = cluster.controller_manager(CONTROLLERS, &[HPA_PERIOD]);
        let kubeconfig = &cluster.install_chart("trimtab", &json!({}));
        the_chart_is_sound(cluster);

        // Each has its own namespace and controller.
        let replacement = scope(|threads| {
            threads.spawn(|| beside_hpa::run(cluster, kubeconfig));
            threads.spawn(|| objects::run(cluster));
            threads.spawn(|| health::run(cluster));
            threads.spawn(|| combined::run(cluster));
            threads.spawn(|| chart::run(cluster));
            threads.spawn(|| replicas::run(cluster));
            threads.spawn(|| rollouts::run(cluster));
            threads.spawn(|| replacing::holds_while_prometheus_is_down(cluster, kubeconfig));
            threads.spawn(|| replacing::keeps_a_rate_limit_across_a_kill(cluster, kubeconfig));
            replacing::on_cpu_and_memory(cluster, kubeconfig)
        });
        replacement.recovers_from_an_api_server_restart();
    });
}

/// The kubelets' stand-in would start a finished pod again, so it is stopped here.
#[test]
#[ignore = "needs Kubernetes: run `cargo xtask e2e kubernetes`"]
fn behind_a_proxy_and_with_finished_pods() {
    isolated("kubernetes::behind_a_proxy_and_with_finished_pods", |folder| {
        let cluster = &Cluster::start(folder);
        let _manager = cluster.controller_manager(CONTROLLERS, &[HPA_PERIOD]);
        scope(|threads| {
            threads.spawn(|| connections::run(cluster));
            current::run(cluster);
        });
    });
}

fn the_chart_is_sound(cluster: &Cluster) {
    wait_for("the chart's pod to pass the restricted standard", || {
        let pods = cluster.get("/api/v1/namespaces/trimtab/pods");
        pods["items"].get(0).map(drop).ok_or("there is none".into())
    });
    let map = cluster.get("/api/v1/namespaces/trimtab/configmaps/trimtab");
    let config = cluster.write("chart.yaml", map["data"]["config.yaml"].as_str().unwrap());
    run(&["serve", "--check", "--config", &config]).exits(0);

    for denied in [["get", "secrets"], ["update", "deployments"], ["delete", "pods"]] {
        let who = "--as=system:serviceaccount:trimtab:trimtab";
        cluster.kubectl(&["auth", "can-i", who, denied[0], denied[1]]).exits(1).says("no");
    }
}
