//! Node pools on any cloud, through a server of the operator's. docs/webhook.md is the contract.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_core::pool::MAX_NODES;
use trimtab_core::spec::Invalid;
use trimtab_core::text::shorten;
use trimtab_core::{Bytes, Span};

use crate::http::{self, Address, Client, HttpError, Method, StatusCode, Token};
use crate::pool::{
    Cloud, Cluster, Instance, InstanceState, Listing, Pools, Progress, pool_config, require_label,
};
use crate::{Connect, Platform, PlatformError};

const SERVER: &str = "the webhook";
const MAX_ANSWER: Bytes = Bytes::mib(4);
const MAX_TEXT_BYTES: usize = 253;
const TIMEOUT: Span = Span::seconds(8);

/// Node pools behind a webhook. A resource is the name of one of its `pools`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    /// The URL under which the webhook serves /v1/pools.
    pub address: Address,
    /// The name of the Ray or Kubernetes platform that the instances join.
    pub cluster: String,
    /// A file that holds a bearer token. It is read for every request.
    pub token_file: Option<PathBuf>,
    /// The name of an environment variable that holds the token.
    pub token_env: Option<String>,
    /// Certificates, in PEM format, to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub pools: BTreeMap<String, WebhookPool>,
}

pool_config! {
    /// A pool that the webhook knows by the same name.
    WebhookPool {}
}

impl WebhookConfig {
    pub fn connect(
        &self,
        connect: Connect<'_>,
        cluster: Arc<dyn Cluster>,
    ) -> Result<Arc<dyn Platform>, Invalid> {
        let token =
            Token::configured(self.token_file.as_deref(), self.token_env.as_deref(), connect)?;
        let ca_file = self.ca_file.as_deref().map(|file| connect.path(file));
        let options = http::Options {
            token,
            ca_file: ca_file.as_deref(),
            timeout: TIMEOUT,
            limit: MAX_ANSWER,
        };
        let client = Client::new(&self.address, options)?;
        let mut pools = Pools::new(&self.cluster, cluster, self.pools.len())?;
        for (name, pool) in &self.pools {
            require_label(name, &format!("pools.{name}"))?;
            pools.add(
                name,
                pool.describe(name),
                Hook { client: client.clone(), pool: name.clone() },
            )?;
        }
        Ok(Arc::new(pools))
    }

    pub(crate) fn shares_a_pool(&self, other: &Self) -> bool {
        self.address == other.address && self.pools.keys().any(|it| other.pools.contains_key(it))
    }
}

struct Hook {
    client: Client,
    pool: String,
}

#[derive(Deserialize)]
struct Listed {
    /// Required, so that an answer from the wrong server is not taken for an empty pool.
    instances: Vec<ListedInstance>,
    blocked: Option<String>,
}

#[derive(Deserialize)]
struct ListedInstance {
    name: String,
    state: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Refusal {
    error: String,
}

impl Hook {
    /// `already` is the status that says that there was nothing left to do.
    async fn change(
        &self,
        method: Method,
        instance: &str,
        key: &str,
        already: StatusCode,
    ) -> Result<Progress, PlatformError> {
        let path = ["v1", "pools", &self.pool, "instances", instance];
        let headers = |request: reqwest::RequestBuilder| {
            request.header("Idempotency-Key", key).header(reqwest::header::CONTENT_LENGTH, 0)
        };
        let reply = self.client.send(method, &path, headers).await.map_err(|it| it.at(SERVER))?;
        if reply.status.is_success() || reply.status == already {
            return Ok(Progress::Accepted);
        }
        let server = match serde_json::from_slice(&reply.body) {
            Ok(Refusal { error }) => format!("{SERVER} ({})", shorten(&error, MAX_TEXT_BYTES)),
            Err(_) => SERVER.into(),
        };
        Err(HttpError::Status(reply.status).at(&server))
    }
}

#[async_trait]
impl Cloud for Hook {
    async fn list(&self) -> Result<Listing, PlatformError> {
        let listed = self.client.get_json(&["v1", "pools", &self.pool, "instances"], &[]).await;
        let Listed { instances, blocked } = listed.map_err(|error| error.at(SERVER))?;
        let mut names = HashSet::new();
        let sound = instances.len() <= MAX_NODES as usize
            && instances.iter().all(|ListedInstance { name, .. }| {
                name.starts_with(char::is_alphanumeric)
                    && name.len() <= MAX_TEXT_BYTES
                    && names.insert(name)
            });
        if !sound {
            return Err(PlatformError::Refused(format!(
                "{SERVER} must list at most {MAX_NODES} instances, each once, by a name of up to \
                 {MAX_TEXT_BYTES} bytes that starts with a letter or digit"
            )));
        }
        let instance = |ListedInstance { name, state, error }| {
            let state = match state.as_deref() {
                Some("deleting") => InstanceState::Deleting,
                Some("failed") => InstanceState::Failed(shorten(
                    error.as_deref().unwrap_or("no reason was given"),
                    MAX_TEXT_BYTES,
                )),
                _ => InstanceState::Live,
            };
            Instance { name, state, created: None }
        };
        let blocked =
            blocked.filter(|why| !why.is_empty()).map(|why| shorten(&why, MAX_TEXT_BYTES));
        Ok(Listing { instances: instances.into_iter().map(instance).collect(), blocked })
    }

    async fn create(&self, instance: &str, key: &str) -> Result<Progress, PlatformError> {
        self.change(Method::PUT, instance, key, StatusCode::CONFLICT).await
    }

    async fn delete(&self, instance: &str, key: &str) -> Result<Progress, PlatformError> {
        self.change(Method::DELETE, instance, key, StatusCode::NOT_FOUND).await
    }
}
