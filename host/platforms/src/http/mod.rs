//! The HTTP client of every platform and source: bounded in time and size. Its errors quote no secret.

mod address;
mod aws;
mod error;
mod secret;
#[cfg(test)]
mod tests;
mod tls;

use std::path::Path;
use std::sync::Arc;

pub use address::Address;
pub use aws::{AwsConfig, AwsSigner};
pub use error::HttpError;
pub use reqwest::{Method, StatusCode};
use reqwest::{RequestBuilder, Response, header};
pub(crate) use secret::{Password, read_password, read_secret};
pub use secret::{Token, basic, basic_header, bearer};
use serde::de::DeserializeOwned;
use tls::Connections;
pub use tls::{ClientCertificate, builder_for, use_ring};
use trimtab_core::spec::{Invalid, require_span};
use trimtab_core::{Bytes, Span};

/// Errors name the config keys `ca_file` and `timeout`.
pub struct Options<'a> {
    pub token: Option<Token>,
    /// Trusted in place of the system's authorities.
    pub ca_file: Option<&'a Path>,
    /// For a whole exchange.
    pub timeout: Span,
    /// The largest answer.
    pub limit: Bytes,
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    connections: Arc<Connections>,
    address: Address,
    proxied: bool,
    token: Option<Token>,
    signer: Option<AwsSigner>,
    timeout: Span,
    limit: Bytes,
}

/// An answer of any status. Its body may hold anything: think before quoting it in a message.
pub struct Reply {
    pub status: StatusCode,
    pub body: Vec<u8>,
}

impl Client {
    /// Honours `HTTPS_PROXY` and its kin, except for loopback.
    pub fn new(address: &Address, options: Options<'_>) -> Result<Self, Invalid> {
        Self::identified(address, options, None)
    }

    pub fn identified(
        address: &Address,
        options: Options<'_>,
        certificate: Option<ClientCertificate>,
    ) -> Result<Self, Invalid> {
        let Options { token, ca_file, timeout, limit } = options;
        require_span(timeout, Span(100), Span::minutes(5), "timeout")?;
        let connections = Arc::new(Connections::new(address, ca_file, certificate)?);
        let proxied = address.is_proxied();
        let address = address.clone();
        Ok(Self { connections, address, proxied, token, signer: None, timeout, limit })
    }

    pub fn signing(self, signer: AwsSigner) -> Self {
        Self { signer: Some(signer), ..self }
    }

    /// The same token and limits, for plain HTTP inside a cluster, which no proxy should see.
    pub fn inside_cluster(&self) -> Result<Self, Invalid> {
        Ok(Self { connections: Arc::new(Connections::direct()?), proxied: false, ..self.clone() })
    }

    /// The same client, for another server.
    pub fn at(&self, address: Address) -> Self {
        Self { address, ..self.clone() }
    }

    /// Sends a request to `path` under the address. `shape` adds a query, headers or a body.
    pub async fn send(
        &self,
        method: Method,
        path: &[&str],
        shape: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, HttpError> {
        let request =
            shape(self.connections.client().await.request(method, self.address.join(path)));
        let exchange = tokio::time::timeout(self.timeout.into(), self.exchange(request));
        exchange.await.unwrap_or(Err(HttpError::Timeout(self.timeout)))
    }

    /// The body of a successful GET.
    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Vec<u8>, HttpError> {
        self.send(Method::GET, path, |request| request.query(query)).await?.success()
    }

    pub async fn get_json<T: DeserializeOwned + Send + 'static>(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
    ) -> Result<T, HttpError> {
        let body = self.get(path, query).await?;
        let parsed = off_the_loop(move || serde_json::from_slice(&body)).await;
        parsed.map_err(|error| HttpError::Json { line: error.line(), column: error.column() })
    }

    async fn exchange(&self, mut request: RequestBuilder) -> Result<Reply, HttpError> {
        if let Some(token) = &self.token {
            let bearer = token.header().await.map_err(HttpError::Token)?;
            request = request.header(header::AUTHORIZATION, bearer);
        }
        let failed = |error: reqwest::Error| HttpError::of(&error, self.proxied);
        let (client, request) = request.build_split();
        let mut request = request.map_err(failed)?;
        if let Some(signer) = &self.signer {
            signer.sign(&mut request).await?;
        }
        let response = client.execute(request).await.map_err(failed)?;
        if self.signer.is_some() && matches!(response.status().as_u16(), 401 | 403) {
            return Err(HttpError::AwsRefused);
        }
        Ok(Reply {
            status: response.status(),
            body: read_body(response, self.limit, failed).await?,
        })
    }
}

/// It stops reading at `limit`.
pub async fn read_body(
    mut response: Response,
    limit: Bytes,
    failed: impl Fn(reqwest::Error) -> HttpError,
) -> Result<Vec<u8>, HttpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(&failed)? {
        if body.len() + chunk.len() > limit.as_usize() {
            return Err(HttpError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

impl Reply {
    pub fn success(self) -> Result<Vec<u8>, HttpError> {
        if self.status.is_success() { Ok(self.body) } else { Err(HttpError::Status(self.status)) }
    }
}

/// Parses an answer on another thread: a large one would hold up the ticks on this one.
pub async fn off_the_loop<T: Send + 'static>(parse: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(parse).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(parsed) => parsed,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this task.
        Err(Err(_)) => std::future::pending().await,
    }
}
