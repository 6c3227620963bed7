//! A page in Prometheus's text format, read with no Prometheus between.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::spec::{Invalid, MetricSpec};
use trimtab_core::{Span, Timestamp};

use super::endpoint::Endpoint;
use super::selector::Selector;
use super::{MAX_SERIES, Point, measurement, too_many_series};
use crate::exposition::{self, Malformed};
use crate::http::off_the_loop;
use crate::requests::query_key;
use crate::shared_fetch::SharedFetch;
use crate::{Clock, PlatformError, Probe, Source};

const SERVER: &str = "the metrics page";

#[derive(Clone)]
pub struct Scrape {
    endpoint: Arc<Endpoint>,
    page: Arc<SharedFetch<Page>>,
}

/// By the metric's name.
type Page = HashMap<String, Vec<Row>>;
/// Sorted, so that they name a series whatever their order on the page.
type Labels = Arc<[(Box<str>, Box<str>)]>;

struct Row {
    labels: Labels,
    at: Timestamp,
    value: f64,
}

impl Row {
    fn label(&self, name: &str) -> Option<&str> {
        self.labels.iter().find(|(key, _)| **key == *name).map(|(_, value)| &**value)
    }
}

impl Scrape {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { page: Arc::new(endpoint.shared_fetch()), endpoint: Arc::new(endpoint) }
    }

    async fn page(&self) -> Result<Arc<Page>, PlatformError> {
        let fetch = |endpoint: Arc<Endpoint>| async move {
            let body = endpoint.page("text/plain;version=0.0.4,*/*;q=0.1").await;
            let body = body.map_err(|error| error.at(SERVER))?;
            let (clock, now) = (endpoint.clock, endpoint.clock.now());
            let page = off_the_loop(move || parse(&String::from_utf8_lossy(&body), clock, now));
            page.await.map_err(|why| PlatformError::Uncertain(format!("{SERVER}: {why}")))
        };
        self.page.get(|| fetch(self.endpoint.clone())).await
    }
}

fn parse(text: &str, clock: Clock, now: Timestamp) -> Result<Page, Malformed> {
    let mut page = Page::new();
    for line in exposition::lines(text.trim_start_matches('\u{feff}')) {
        let series = line.series()?;
        let labels = series.labels.iter().filter(|(_, value)| !value.is_empty());
        let mut labels: Vec<_> = labels.map(|(k, v)| ((*k).into(), v.as_ref().into())).collect();
        labels.sort_unstable();
        let at = series.at.map_or(now, |stamped| clock.adopt(stamped));
        let row = Row { labels: labels.into(), at, value: series.value };
        page.entry(line.name.into()).or_default().push(row);
    }
    Ok(page)
}

impl Source for Scrape {
    fn probe(&self, _resource: &str, metric: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid> {
        let invalid = |why: String| Invalid::new(query_key(metric), why);
        let query = metric.query().trim();
        let counter = query
            .strip_prefix("rate")
            .and_then(|it| it.trim_start().strip_prefix('(')?.strip_suffix(')'));
        if counter.is_some_and(|it| it.trim_end().ends_with(']')) {
            return Err(invalid("leave out the range in brackets, and set `window`".into()));
        }
        let query = Query {
            selector: Selector::parse(counter.unwrap_or(query)).map_err(invalid)?,
            counters: counter.map(|_| Mutex::default()),
            replica_label: metric.replica_label.clone(),
            max_age: metric.max_age(),
        };
        Ok(Arc::new(ScrapeProbe { source: self.clone(), query: Arc::new(query) }))
    }
}

struct ScrapeProbe {
    source: Scrape,
    query: Arc<Query>,
}

#[async_trait]
impl Probe for ScrapeProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let (page, query) = (self.source.page().await?, self.query.clone());
        off_the_loop(move || query.measure(&page)).await
    }
}

struct Query {
    selector: Selector,
    /// For a rate: each series as it was last seen.
    counters: Option<Mutex<HashMap<Labels, Counter>>>,
    replica_label: Option<String>,
    max_age: Span,
}

impl Query {
    fn measure(&self, page: &Page) -> Result<Measurement, Missing> {
        let rows = page.get(&self.selector.name).into_iter().flatten();
        let rows: Vec<_> = rows.filter(|row| self.selector.matches(|it| row.label(it))).collect();
        if rows.len() > MAX_SERIES {
            return Err(too_many_series());
        }
        let label = self.replica_label.as_deref();
        let point = |row: &Row, (value, window)| {
            let replica = label.and_then(|label| row.label(label)).map(Into::into);
            Point { replica, at: row.at, value, window }
        };
        let Some(counters) = &self.counters else {
            let points = rows.iter().map(|row| point(row, (row.value, Span::ZERO)));
            return measurement(points.collect(), label);
        };
        let mut counters = counters.lock();
        let before = std::mem::take(&mut *counters);
        let mut points = Vec::new();
        for row in &rows {
            let counter = Counter::after(before.get(&row.labels), row, self.max_age);
            points.extend(counter.rate.map(|rate| point(row, rate)));
            counters.insert(row.labels.clone(), counter);
        }
        if points.is_empty() && !rows.is_empty() {
            return Err(Missing::NotYetRead);
        }
        measurement(points, label)
    }
}

#[derive(Clone, Copy)]
struct Counter {
    at: Timestamp,
    value: f64,
    /// A second, and what it was taken over. It takes two samples.
    rate: Option<(f64, Span)>,
}

impl Counter {
    fn after(before: Option<&Self>, row: &Row, max_age: Span) -> Self {
        let rate = match before {
            Some(before) if before.at == row.at => return *before,
            // A mean over a long outage says little of the present.
            Some(before) if before.at < row.at && row.at.since(before.at) <= max_age => {
                // A counter that fell has started again from 0.
                let rise = row.value - if row.value < before.value { 0.0 } else { before.value };
                let window = row.at.since(before.at);
                Some((rise / Duration::from(window).as_secs_f64(), window))
            }
            _ => None,
        };
        Self { at: row.at, value: row.value, rate }
    }
}
