//! From a dry run beside KEDA's HPA, through the handover, and back.

use serde_json::{Value, json};

use super::{import, scaled_object, shows};
use crate::kubernetes::app::{App, serve};
use crate::kubernetes::cluster::Cluster;
use crate::support::api::Client;
use crate::support::run as trimtab;
use crate::wait::wait_for;

const NAMESPACE: &str = "adapter";
/// The HPA has `s0-kafka-Orders`, and asks for it in lower case.
const METRIC: &str = "s0-kafka-orders";

/// As KEDA makes it, with a goal of 10. Returns its path.
fn kedas_hpa(app: &App<'_>) -> String {
    let selector = json!({ "matchLabels": { "scaledobject.keda.sh/name": app.name } });
    let external = json!({
        "metric": { "name": "s0-kafka-Orders", "selector": selector },
        "target": { "type": "AverageValue", "averageValue": "10" },
    });
    let path = app.autoscale(json!({
        "metrics": [{ "type": "External", "external": external }],
        "behavior": { "scaleDown": { "stabilizationWindowSeconds": 2 } },
    }));
    let owner = json!({ "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": app.name, "uid": "1" });
    app.cluster.patch(&path, &json!({ "metadata": { "ownerReferences": [owner] } }));
    path
}

fn select(policy: &str) -> Value {
    let rules = json!({ "selectPolicy": policy });
    json!({ "spec": { "behavior": { "scaleUp": rules, "scaleDown": rules } } })
}

pub fn run(cluster: &Cluster, kubeconfig: &str) {
    cluster.namespace(NAMESPACE);
    let apps = ["same", "other"].map(|name| App::create(cluster, NAMESPACE, name, 2));
    apps.iter().for_each(|app| app.load(METRIC, 20.0));
    let [_, hpa] = apps.each_ref().map(kedas_hpa);
    // The first takes its goal from the HPA. The second has twice the HPA's, and so disagrees.
    let objects = [("same", json!({})), ("other", json!({ "lagThreshold": "20" }))].map(
        |(name, metadata)| {
            scaled_object(NAMESPACE, name, json!({ "type": "kafka", "metadata": metadata }))
        },
    );
    let data_dir = format!("{}/{NAMESPACE}.yaml.data", cluster.folder.display());

    let server = serve(cluster, NAMESPACE, &import(&objects, &["--dry-run"], kubeconfig));
    shows(&Client::local(&data_dir), "adapter.same", "wants 2");
    apps.iter().for_each(|app| app.load(METRIC, 40.0));
    apps.iter().for_each(|app| app.reaches(4));
    let agreement = ["agreement", "--data-dir", &data_dir, "--min-time", "5s", "--grace", "15s"];
    wait_for("one of the two to be ready", || {
        let report = trimtab(&agreement).stdout;
        let lines =
            ["wanted 2, and the count was 4", "wanted fewer replicas", "1 of 2 scalers are ready"];
        lines.iter().all(|line| report.contains(line)).then(|| eprintln!("{report}")).ok_or(report)
    });
    trimtab(&agreement).exits(1);
    trimtab(&[&agreement[..], &["adapter.same"]].concat()).exits(0);
    drop(server);

    let _server = serve(cluster, NAMESPACE, &import(&objects, &[], kubeconfig));
    let (client, app) = (Client::local(&data_dir), &apps[1]);
    shows(&client, "adapter.other", "paused-scale-in");
    app.stays_at(4);
    cluster.patch(&hpa, &select("Disabled"));
    // The HPA would want twice as many at each of these loads, and never 0.
    for (load, count) in [(40.0, 2), (0.0, 0), (60.0, 3)] {
        app.load(METRIC, load);
        app.reaches(count);
        app.stays_at(count);
    }
    cluster.patch(&hpa, &json!({ "spec": { "maxReplicas": 5 } }));
    app.load(METRIC, 200.0);
    app.reaches(5);
    app.stays_at(5);
    shows(
        &client,
        "adapter.other",
        "max is 5, within the bounds of the HorizontalPodAutoscaler `other`",
    );
    let causes = client.column("/v1/scalers/adapter.other/history", 100, "cause");
    assert_eq!(causes.iter().filter(|cause| **cause == "outside").count(), 1, "{causes:?}");

    cluster.patch(&hpa, &json!({ "spec": { "maxReplicas": 20 } }));
    app.load(METRIC, 60.0);
    app.reaches(3);
    cluster.patch(&hpa, &select("Max"));
    app.reaches(6);
    app.stays_at(6);

    let exported = trimtab(&["export", &format!("{}/{NAMESPACE}.yaml", cluster.folder.display())]);
    let file = cluster.write("exported.yaml", exported.exits(1).stdout);
    cluster.kubectl(&["apply", "--dry-run=server", "-f", &file]).exits(0);
    cluster.delete(&hpa);
    shows(&client, "adapter.other", "KEDA has no HPA");
}
