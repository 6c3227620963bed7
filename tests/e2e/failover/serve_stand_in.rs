//! Ray Serve's two routes for one deployment, `shop/web`. Unlike Ray, it can be told to let a call
//! land late.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub struct Serve {
    pub url: String,
    state: Shared,
    _runtime: Runtime,
}

#[derive(Default)]
struct Deployment {
    /// Each count that it has had, and from when.
    counts: Vec<(u64, Instant)>,
    holds_next: bool,
    held: Option<u64>,
}

type Shared = Arc<Mutex<Deployment>>;

async fn list(State(state): State<Shared>) -> Json<Value> {
    let count = state.lock().unwrap().counts.last().unwrap().0;
    let web = json!({ "target_num_replicas": count, "deployment_config": {}, "replicas": [] });
    let shop = json!({ "status": "RUNNING", "external_scaler_enabled": true, "deployments": { "web": web } });
    Json(json!({ "applications": { "shop": shop } }))
}

async fn scale(State(state): State<Shared>, Json(body): Json<Value>) {
    let count = body["target_num_replicas"].as_u64().unwrap();
    if std::mem::take(&mut state.lock().unwrap().holds_next) {
        state.lock().unwrap().held = Some(count);
        return std::future::pending().await;
    }
    state.lock().unwrap().counts.push((count, Instant::now()));
}

impl Serve {
    pub fn start(count: u64) -> Self {
        let state = Shared::default();
        state.lock().unwrap().counts.push((count, Instant::now()));
        let router = Router::new()
            .route("/api/serve/applications/", get(list))
            .route("/api/v1/applications/shop/deployments/web/scale", post(scale))
            .with_state(state.clone());
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { url, state, _runtime: runtime }
    }

    /// It gets no answer, and has no effect yet.
    pub fn hold_next_call(&self) {
        self.state.lock().unwrap().holds_next = true;
    }

    pub fn held_call(&self) -> Option<u64> {
        self.state.lock().unwrap().held
    }

    pub fn land_held_call(&self) {
        let count = self.held_call().unwrap();
        self.state.lock().unwrap().counts.push((count, Instant::now()));
    }

    pub fn count(&self) -> u64 {
        self.state.lock().unwrap().counts.last().unwrap().0
    }

    /// How long it had the count before this one.
    pub fn last_count_stood(&self) -> Duration {
        let state = self.state.lock().unwrap();
        let [(_, from), (_, until)] = *state.counts.last_chunk().unwrap();
        until - from
    }
}
