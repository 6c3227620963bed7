//! PromQL, for the present and for the past.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::series::{Measurements, Page};
use trimtab_core::spec::{Invalid, MetricSpec, require};
use trimtab_core::{Span, Timestamp};

use super::ages::AgeQuery;
use super::endpoint::Endpoint;
use super::query_api::{self, Row, Rows, When, failure};
use super::slots::{QuerySlots, Slots};
use super::{EndpointConfig, Point, measurement};
use crate::http::off_the_loop;
use crate::in_use::InUse;
use crate::requests::query_key;
use crate::shared_fetch::SharedFetch;
use crate::{Archive, Connect, Probe, Source};

pub struct Prometheus {
    server: Arc<Server>,
    queries: InUse<QueryProbe>,
    check_age: bool,
}

struct Server {
    endpoint: Endpoint,
    slots: Slots,
    backfills: bool,
}

impl Prometheus {
    pub fn new(config: &EndpointConfig, connect: Connect<'_>) -> Result<Self, Invalid> {
        let concurrency = config.concurrency.unwrap_or(8);
        require((1..=256).contains(&concurrency), "concurrency", || {
            "must be between 1 and 256".into()
        })?;
        let endpoint = Endpoint::new(config, Some("aps"), connect)?;
        Ok(Self {
            server: Arc::new(Server {
                slots: Slots::new(concurrency, endpoint.timeout().into()),
                endpoint,
                backfills: config.backfill.unwrap_or(true),
            }),
            queries: InUse::default(),
            check_age: config.check_age.unwrap_or(true),
        })
    }
}

impl Source for Prometheus {
    fn probe(&self, _resource: &str, metric: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid> {
        let (text, label) = (metric.query().trim(), metric.replica_label.as_deref());
        require(!text.is_empty(), query_key(metric), || "the query is empty".into())?;
        require(label != Some(""), "replica_label", || "the label's name is empty".into())?;
        let ages = self.check_age.then(|| AgeQuery::new(text, label)).transpose();
        let ages = ages.map_err(|why| Invalid::new(query_key(metric), why))?;
        let make = || QueryProbe {
            query: Arc::new(Query {
                server: self.server.clone(),
                text: text.into(),
                replica_label: label.map(Into::into),
                ages,
                slots: Arc::new(self.server.slots.for_query()),
            }),
            fetch: self.server.endpoint.shared_fetch(),
        };
        Ok(self.queries.get_or_make(&format!("{label:?} {text}"), make))
    }
}

struct QueryProbe {
    query: Arc<Query>,
    fetch: SharedFetch<Result<Measurement, Missing>>,
}

#[async_trait]
impl Probe for QueryProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let query = self.query.clone();
        self.fetch.get(|| async move { Ok(query.run().await) }).await?.as_ref().clone()
    }

    fn archive(&self) -> Option<Arc<dyn Archive>> {
        let Query { server, text, .. } = &*self.query;
        // Over a range, `@ start()` and `@ end()` mean its ends, and not each instant.
        let pinned = ["start()", "end()"].iter().any(|call| text.contains(call));
        (server.backfills && !pinned).then(|| self.query.clone() as _)
    }
}

#[derive(Clone)]
struct Query {
    server: Arc<Server>,
    text: String,
    replica_label: Option<String>,
    ages: Option<AgeQuery>,
    slots: Arc<QuerySlots>,
}

impl Query {
    async fn run(&self) -> Result<Measurement, Missing> {
        let read = self.slots.run(|| async {
            let now = self.server.endpoint.clock.now();
            let (rows, ages) = self.ask(When::Now(now)).await?;
            self.measurement(now, rows_at(&rows, now), rows_at(&ages, now))
        });
        read.await.map_err(failure)?
    }

    /// The answers to the query, and about its ages.
    async fn ask(&self, when: When) -> Result<(Rows, Rows), Missing> {
        let endpoint = &self.server.endpoint;
        let rows = query_api::query(endpoint, &self.text, when).await?;
        let Some(ages) = self.ages.as_ref().filter(|_| !rows.is_empty()) else {
            return Ok((rows, Rows::new()));
        };
        let ages = ages.ask(endpoint, when).await.map_err(|error| {
            Missing::Failed(format!("{error}, when asked for the samples' age (see `check_age`)"))
        })?;
        Ok((rows, ages))
    }

    /// From the answers to the query and about its ages, for one instant.
    fn measurement(
        &self,
        at: Timestamp,
        rows: &[Row],
        ages: &[Row],
    ) -> Result<Measurement, Missing> {
        let label = self.replica_label.as_deref();
        let ages = match self.ages.as_ref().filter(|_| !rows.is_empty()) {
            Some(query) => query.read(ages)?,
            None => Vec::new(),
        };
        let point = |row: &Row| {
            let replica = label.and_then(|label| row.label(label));
            let age = ages.iter().map(|ages| ages.of(replica)).max().unwrap_or(Span::ZERO);
            let replica = replica.map(Into::into);
            Point { replica, at: at - age, value: row.value, window: Span::ZERO }
        };
        measurement(rows.iter().map(point).collect(), label)
    }
}

#[async_trait]
impl Archive for Query {
    async fn measure(&self, page: Page) -> Result<Measurements, Missing> {
        let _turn = self.slots.pages.turn().await;
        let (rows, ages) = self.ask(When::Over(page)).await?;
        let query = self.clone();
        let sound = move |(at, rows): (Timestamp, Vec<Row>)| {
            Some((at, query.measurement(at, &rows, rows_at(&ages, at)).ok()?))
        };
        Ok(off_the_loop(move || rows.into_iter().filter_map(sound).collect()).await)
    }
}

fn rows_at(rows: &Rows, at: Timestamp) -> &[Row] {
    rows.get(&at).map(Vec::as_slice).unwrap_or_default()
}
