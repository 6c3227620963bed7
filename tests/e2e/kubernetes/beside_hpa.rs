//! The `hpa` policy and the real HPA controller, each with its own Deployment under the same load.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::app::{App, config, serve, utilization};
use super::cluster::Cluster;
use super::standin::STUCK;
use crate::wait::{PATIENCE, POLL, wait_for};

const NAMESPACE: &str = "twins";
/// The cores that keep one pod at a goal of 50%.
const POD: f64 = 0.25;
const UP_WINDOW: Duration = Duration::from_secs(10);
const DOWN_WINDOW: Duration = Duration::from_secs(16);

/// Ours, then the HPA's.
struct Twins<'a> {
    apps: [App<'a>; 2],
    metric: &'static str,
    scaler: Value,
}

impl<'a> Twins<'a> {
    /// `settings` makes an HPA's `metrics` and `behavior` for an application, by its name.
    fn new(
        cluster: &'a Cluster,
        name: &str,
        (replicas, metric, load): (u32, &'static str, f64),
        query: Option<&str>,
        settings: impl Fn(&str) -> Value,
    ) -> Self {
        let apps = ["ours", "hpa"]
            .map(|whose| App::create(cluster, NAMESPACE, &format!("{name}-{whose}"), replicas));
        for app in &apps {
            app.load(metric, load);
            app.reaches(replicas.into());
        }
        apps[1].autoscale(settings(&apps[1].name));
        let mut scaler = apps[0].scaler(&settings(&apps[0].name));
        if let Some(query) = query {
            let metric = json!({ "name": metric, "query": query, "window": "0s", "across": "sum" });
            scaler["targets"][0]["metrics"] = json!([metric]);
        }
        Self { apps, metric, scaler }
    }

    fn each(&self, act: impl Fn(&App<'_>) + Sync) {
        scope(|threads| self.apps.iter().for_each(|app| drop(threads.spawn(|| act(app)))));
    }

    /// Both must go through just these counts, and the first change must take at least `delay`.
    fn follow(&self, load: f64, counts: &[u64], delay: Duration) {
        self.each(|app| {
            let (began, mut seen) = (Instant::now(), vec![app.replicas()]);
            app.load(self.metric, load);
            while seen != counts {
                assert!(counts.starts_with(&seen), "{} went {seen:?}, not {counts:?}", app.name);
                assert!(began.elapsed() < PATIENCE, "{} stopped at {seen:?}", app.name);
                sleep(POLL / 2);
                seen.push(app.replicas());
                seen.dedup();
                assert!(seen.len() == 1 || began.elapsed() >= delay, "{} did not wait", app.name);
            }
            eprintln!("{:5.1}s for {} to go {seen:?}", began.elapsed().as_secs_f64(), app.name);
            app.stays_at(counts[counts.len() - 1]);
        });
    }
}

pub fn run(cluster: &Cluster, kubeconfig: &str) {
    cluster.namespace(NAMESPACE);
    let windows = Twins::new(cluster, "windows", (2, "cpu", 1.9 * POD), None, |_| {
        let pace = |window: Duration, pods: u32| {
            let policy = json!({ "type": "Pods", "value": pods, "periodSeconds": 6 });
            json!({ "stabilizationWindowSeconds": window.as_secs(), "policies": [policy] })
        };
        let behavior = json!({ "scaleUp": pace(UP_WINDOW, 3), "scaleDown": pace(DOWN_WINDOW, 2) });
        json!({ "metrics": [utilization("cpu", 50)], "behavior": behavior })
    });
    let rollout = Twins::new(
        cluster,
        "rollout",
        (4, "cpu", 3.8 * POD),
        None,
        |_| json!({ "metrics": [utilization("cpu", 50)] }),
    );
    let goal = json!({ "type": "AverageValue", "averageValue": "10" });
    let one = |kind: &str, source: Value| {
        let behavior = json!({ "scaleDown": { "stabilizationWindowSeconds": 8 } });
        json!({ "metrics": [{ "type": kind, kind.to_lowercase(): source }], "behavior": behavior })
    };
    let start = (2, "requests", 19.0);
    let pods = Twins::new(cluster, "pods", start, Some("pods/requests"), |_| {
        one("Pods", json!({ "metric": { "name": "requests" }, "target": goal }))
    });
    let query = Some("object/Service/object-ours/requests");
    let object = Twins::new(cluster, "object", start, query, |app| {
        let service = json!({ "apiVersion": "v1", "kind": "Service", "name": app });
        one(
            "Object",
            json!({ "describedObject": service, "metric": { "name": "requests" }, "target": goal }),
        )
    });
    let query = Some("external/requests?app=external-ours");
    let external = Twins::new(cluster, "external", start, query, |app| {
        let metric = json!({ "name": "requests", "selector": { "matchLabels": { "app": app } } });
        one("External", json!({ "metric": metric, "target": goal }))
    });

    let scalers = [&windows, &rollout, &pods, &object, &external].map(|it| it.scaler.clone());
    let _server = serve(cluster, NAMESPACE, &config(kubeconfig, &scalers));
    scope(|threads| {
        threads.spawn(|| {
            windows.follow(1.9 * POD, &[2], Duration::ZERO);
            // A window is counted from the last tick before the load changed, which may be late.
            windows.follow(6.6 * POD, &[2, 5, 7], UP_WINDOW / 2);
            windows.follow(2.8 * POD, &[7, 5, 3], DOWN_WINDOW / 2);
        });
        threads.spawn(|| through_a_rollout(&rollout));
        for twins in [&pods, &object, &external] {
            threads.spawn(|| {
                twins.follow(47.0, &[2, 5], Duration::ZERO);
                twins.follow(28.0, &[5, 3], Duration::from_secs(4));
            });
        }
    });
}

/// A new pod that burns cpu and is not ready is no reason to grow. More load still is.
fn through_a_rollout(twins: &Twins<'_>) {
    let label = |app: &App<'_>, stuck: Option<&str>| {
        let labels = json!({ STUCK: stuck, "version": "2" });
        app.patch(json!({ "spec": { "template": { "metadata": { "labels": labels } } } }));
    };
    twins.each(|app| {
        label(app, Some("yes"));
        let path = format!(
            "/apis/metrics.k8s.io/v1beta1/namespaces/{NAMESPACE}/pods?labelSelector=app%3D{}",
            app.name
        );
        wait_for("the new pod's cpu", || {
            let measured = app.cluster.get(&path)["items"].as_array().unwrap().len();
            (measured == 5).then_some(()).ok_or(format!("{measured} pods are measured"))
        });
        app.stays_at(4);
    });
    twins.follow(7.6 * POD, &[4, 8], Duration::ZERO);
    twins.each(|app| {
        label(app, None);
        app.reaches(8);
        app.stays_at(8);
    });
}
