//! The `prometheus` triggers of tests/inputs/import, on simulated fleets and a real Prometheus.

use std::fs;
use std::path::Path;
use std::process::Command;

use axum::Router;
use serde_json::json;
use tokio::runtime::Runtime;
use trimtab_input::Document;
use trimtab_platforms::Clock;

use super::shows;
use crate::kubernetes::cluster::Process;
use crate::support::api::Client;
use crate::support::run as trimtab;
use crate::support::server::Server;
use crate::wait::wait_for;

const EXPORTER: &str = "127.0.0.1:22100";
/// Each input, the count that it starts at, and the one that KEDA would reach.
const CASES: [(&str, u64, u64); 6] = [
    ("keda-idle-zero", 0, 8),
    ("keda-or-vector0", 1, 8),
    ("keda-idle-latency-nan", 7, 1),
    ("keda-lagging-exporter", 1, 8),
    ("keda-activation", 1, 0),
    ("keda-fallback", 0, 4),
];

async fn page() -> String {
    let now = Clock::system().now().0;
    format!(
        "busy_queue 80\njobs_waiting{{queue=\"mail\"}} 80\ncloud_backlog{{sub=\"orders\"}} 80 {}\n\
         ttft_seconds_bucket{{le=\"2\"}} 30\nttft_seconds_bucket{{le=\"+Inf\"}} 30\n\
         probe_requests_total {}\n",
        now - 150_000,
        now / 1000
    )
}

pub fn run(folder: &Path) {
    let exporter = Runtime::new().unwrap();
    let listener = exporter.block_on(tokio::net::TcpListener::bind(EXPORTER)).unwrap();
    exporter.spawn(axum::serve(listener, Router::new().fallback(page)).into_future());
    let job = json!({ "job_name": "app", "static_configs": [{ "targets": [EXPORTER] }] });
    let scraping = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] });
    fs::write(folder.join("prometheus.yml"), scraping.to_string()).unwrap();
    let mut prometheus = Command::new(std::env::var_os("TRIMTAB_E2E_PROMETHEUS").unwrap());
    prometheus.current_dir(folder).args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=tsdb",
        "--web.listen-address=127.0.0.1:22090",
    ]);
    let _prometheus = Process::start(&mut prometheus, folder.join("prometheus.log"));

    let (mut config, mut scalers) = (json!({ "sources": {} }), Vec::new());
    for (name, initial, _) in CASES {
        let ran = trimtab(&["import", &format!("tests/inputs/import/{name}.yaml")]).exits(0);
        let mut imported = Document::parse(name, &ran.stdout).unwrap().value();
        config["platforms"][name] =
            json!({ "simulated": { "initial_replicas": initial, "start_up": "1s" } });
        config["sources"]
            .as_object_mut()
            .unwrap()
            .append(imported["sources"].as_object_mut().unwrap());
        let mut scaler = imported["scalers"][0].take();
        (scaler["name"], scaler["platform"], scaler["tick"]) =
            (name.into(), name.into(), "1s".into());
        scalers.push(scaler);
    }
    config["scalers"] = scalers.into();
    let [file, data_dir] =
        ["triggers.yaml", "triggers.data"].map(|it| folder.join(it).display().to_string());
    fs::write(&file, config.to_string()).unwrap();
    let _server = Server::serve(&file, &data_dir, &[]);
    let client = Client::local(&data_dir);
    let reaches = |name: &str, count: u64| {
        wait_for(&format!("{name} to reach {count}"), || {
            let target = client.get(&format!("/v1/scalers/{name}"))["targets"][0].take();
            (target["counts"]["desired"] == count).then_some(()).ok_or(target.to_string())
        });
    };
    CASES.iter().for_each(|(name, _, right)| reaches(name, *right));
    shows(&client, "keda-idle-latency-nan", "\"ok\"");

    drop(exporter);
    shows(&client, "keda-idle-zero", "no series");
    reaches("keda-idle-zero", 8);
}
