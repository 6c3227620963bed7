//! A platform that outlives the controller, and records every call. It speaks as Ray Serve does.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::run;
use crate::support::server::eventually;

pub const SCALERS: [&str; 4] = ["a", "b", "c", "d"];
/// A call takes effect this long before it is answered, so that many a kill falls in between.
const UNANSWERED: Duration = Duration::from_millis(60);

/// For each deployment, its first count and then the count of each call.
type Counts = Arc<Mutex<BTreeMap<String, Vec<u64>>>>;

pub struct Platform {
    counts: Counts,
    address: String,
    _runtime: Runtime,
}

async fn list(State(counts): State<Counts>) -> Json<Value> {
    let deployment = |(name, counts): (&String, &Vec<u64>)| {
        let count = counts.last();
        (
            name.clone(),
            json!({ "target_num_replicas": count, "deployment_config": {}, "replicas": [] }),
        )
    };
    let deployments: Value = counts.lock().unwrap().iter().map(deployment).collect();
    Json(json!({ "applications": { "app": { "status": "RUNNING", "deployments": deployments } } }))
}

async fn scale(State(counts): State<Counts>, Path(name): Path<String>, Json(body): Json<Value>) {
    let count = body["target_num_replicas"].as_u64().unwrap();
    counts.lock().unwrap().get_mut(&name).unwrap().push(count);
    tokio::time::sleep(UNANSWERED).await;
}

impl Platform {
    pub fn start() -> Self {
        let counts = Counts::new(Mutex::new(SCALERS.map(|name| (name.into(), vec![1])).into()));
        let router = Router::new()
            .route("/api/serve/applications/", get(list))
            .route("/api/v1/applications/app/deployments/{name}/scale", post(scale))
            .route("/load", get(async || Json(json!({ "load": 1 }))))
            .with_state(counts.clone());
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = format!("http://localhost:{}", listener.local_addr().unwrap().port());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { counts, address, _runtime: runtime }
    }

    /// If `growing`, each scaler adds one replica at every tick.
    pub fn config(&self, growing: bool) -> String {
        let rule = json!({ "when": { "load": { "above": if growing { 0 } else { 9 } } }, "add": 1, "wait_s": 0 });
        let scaler = |name| {
            let metrics = [json!({ "name": "load", "source": "load", "query": "/load" })];
            let target = json!({ "name": name, "resource": format!("app/{name}"), "max": 100_000, "metrics": metrics });
            json!({ "name": name, "policy": "steps", "platform": "ray", "tick": "200ms", "settings": { "rules": [rule] }, "targets": [target] })
        };
        let config = json!({
            "platforms": { "ray": { "ray_serve": { "address": self.address, "refresh": "100ms" } } },
            "sources": { "load": { "json": { "address": format!("{}/load", self.address) } } },
            "scalers": SCALERS.map(scaler),
        });
        config.to_string()
    }

    /// How many calls each deployment has had.
    pub fn calls(&self) -> Vec<usize> {
        self.counts.lock().unwrap().values().map(|counts| counts.len() - 1).collect()
    }

    #[track_caller]
    pub fn wait_until_all_grow(&self) {
        let before = self.calls();
        let grown = || self.calls().iter().zip(&before).all(|(now, before)| *now > before + 1);
        eventually("every scaler to grow", || grown().then_some(()));
    }

    /// Each call changed the count, and is in the history once, as the policy's own doing.
    /// `place` is the flag that says where the journal is.
    #[track_caller]
    pub fn assert_history_agrees(&self, place: [&str; 2]) {
        for name in SCALERS {
            let counts = self.counts.lock().unwrap()[name].clone();
            assert!(counts.is_sorted_by(|a, b| a + 1 == *b), "{name} was called with {counts:?}");
            let events = eventually("the last call to be on record", || {
                let history = ["history", name, "--json", "--limit", "100000", place[0], place[1]];
                let events = run(&history).exits(0).json_lines();
                (events.last()?["after"].as_u64() >= counts.last().copied()).then_some(events)
            });
            for (event, pair) in events.iter().zip(counts.windows(2)) {
                let found = json!([event["before"], event["after"], event["cause"]]);
                assert_eq!(found, json!([pair[0], pair[1], "policy"]), "{name}: {event}");
            }
        }
    }
}
