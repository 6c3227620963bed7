//! What the demo sets up through the API, as a user would: an upload that misbehaves, and a shadow.

use anyhow::ensure;
use axum::body::{Body, to_bytes};
use axum::http::{Request, header};
use serde_json::json;
use tower::ServiceExt;
use trimtab_server::api::Api;

use super::PLATFORM;

const RUNAWAY: &[u8] = include_bytes!("../../../../../tests/policies/misbehave/policy.wasm");
const MAX_REFUSAL_BYTES: usize = 64 * 1024;

pub async fn set(api: &Api, token: &str) -> anyhow::Result<()> {
    let router = trimtab_server::http::router(api.clone());
    let post = async |path: &str, body: Body| {
        let request = Request::post(path).header(header::AUTHORIZATION, format!("Bearer {token}"));
        let (head, reply) = router.clone().oneshot(request.body(body)?).await?.into_parts();
        let reply = to_bytes(reply, MAX_REFUSAL_BYTES).await.unwrap_or_default();
        ensure!(head.status.is_success(), "{path}: {}", String::from_utf8_lossy(&reply));
        Ok(())
    };

    let upload = "/v1/policies/runaway/versions?note=Loops+until+its+fuel+is+gone";
    post(upload, RUNAWAY.into()).await?;
    let scaler = json!({
        "name": "thumbnails",
        "policy": "runaway",
        "platform": PLATFORM,
        "tick": "1m",
        "settings": {"do": "loop"},
        "limits": {"fuel": 1_000_000},
        "fallback": {"policy": "ray-serve", "settings": {"target_ongoing_requests": 10}},
        "targets": [{"name": "workers", "min": 1, "max": 12}],
    });
    post("/v1/scalers", scaler.to_string().into()).await?;
    let shadow = json!({
        "policy": "knative",
        "settings": {
            "metric": "ongoing_requests",
            "target": 8,
            "target_utilization_percentage": 100,
            "scale_down_delay_s": 240,
        },
    });
    post("/v1/scalers/search/shadow", shadow.to_string().into()).await
}
