//! The lists and streams of Redis.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind,
    FromRedisValue, IntoConnectionInfo, RedisError, TlsCertificates, Value, cmd,
};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_core::Span;
use trimtab_core::spec::{Invalid, require, require_span};

use super::config::{Allow, default_refresh, default_timeout};
use super::queue::Broker;
use super::selector::Selector;
use crate::http::{Password, off_the_loop, read_password, use_ring};
use crate::shared_fetch::SharedFetch;
use crate::{Clock, Connect, PlatformError};

/// A connection is made anew this often, to follow a name that has moved to a new primary.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RedisConfig {
    /// redis://HOST:PORT/DATABASE, or rediss:// for TLS.
    pub address: String,
    /// Default: every scaler may query it.
    #[serde(default)]
    pub allow: Option<Allow>,
    /// Default: Redis's default user.
    #[serde(default)]
    pub username: Option<String>,
    /// A file that holds the password. It is read for every connection.
    #[serde(default)]
    pub password_file: Option<PathBuf>,
    /// The name of an environment variable that holds the password.
    #[serde(default)]
    pub password_env: Option<String>,
    /// Certificates, in PEM format, to trust in place of the system's.
    #[serde(default)]
    pub ca_file: Option<PathBuf>,
    /// A client certificate, in PEM format.
    #[serde(default)]
    pub cert_file: Option<PathBuf>,
    /// The client certificate's key, in PEM format.
    #[serde(default)]
    pub key_file: Option<PathBuf>,
    /// For one command, from 100ms to 5m.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    /// How long one answer serves every metric that needs it, from 100ms to 1m.
    #[serde(default = "default_refresh")]
    pub refresh: Span,
}

impl RedisConfig {
    /// Reads the secrets, and connects to nothing. The paths must have been resolved.
    fn client(&self) -> Result<Client, Invalid> {
        let mut info = self.location()?;
        let password =
            Password::of("password", self.password_file.clone(), self.password_env.as_deref())?;
        require(self.username.is_none() || password.is_some(), "username", || {
            "set one of `password_file` and `password_env`".into()
        })?;
        if let Some(password) = password {
            let login = info.redis_settings().clone().set_password(password.read_text()?);
            info = info.set_redis_settings(match &self.username {
                Some(name) => login.set_username(name),
                None => login,
            });
        }
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        let read = |key: &str, file: &Option<PathBuf>| {
            require(is_tls || file.is_none(), key, || {
                "it would not be used, since `address` is not rediss://".into()
            })?;
            file.as_deref().map(|file| read_password(file, key)).transpose()
        };
        let root_cert = read("ca_file", &self.ca_file)?;
        let client_tls =
            match (read("cert_file", &self.cert_file)?, read("key_file", &self.key_file)?) {
                (None, None) => None,
                (Some(client_cert), Some(client_key)) => {
                    Some(ClientTlsConfig { client_cert, client_key })
                }
                _ => return Err(Invalid::new("cert_file", "set it together with `key_file`")),
            };
        use_ring();
        let client = match is_tls {
            true => Client::build_with_tls(info, TlsCertificates { client_tls, root_cert }),
            false => Client::open(info),
        };
        client.map_err(|_| Invalid::new("ca_file", "a certificate or key is not in PEM format"))
    }

    fn location(&self) -> Result<ConnectionInfo, Invalid> {
        let malformed = || {
            Invalid::new(
                "address",
                "an address has the form redis://HOST:PORT/DATABASE, or rediss://",
            )
        };
        let url = Url::parse(&self.address).ok().filter(|url| {
            matches!(url.scheme(), "redis" | "rediss") && url.query().or(url.fragment()).is_none()
        });
        let url = url.ok_or_else(malformed)?;
        require(url.username().is_empty() && url.password().is_none(), "address", || {
            "an address holds no credentials: use `username`, and `password_file` or `password_env`"
                .into()
        })?;
        url.into_connection_info().map_err(|_| malformed())
    }
}

pub struct Redis {
    config: Arc<RedisConfig>,
    clock: Clock,
    connection: SharedFetch<MultiplexedConnection>,
}

pub enum Query {
    Length {
        key: String,
    },
    StreamLength {
        key: String,
    },
    /// A field of what XINFO GROUPS says of the group.
    Group {
        key: String,
        group: String,
        field: &'static str,
    },
}

fn failure(why: &str) -> PlatformError {
    PlatformError::Uncertain(format!("Redis: {why}"))
}

/// The library's and the server's own words may hold addresses.
fn explained(error: &RedisError) -> PlatformError {
    // The library keeps only the text of a refused SELECT.
    let says = |text| error.detail().is_some_and(|detail| detail.contains(text));
    let code = if says("Authentication required") { Some("NOAUTH") } else { error.code() };
    failure(match (error.kind(), code) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("NOAUTH" | "WRONGPASS")) => {
            "it wants a valid password, or none: check `password_file` or `password_env`"
        }
        (_, Some("NOPERM")) => "the user may not run TYPE, a length command or XINFO on the key",
        (_, Some("MOVED" | "ASK")) => "it is a Redis Cluster, and the key is on another node",
        (_, Some("LOADING")) => "it is still loading its data",
        _ if says("DB index") => "it has no database of the number in `address`",
        _ if error.is_timeout() => {
            "no answer within the source's `timeout`: check `address` and TLS"
        }
        _ if error.is_connection_refusal() => "cannot connect (connection refused)",
        (ErrorKind::Io, _) => "cannot connect, or the connection broke: check `address` and TLS",
        (ErrorKind::Parse, _) => "its answer is not Redis's: check `address`",
        _ => "it answered with an error",
    })
}

