//! What an HPA's user needs of its replacement, and what the HPA does not give.

use std::process::Command;

use serde_json::{Value, json};
use trimtab_input::Document;

use super::app::{App, GIB, config, serve, utilization};
use super::cluster::{Cluster, Process};
use super::standin::EXPORTER;
use crate::support::run;
use crate::support::server::Server;
use crate::wait::wait_for;

const PROMETHEUS: &str = "127.0.0.1:9090";
/// What keeps one pod at the imported goals: 65% of half a core, and 72% of 1 GiB.
const CPU: f64 = 0.325;
const MEMORY: f64 = 0.72 * GIB;

#[track_caller]
fn logs(server: &Server, text: &str) {
    wait_for(&format!("the log to say {text:?}"), || {
        server.log().contains(text).then_some(()).ok_or("it does not".into())
    });
}

pub struct Replacement<'a> {
    predictor: App<'a>,
    server: Server,
}

/// KServe itself is not installed: the Deployment is made as KServe makes it.
pub fn on_cpu_and_memory<'a>(cluster: &'a Cluster, kubeconfig: &str) -> Replacement<'a> {
    let imported =
        run(&["import", "tests/inputs/import/kserve-cpu-and-memory.yaml"]).exits(0).stdout;
    let mut scaler = Document::parse("imported", &imported).unwrap().value()["scalers"][0].take();
    // Only the pace is the test's own.
    scaler["platform"] = "kubernetes".into();
    scaler["tick"] = "1s".into();
    scaler["settings"]["downscale_stabilization_s"] = 4.into();

    cluster.namespace("models");
    let predictor = App::create(cluster, "models", "tagger-predictor", 2);
    let label = |app: &App<'_>, service: &str| {
        let labels =
            json!({ "serving.kserve.io/inferenceservice": service, "component": "predictor" });
        app.patch(json!({ "metadata": { "labels": labels } }));
    };
    let class = |class: &str| {
        let annotations = json!({ "serving.kserve.io/autoscalerClass": class });
        predictor.patch(json!({ "metadata": { "annotations": annotations } }));
    };
    label(&predictor, "tagger");
    class("none");
    let serverless = App::create(cluster, "models", "chat-predictor-00001-deployment", 0);
    label(&serverless, "chat");
    serverless.patch(
        json!({ "metadata": { "labels": { "serving.knative.dev/revision": "chat-00001" } } }),
    );
    let mut chat = serverless.scaler(&json!({}));
    chat["targets"][0]["resource"] = "models/isvc/chat".into();

    let load = |cpu: f64, memory: f64| {
        predictor.load("cpu", cpu * CPU);
        predictor.load("memory", memory * MEMORY);
    };
    load(0.5, 2.8);
    predictor.reaches(2);
    let server = serve(cluster, "models", &config(kubeconfig, &[scaler, chat]));
    logs(&server, "Knative owns its Deployment");
    logs(&server, "KServe resets the count; set it to `external`");
    predictor.stays_at(2);

    class("external");
    predictor.reaches(3);
    load(4.8, 0.5);
    predictor.reaches(5);
    // Memory rises before cpu falls, so that they are never both low.
    load(4.8, 4.8);
    load(0.5, 4.8);
    predictor.stays_at(5);
    load(4.8, 4.8);
    load(4.8, 0.5);
    predictor.stays_at(5);
    load(0.5, 1.9);
    predictor.reaches(2);
    Replacement { predictor, server }
}

impl Replacement<'_> {
    pub fn recovers_from_an_api_server_restart(self) {
        let Self { predictor, server } = self;
        predictor.cluster.kill_api_server();
        logs(&server, "`predictor` cannot be read: cannot watch");
        predictor.load("memory", 3.8 * MEMORY);
        assert_eq!(server.get("/healthz").0, 200);
        predictor.cluster.start_api_server();
        predictor.reaches(4);
    }
}

pub fn holds_while_prometheus_is_down(cluster: &Cluster, kubeconfig: &str) {
    let scrape = json!({ "job_name": "queue", "static_configs": [{ "targets": [EXPORTER] }] });
    let settings = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [scrape] });
    let settings = cluster.write("prometheus.yaml", settings.to_string());
    let start_prometheus = |data: &str| {
        let program = std::env::var_os("TRIMTAB_E2E_PROMETHEUS").expect("run `cargo xtask e2e`");
        let mut command = Command::new(program);
        command.env_clear().args(["--config.file", &settings, "--web.listen-address", PROMETHEUS]);
        command.arg("--storage.tsdb.path").arg(cluster.folder.join(data));
        Process::start(&mut command, cluster.folder.join("prometheus.log"))
    };
    let prometheus = start_prometheus("prometheus-1");

    cluster.namespace("queue");
    let worker = App::create(cluster, "queue", "worker", 1);
    worker.load("backlog", 38.0);
    let goal = json!({ "type": "AverageValue", "averageValue": "10" });
    let backlog = json!({ "type": "External", "external": { "metric": { "name": "backlog" }, "target": goal } });
    // Memory is idle throughout, and would take it to 1.
    let metrics = [backlog, utilization("memory", 50)];
    let mut scaler = worker.scaler(&json!({ "metrics": metrics, "downscale_stabilization_s": 0 }));
    scaler["targets"][0]["metrics"] = json!([
        { "name": "backlog", "source": "prometheus", "query": "sum(backlog{app=\"worker\"})", "window": "0s" },
        { "name": "memory" },
    ]);
    let mut config = config(kubeconfig, &[scaler]);
    let address = format!("http://{PROMETHEUS}");
    config["sources"] = json!({ "prometheus": { "prometheus": { "address": address } } });
    let server = serve(cluster, "queue", &config);
    worker.reaches(4);

    let missing = || server.log().matches("the metric `backlog` is missing").count();
    let before = missing();
    drop(prometheus);
    worker.load("backlog", 18.0);
    wait_for("Prometheus to be missed", || (missing() > before).then_some(()).ok_or(server.log()));
    worker.stays_at(4);

    // With no data, its first answers are empty, which is not zero either.
    let _prometheus = start_prometheus("prometheus-2");
    worker.reaches(2);
    assert!(!server.log().contains("after=1"), "{}", server.log());
}

pub fn keeps_a_rate_limit_across_a_kill(cluster: &Cluster, kubeconfig: &str) {
    cluster.namespace("paced");
    let apps = ["by-policy", "by-guardrail"].map(|name| App::create(cluster, "paced", name, 2));
    let policy = json!({ "type": "Pods", "value": 1, "periodSeconds": 1800 });
    let metrics = [utilization("cpu", 50)];
    let behavior = json!({ "scaleUp": { "policies": [policy] } });
    let mut scalers: [Value; 2] = [
        apps[0].scaler(&json!({ "metrics": metrics, "behavior": behavior })),
        apps[1].scaler(&json!({ "metrics": metrics })),
    ];
    scalers[1]["targets"][0]["guardrails"] =
        json!({ "up": { "rate": { "replicas": 1, "per": "30m" } } });
    apps.iter().for_each(|app| app.load("cpu", 1.45));

    let server = serve(cluster, "paced", &config(kubeconfig, &scalers));
    apps.iter().for_each(|app| app.reaches(3));
    drop(server);

    // A scaler with no limit shows when the new controller is at work.
    let witness = App::create(cluster, "paced", "witness", 2);
    witness.load("cpu", 1.45);
    let all = [&scalers[..], &[witness.scaler(&json!({ "metrics": metrics }))]].concat();
    let _server = serve(cluster, "paced", &config(kubeconfig, &all));
    witness.reaches(6);
    apps.iter().for_each(|app| app.stays_at(3));
}
