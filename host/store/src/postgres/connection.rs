//! Connections, and sending a list of statements down one without waiting for each answer.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use futures_util::poll;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Url, dialect, explain};
use crate::sql::Statement;
use crate::{Result, StoreError};

/// A frozen replica loses its transaction, and so its locks, after 5 s. Every statement has an
/// index to use, but a plan made while a table was empty would go on scanning it as it grows.
const SETTINGS: &str =
    "SET statement_timeout = '10s'; SET idle_in_transaction_session_timeout = '5s';
    SET default_transaction_isolation = 'read committed'; SET enable_seqscan = off; SET jit = off";
/// For a server that does not even report its own time-out.
const DEADLINE: Duration = Duration::from_secs(12);
/// Statements sent ahead of their answers. Those fit the socket's buffer, so the server never
/// blocks on a frozen replica, where no time-out would reach it.
pub const WINDOW: usize = 1000;

/// Opens connections to one database.
#[derive(Clone)]
pub struct Connector {
    config: Arc<Config>,
    tls: MakeRustlsConnect,
    /// Without credentials.
    pub(super) name: String,
}

impl Connector {
    pub fn new(url: &Url) -> Result<Self> {
        let (mut config, tls) = url.parse()?;
        let (mode, tls) = tls.load()?;
        config.ssl_mode(mode);
        Ok(Self { config: Arc::new(config), tls, name: url.to_string() })
    }

    /// A connection of the caller's own, with the store's time-outs. It does not reconnect.
    pub async fn connect(&self) -> Result<Connection> {
        let connect = async {
            let (client, driver) = self.config.connect(self.tls.clone()).await?;
            let driver = tokio::spawn(driver).abort_handle();
            let connection = Connection { client, driver, prepared: HashMap::new() };
            connection.batch_execute(SETTINGS).await?;
            Ok(connection)
        };
        // The library's time-out is for each host, and ends before the handshake.
        let each = self.config.get_connect_timeout().copied().unwrap_or(DEADLINE);
        let limit = each.saturating_mul(self.config.get_hosts().len().max(1) as u32);
        let why = match timeout(limit, connect).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(error)) => explain(&error),
            Err(_) => format!("no answer in {} s", limit.as_secs()),
        };
        Err(StoreError::Failed(format!("cannot connect to {}: {why}", self.name)))
    }
}

/// Dropping it closes it at once, which rolls back what was not committed.
pub struct Connection {
    client: Client,
    driver: AbortHandle,
    prepared: HashMap<&'static str, tokio_postgres::Statement>,
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl Connection {
    pub(super) async fn prepare_all(&mut self, statements: &[Statement]) -> Result<()> {
        for Statement { sql, values } in statements.chunk_by(|a, b| a.sql == b.sql).map(|it| &it[0])
        {
            if !self.prepared.contains_key(sql) {
                let types: Vec<_> = values.iter().map(dialect::type_of).collect();
                let text = dialect::translate(sql);
                let prepared = in_time(self.client.prepare_typed(&text, &types)).await?;
                self.prepared.insert(sql, prepared);
            }
        }
        Ok(())
    }

    /// How many rows a prepared statement changed.
    pub(super) async fn change(&self, statement: &Statement) -> Answer<u64> {
        let values = statement.values.iter().map(dialect::parameter);
        self.client.execute_raw(&self.prepared[statement.sql], values).await
    }

    /// The rows of a prepared statement.
    pub(super) async fn select(&self, statement: &Statement) -> Answer<Vec<tokio_postgres::Row>> {
        let values = statement.values.iter().map(dialect::parameter);
        let rows = self.client.query_raw(&self.prepared[statement.sql], values).await?;
        futures_util::TryStreamExt::try_collect(rows).await
    }
}

pub type Answer<T> = std::result::Result<T, tokio_postgres::Error>;

/// Gives up on a server that does not answer. The connection is then of no more use.
pub async fn in_time<T>(request: impl Future<Output = Answer<T>>) -> Result<T> {
    Ok(answered(request).await??)
}

pub async fn answered<T>(request: impl Future<Output = T>) -> Result<T> {
    timeout(DEADLINE, request).await.map_err(|_| {
        StoreError::Failed(format!("PostgreSQL gave no answer in {} s", DEADLINE.as_secs()))
    })
}

/// Sends every request, in order, and then gathers the answers.
pub async fn pipeline<T, F: Future<Output = Answer<T>>>(requests: Vec<F>) -> Answer<Vec<T>> {
    let mut sent = Vec::with_capacity(requests.len());
    for request in requests {
        // A request is sent when it is first polled.
        let mut request = Box::pin(maybe_done(request));
        let _ = poll!(&mut request);
        sent.push(request);
    }
    let mut answers = Vec::with_capacity(sent.len());
    for mut request in sent {
        request.as_mut().await;
        answers.extend(request.as_mut().take_output().transpose()?);
    }
    Ok(answers)
}
