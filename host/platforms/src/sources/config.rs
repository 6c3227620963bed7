//! The operator's description of each source.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_core::Span;
use trimtab_core::spec::{Invalid, require};

use super::endpoint::Endpoint;
use super::json::Json;
use super::prometheus::Prometheus;
use super::queue::Queues;
use super::rabbitmq::RabbitMq;
use super::redis::{Redis, RedisConfig};
use super::scrape::Scrape;
use super::sqs::Sqs;
use crate::http::{Address, AwsConfig};
use crate::{Connect, Source};

/// One key, which names the kind of source.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum SourceConfig {
    /// Prometheus, or a store with its query API. A query is PromQL.
    Prometheus(EndpointConfig),
    /// A page in Prometheus's text format. A query is a series selector, or rate(SELECTOR).
    Scrape(EndpointConfig),
    /// A JSON document. A query is a JSON pointer or a path.
    Json(EndpointConfig),
    /// Redis or Valkey. A query is length{key="KEY"}, or one about a stream.
    Redis(RedisConfig),
    /// RabbitMQ's management API. A query is such as messages{queue="NAME"}.
    Rabbitmq(EndpointConfig),
    /// Amazon SQS, which needs `aws`. A query is such as messages{queue="NAME"}.
    Sqs(EndpointConfig),
}

/// Who may query a source, besides the scalers of the config file. A name may end in `*`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Allow {
    /// Those whose Scaler objects may.
    pub namespaces: Vec<String>,
    /// The names of the tokens that may define such a scaler through the API.
    pub tokens: Vec<String>,
}

/// Where a source is, and how to be let in.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EndpointConfig {
    /// For `scrape` and `json`, the whole URL of the page. For the others, the URL before the API's path.
    pub address: Address,
    /// Default: every scaler may query it.
    #[serde(default)]
    pub allow: Option<Allow>,
    /// For `prometheus` and `sqs`: sign each request for AWS.
    #[serde(default)]
    pub aws: Option<AwsConfig>,
    /// Added to the URL of every request.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// A file that holds a bearer token. It is read for every request.
    #[serde(default)]
    pub token_file: Option<PathBuf>,
    /// The name of an environment variable that holds a bearer token.
    #[serde(default)]
    pub token_env: Option<String>,
    /// For basic authentication.
    #[serde(default)]
    pub username: Option<String>,
    /// A file that holds the password. It is read for every request.
    #[serde(default)]
    pub password_file: Option<PathBuf>,
    /// The name of an environment variable that holds the password.
    #[serde(default)]
    pub password_env: Option<String>,
    /// Headers that are no secret, such as X-Scope-OrgID.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Headers, each with the file that holds its value. They are read for every request.
    #[serde(default)]
    pub header_files: BTreeMap<String, PathBuf>,
    /// Certificates, in PEM format, to trust in place of the system's.
    #[serde(default)]
    pub ca_file: Option<PathBuf>,
    /// A client certificate, in PEM format.
    #[serde(default)]
    pub cert_file: Option<PathBuf>,
    /// The client certificate's key, in PEM format.
    #[serde(default)]
    pub key_file: Option<PathBuf>,
    /// For one request, from 100ms to 5m.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    /// How long one answer serves every metric that needs it, from 100ms to 1m.
    #[serde(default = "default_refresh")]
    pub refresh: Span,
    /// For `prometheus`: the most requests at once, from 1 to 256. Default 8.
    #[serde(default)]
    pub concurrency: Option<usize>,
    /// For `prometheus`: ask, in a second query, how old the samples behind an answer are.
    /// Default true.
    #[serde(default)]
    pub check_age: Option<bool>,
    /// For `prometheus`: fill what a metric's series lacks, as far back as its `depth`, from the
    /// server's past. Default true.
    #[serde(default)]
    pub backfill: Option<bool>,
}

pub(super) fn default_timeout() -> Span {
    Span::seconds(10)
}
pub(super) fn default_refresh() -> Span {
    Span::seconds(1)
}

impl SourceConfig {
    pub fn allow(&self) -> Option<&Allow> {
        match self {
            Self::Redis(config) => config.allow.as_ref(),
            Self::Prometheus(config)
            | Self::Scrape(config)
            | Self::Json(config)
            | Self::Rabbitmq(config)
            | Self::Sqs(config) => config.allow.as_ref(),
        }
    }

    /// Reads local files at most. An error's path starts at the key that names the kind.
    pub fn connect(&self, connect: Connect<'_>) -> Result<Arc<dyn Source>, Invalid> {
        let endpoint = |config: &EndpointConfig, aws_service| {
            let why = || "only a `prometheus` source has it".into();
            require(config.concurrency.is_none(), "concurrency", why)?;
            require(config.check_age.is_none(), "check_age", why)?;
            require(config.backfill.is_none(), "backfill", why)?;
            Endpoint::new(config, aws_service, connect)
        };
        let (kind, source): (_, Result<Arc<dyn Source>, _>) = match self {
            Self::Prometheus(config) => {
                ("prometheus", Prometheus::new(config, connect).map(|it| Arc::new(it) as _))
            }
            Self::Scrape(config) => {
                ("scrape", endpoint(config, None).map(|it| Arc::new(Scrape::new(it)) as _))
            }
            Self::Json(config) => {
                ("json", endpoint(config, None).map(|it| Arc::new(Json::new(it)) as _))
            }
            Self::Redis(config) => ("redis", Redis::new(config, connect).map(Queues::source)),
            Self::Rabbitmq(config) => {
                ("rabbitmq", endpoint(config, None).map(RabbitMq).map(Queues::source))
            }
            Self::Sqs(config) => {
                let signs = require(config.aws.is_some(), "aws", || {
                    "SQS takes only signed requests: add `aws: { region: REGION }`".into()
                });
                let signing = signs.and_then(|()| endpoint(config, Some("sqs")));
                ("sqs", signing.map(Sqs).map(Queues::source))
            }
        };
        source.map_err(|invalid| invalid.within(kind))
    }
}
