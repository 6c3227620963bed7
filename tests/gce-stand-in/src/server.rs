//! The two ways in: HTTP on loopback, and a plain call.

use std::collections::BTreeMap;
use std::future::pending;
use std::net::TcpListener;
use std::thread::JoinHandle;

use async_trait::async_trait;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::{Json, Router};
use serde_json::Value;
use tokio::sync::oneshot;
use trimtab_platforms::gce::{Api, ApiRequest};
use trimtab_platforms::http::{HttpError, Reply};

use crate::routes::error;
use crate::{StandIn, TOKEN};

/// Stops serving when it is dropped.
pub struct Server {
    /// For the platform's `address`.
    pub address: String,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}

impl StandIn {
    /// Serves on a free port of loopback, from a thread of its own.
    pub fn serve(&self) -> Server {
        self.world.lock().exchanges = Some(Vec::new());
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        listener.set_nonblocking(true).expect("a socket can be non-blocking");
        let address = format!("http://{}", listener.local_addr().expect("it is bound"));
        let routes = Router::new().fallback(handle).with_state(self.clone());
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime can be made").block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).expect("it is a socket");
                tokio::spawn(axum::serve(listener, routes).into_future());
                _ = stopped.await;
            });
        });
        Server { address, running: Some((stop, thread)) }
    }

    async fn ask(
        &self,
        method: &Method,
        path: &str,
        query: BTreeMap<String, String>,
        body: Value,
    ) -> (u16, Value) {
        match self.with(|world| world.answer(method.as_str(), path, query, body)) {
            Some(answer) => answer,
            None => pending().await,
        }
    }
}

fn status_code(status: u16) -> StatusCode {
    StatusCode::from_u16(status).expect("the stand-in's statuses are real ones")
}

async fn handle(
    State(stand_in): State<StandIn>,
    method: Method,
    uri: Uri,
    Query(query): Query<BTreeMap<String, String>>,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, Json<Value>) {
    let bearer = format!("Bearer {TOKEN}");
    let (status, answer) = if headers.get(header::AUTHORIZATION).is_none_or(|it| it != &bearer) {
        error(401, "authError")
    } else if method == Method::POST && !headers.contains_key(header::CONTENT_LENGTH) {
        error(411, "lengthRequired")
    } else {
        let body = serde_json::from_slice(&body).unwrap_or_default();
        stand_in.ask(&method, uri.path().trim_start_matches('/'), query, body).await
    };
    (status_code(status), Json(answer))
}

#[async_trait]
impl Api for StandIn {
    async fn send(&self, request: ApiRequest<'_>) -> Result<Reply, HttpError> {
        let ApiRequest { method, path, query, body } = request;
        let query = query.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        let (status, answer) =
            self.ask(&method, &path.join("/"), query, body.unwrap_or_default()).await;
        Ok(Reply { status: status_code(status), body: answer.to_string().into_bytes() })
    }
}
