//! PromQL, for the present and for the past.
//!
//! An answer is stamped with the time of its evaluation, though its samples may be minutes older.
//! So a second query asks for the age of the newest sample behind each selector.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::Semaphore;
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::series::{Measurements, Page};
use trimtab_core::spec::{Invalid, MetricSpec, require};
use trimtab_core::{Span, Timestamp};

use super::endpoint::Endpoint;
use super::query_api::{self, Row, failure};
use super::selector::is_label_name;
use super::{EndpointConfig, Point, measurement, promql};
use crate::http::off_the_loop;
use crate::in_use::InUse;
use crate::requests::query_key;
use crate::shared_fetch::SharedFetch;
use crate::{Archive, Connect, PlatformError, Probe, Source};

/// Requests for the past have turns of their own, so that no live read waits behind one.
const PAGES_AT_ONCE: usize = 2;
/// Tells the selectors apart in the answer about ages.
const SELECTOR_LABEL: &str = "trimtab_selector";

pub struct Prometheus {
    server: Arc<Server>,
    queries: InUse<QueryProbe>,
    check_age: bool,
}

struct Server {
    endpoint: Endpoint,
    turns: Semaphore,
    page_turns: Semaphore,
    backfills: bool,
}

impl Prometheus {
    pub fn new(config: &EndpointConfig, connect: Connect<'_>) -> Result<Self, Invalid> {
        let concurrency = config.concurrency.unwrap_or(8);
        require((1..=256).contains(&concurrency), "concurrency", || "it is 1 to 256".into())?;
        let endpoint = Endpoint::new(config, connect)?;
        Ok(Self {
            server: Arc::new(Server {
                endpoint,
                turns: Semaphore::new(concurrency),
                page_turns: Semaphore::new(PAGES_AT_ONCE),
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
        require(label.is_none_or(is_label_name), "replica_label", || {
            "a label's name is letters, digits and `_`".into()
        })?;
        let make = || QueryProbe {
            query: Arc::new(Query {
                server: self.server.clone(),
                text: text.into(),
                replica_label: label.map(Into::into),
                ages: self.check_age.then(|| AgeQuery::new(text, label)).flatten(),
            }),
            fetch: self.server.endpoint.shared_fetch(),
        };
        Ok(self.queries.get_or_make(&format!("{} {text}", label.unwrap_or_default()), make))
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
}

impl Query {
    async fn run(&self) -> Result<Measurement, Missing> {
        let Server { endpoint, turns, .. } = &*self.server;
        let _turn = tokio::time::timeout(endpoint.timeout().into(), turns.acquire())
            .await
            .map_err(|_| failure("too many queries wait for it: raise `concurrency`"))?;
        let now = endpoint.clock.now();
        let rows = query_api::instant(endpoint, &self.text).await?;
        let ages = match self.ages.as_ref().filter(|_| !rows.is_empty()) {
            Some(ages) => query_api::instant(endpoint, &ages.text).await.map_err(about_ages)?,
            None => Vec::new(),
        };
        self.measurement(now, &rows, &ages)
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
            Some(query) => query.read(&self.text, ages, label)?,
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
        let Server { endpoint, page_turns, .. } = &*self.server;
        let _turn = page_turns.acquire().await;
        let rows = query_api::range(endpoint, &self.text, page).await?;
        let ages = match self.ages.as_ref().filter(|_| !rows.is_empty()) {
            Some(ages) => query_api::range(endpoint, &ages.text, page).await.map_err(about_ages)?,
            None => BTreeMap::new(),
        };
        let query = self.clone();
        let sound = move |(at, rows): (Timestamp, Vec<Row>)| {
            let ages = ages.get(&at).map(Vec::as_slice).unwrap_or_default();
            Some((at, query.measurement(at, &rows, ages).ok()?))
        };
        Ok(off_the_loop(move || rows.into_iter().filter_map(sound).collect()).await)
    }
}

fn about_ages(error: PlatformError) -> Missing {
    Missing::Failed(format!("{error}, when asked for the samples' age (see `check_age`)"))
}

#[derive(Clone)]
struct AgeQuery {
    text: String,
    /// In the answer, each is known by its place here.
    selectors: Vec<String>,
}

/// Of one selector's newest samples.
struct Ages {
    newest: Span,
    by_replica: HashMap<String, Span>,
}

impl Ages {
    fn of(&self, replica: Option<&str>) -> Span {
        replica.and_then(|replica| self.by_replica.get(replica).copied()).unwrap_or(self.newest)
    }
}

impl AgeQuery {
    /// The server subtracts, so its clock need not agree with ours.
    fn new(query: &str, replica_label: Option<&str>) -> Option<Self> {
        let selectors = promql::selectors(query);
        let by = replica_label.unwrap_or_default();
        let age = |(index, selector)| {
            let age = format!("time() - max by ({by}) (timestamp({selector}))");
            format!(r#"label_replace({age}, "{SELECTOR_LABEL}", "{index}", "", "")"#)
        };
        let text = selectors.iter().enumerate().map(age).collect::<Vec<_>>().join(" or ");
        let selectors: Vec<_> = selectors.into_iter().map(Into::into).collect();
        (!selectors.is_empty()).then_some(Self { text, selectors })
    }

    /// `rows` are the answer to this, and `query` is what it was made for.
    fn read(&self, query: &str, rows: &[Row], label: Option<&str>) -> Result<Vec<Ages>, Missing> {
        let mut written = HashMap::new();
        for row in rows {
            let index = row.label(SELECTOR_LABEL).and_then(|index| index.parse::<usize>().ok());
            let Some(selector) = index.and_then(|index| self.selectors.get(index)) else {
                continue;
            };
            let age = Span::from(Duration::try_from_secs_f64(row.value).unwrap_or_default());
            let ages = written
                .entry(selector.as_str())
                .or_insert_with(|| Ages { newest: age, by_replica: HashMap::new() });
            ages.newest = ages.newest.min(age);
            ages.by_replica.extend(label.and_then(|it| row.label(it)).map(|id| (id.into(), age)));
        }
        if !promql::is_founded(query, |selector| written.contains_key(selector)) {
            // A rate over five minutes fades for that long after its exporter has died.
            return Err(failure("the answer rests on series that are no longer written").into());
        }
        Ok(written.into_values().collect())
    }
}
