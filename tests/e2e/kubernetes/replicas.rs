//! The chart with PostgreSQL, and Scaler objects among replicas.

use serde_json::{Value, json};

use super::app::{App, GIB, config, utilization};
use super::cluster::Cluster;
use crate::postgres::rig::Postgres;
use crate::support::server::Server;
use crate::support::trimtab;
use crate::wait::wait_for;

const RELEASE: &str = "trimtab-pair";
const NAMESPACE: &str = "pair";
const SCALERS: &str = "/apis/trimtab.dev/v1/namespaces/pair/scalers";

pub fn run(cluster: &Cluster) {
    cluster.namespace(NAMESPACE);
    cluster
        .helm(RELEASE, &json!({ "replicas": 2 }), &["template", "trimtab"])
        .exits(1)
        .says("needs PostgreSQL");
    let values =
        json!({ "replicas": 2, "postgres": { "secret": "store" }, "namespaces": [NAMESPACE] });
    let mut config = config(&cluster.install_chart(RELEASE, &values), &[]);
    config["platforms"]["kubernetes"]["kubernetes"]["crd"] = true.into();
    config["platforms"]["kubernetes"]["kubernetes"]["namespaces"] = json!([NAMESPACE]);
    let pods = the_chart_is_sound(cluster);

    let postgres = Postgres::start();
    let url = cluster.write("pair.url", postgres.create("pair"));
    let config = cluster.write("pair.yaml", config.to_string());
    let [mut first, second] = [0, 1].map(|index| {
        // With the pod's own arguments, as far as they can be had without a kubelet.
        let name = pods[index]["metadata"]["name"].as_str().unwrap();
        let arguments = pods[index]["spec"]["containers"][0]["args"].as_array().unwrap();
        let arguments = arguments.iter().map(|it| it.as_str().unwrap());
        let arguments = arguments.filter(|it| !it.starts_with("--listen")).map(|it| {
            it.replace("/etc/trimtab/config.yaml", &config)
                .replace("/etc/trimtab-store/url", &url)
                .replace("/var/lib/trimtab/data", &format!("{config}.{index}"))
                .replace("$(POD_IP)", "127.0.0.1")
                .replace("$(POD_NAME)", name)
        });
        Server::start(trimtab().args(arguments))
    });

    let apps = ["one", "two"].map(|name| App::create(cluster, NAMESPACE, name, 2));
    for app in &apps {
        app.load("memory", GIB);
        let target = json!({ "name": "app", "resource": format!("deploy/{}", app.name), "max": 6 });
        let settings = json!({ "metrics": [utilization("memory", 50)] });
        create(
            cluster,
            &app.name,
            json!({ "policy": "hpa", "tick": "1s", "settings": settings, "targets": [target] }),
        );
    }
    create(
        cluster,
        "bad",
        json!({ "policy": "none", "targets": [{ "name": "app", "resource": "deploy/bad", "max": 6 }] }),
    );
    wait_for("a lease at each replica", || {
        let has_one = |it: &Server| it.get("/metrics").1.contains("\ntrimtab_leases 1\n");
        (has_one(&first) && has_one(&second)).then_some(()).ok_or("not yet".into())
    });
    grow(cluster, &apps, 3);
    assert_eq!(first.stop(), Some(0));
    grow(cluster, &apps, 4);

    let bad = cluster.get(&format!("{SCALERS}/bad"));
    assert_eq!(bad["status"]["conditions"][0]["reason"], "Invalid");
    wait_for("one Event for each change", || {
        let events = cluster
            .get(&format!("/api/v1/namespaces/{NAMESPACE}/events?fieldSelector=reason=Scaled"));
        let count = events["items"].as_array().unwrap().len();
        (count == 4).then_some(()).ok_or(format!("there are {count}"))
    });
}

/// Returns its pods.
fn the_chart_is_sound(cluster: &Cluster) -> Value {
    let pods = wait_for("the chart's two pods", || {
        let pods = cluster.get(&format!("/api/v1/namespaces/{RELEASE}/pods"))["items"].clone();
        pods.get(1).is_some().then_some(pods).ok_or("there are fewer".into())
    });
    let claims = cluster.get(&format!("/api/v1/namespaces/{RELEASE}/persistentvolumeclaims"));
    assert_eq!(claims["items"], json!([]));
    let deployment =
        cluster.get(&format!("/apis/apps/v1/namespaces/{RELEASE}/deployments/trimtab"));
    assert_eq!(deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    let budget =
        cluster.get(&format!("/apis/policy/v1/namespaces/{RELEASE}/poddisruptionbudgets/trimtab"));
    assert_eq!(budget["spec"]["selector"], deployment["spec"]["selector"]);
    pods
}

fn create(cluster: &Cluster, name: &str, spec: Value) {
    let object = json!({ "apiVersion": "trimtab.dev/v1", "kind": "Scaler", "metadata": { "name": name }, "spec": spec });
    cluster.create(SCALERS, &object);
}

fn grow(cluster: &Cluster, apps: &[App<'_>], count: u64) {
    apps.iter().for_each(|app| app.load("memory", (count as f64 - 0.2) * 0.5 * GIB));
    for app in apps {
        app.reaches(count);
        wait_for("its status", || {
            let status = cluster.get(&format!("{SCALERS}/{}", app.name))["status"].clone();
            (status["targets"][0]["replicas"] == count).then_some(()).ok_or(status.to_string())
        });
    }
}