impl Redis {
    pub fn new(written: &RedisConfig, connect: Connect<'_>) -> Result<Self, Invalid> {
        require_span(written.timeout, Span(100), Span::minutes(5), "timeout")?;
        require_span(written.refresh, Span(100), Span::minutes(1), "refresh")?;
        let mut config = written.clone();
        let RedisConfig { password_file, ca_file, cert_file, key_file, .. } = &mut config;
        let files = [password_file, ca_file, cert_file, key_file].into_iter().flatten();
        files.for_each(|file| *file = connect.path(file));
        config.client()?;
        let connection = SharedFetch::new(CONNECTION_LIFETIME);
        Ok(Self { config: config.into(), clock: connect.clock, connection })
    }

    async fn connect(config: Arc<RedisConfig>) -> Result<MultiplexedConnection, PlatformError> {
        let timeout = Some(config.timeout.into());
        let client = off_the_loop(move || config.client()).await;
        let client = client.map_err(|invalid| failure(&invalid.to_string()))?;
        let limits = AsyncConnectionConfig::new()
            .set_connection_timeout(timeout)
            .set_response_timeout(timeout);
        let connection = client.get_multiplexed_async_connection_with_config(&limits).await;
        connection.map_err(|error| explained(&error))
    }

    async fn run<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, PlatformError> {
        let connection = self.connection.get(|| Self::connect(self.config.clone())).await;
        let mut connection = (*connection.inspect_err(|_| self.connection.forget())?).clone();
        command.query_async(&mut connection).await.map_err(|error| {
            // A refusal of one key says nothing of the connection that all queries share.
            if error.code().is_none_or(|code| code == "NOAUTH") {
                self.connection.forget();
            }
            explained(&error)
        })
    }

    async fn value(&self, query: &Query) -> Result<f64, PlatformError> {
        let (Query::Length { key } | Query::StreamLength { key } | Query::Group { key, .. }) =
            query;
        let kind: String = self.run(cmd("TYPE").arg(key)).await?;
        let length = match (query, &*kind) {
            // Redis deletes a list with its last item.
            (Query::Length { .. }, "none") => return Ok(0.0),
            (Query::Length { .. }, "list") => "LLEN",
            (Query::Length { .. }, "zset") => "ZCARD",
            (Query::Length { .. }, "set") => "SCARD",
            (Query::Length { .. }, "hash") => "HLEN",
            (Query::Length { .. }, _) => {
                return Err(failure(
                    "the key is not a list, set, sorted set or hash; for a stream, use `stream_length`",
                ));
            }
            (Query::StreamLength { .. }, "stream") => "XLEN",
            (Query::Group { group, field, .. }, "stream") => {
                return self.of_group(key, group, field).await;
            }
            _ => return Err(failure("it has no such stream")),
        };
        self.run(cmd(length).arg(key)).await
    }

    async fn of_group(&self, key: &str, name: &str, field: &str) -> Result<f64, PlatformError> {
        let groups: Vec<HashMap<String, Value>> =
            self.run(cmd("XINFO").arg("GROUPS").arg(key)).await?;
        let name = Value::BulkString(name.into());
        let group = groups.iter().find(|group| group.get("name") == Some(&name));
        match group.ok_or_else(|| failure("the stream has no such consumer group"))?.get(field) {
            Some(Value::Int(count)) => Ok(*count as f64),
            _ => Err(failure(
                "it does not know the group's lag, as before Redis 7 or after unread entries were deleted",
            )),
        }
    }
}

impl Broker for Redis {
    type Query = Query;

    const FORMS: &str = r#"a query for Redis is length{key="KEY"}, stream_length{key="KEY"}, or stream_pending or stream_lag with {key="KEY", group="GROUP"}"#;

    fn parse(selector: Selector) -> Option<Query> {
        let of_group = |field| {
            selector.exactly(["key", "group"]).map(|[key, group]| Query::Group {
                key,
                group,
                field,
            })
        };
        match &*selector.name {
            "length" => selector.exactly(["key"]).map(|[key]| Query::Length { key }),
            "stream_length" => selector.exactly(["key"]).map(|[key]| Query::StreamLength { key }),
            "stream_pending" => of_group("pending"),
            "stream_lag" => of_group("lag"),
            _ => None,
        }
    }

    async fn read(&self, query: &Query) -> Result<Vec<f64>, PlatformError> {
        Ok(vec![self.value(query).await?])
    }

    fn clock(&self) -> Clock {
        self.clock
    }

    fn refresh(&self) -> Span {
        self.config.refresh
    }
}
