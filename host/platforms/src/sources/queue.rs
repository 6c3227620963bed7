//! What the sources of queues share: a query is a selector, and equal ones share a read.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_core::Span;
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::model::Sample;
use trimtab_core::spec::{Invalid, MetricSpec, require};

use super::selector::Selector;
use super::{MAX_SERIES, too_many_series};
use crate::in_use::InUse;
use crate::requests::query_key;
use crate::shared_fetch::SharedFetch;
use crate::{Clock, PlatformError, Probe, Source};

pub trait Broker: Send + Sync + 'static {
    type Query: Send + Sync;

    /// Says what a query looks like.
    const FORMS: &str;

    fn parse(selector: Selector) -> Option<Self::Query>;

    /// A value for each queue. A queue that does not exist is an error, and never 0.
    fn read(
        &self,
        query: &Self::Query,
    ) -> impl Future<Output = Result<Vec<f64>, PlatformError>> + Send;

    fn clock(&self) -> Clock;

    fn refresh(&self) -> Span;
}

pub struct Queues<B: Broker> {
    broker: Arc<B>,
    probes: InUse<QueueProbe<B>>,
}

impl<B: Broker> Queues<B> {
    pub fn source(broker: B) -> Arc<dyn Source> {
        Arc::new(Self { broker: Arc::new(broker), probes: InUse::default() })
    }
}

impl<B: Broker> Source for Queues<B> {
    fn probe(&self, _resource: &str, metric: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid> {
        require(metric.replica_label.is_none(), "replica_label", || {
            "a queue belongs to no replica".into()
        })?;
        let query = Selector::parse(metric.query()).ok().and_then(B::parse);
        let query = query.ok_or_else(|| Invalid::new(query_key(metric), B::FORMS))?;
        Ok(self.probes.get_or_make(metric.query(), || QueueProbe {
            broker: self.broker.clone(),
            query: Arc::new(query),
            fetch: SharedFetch::new(self.broker.refresh().into()),
        }))
    }
}

struct QueueProbe<B: Broker> {
    broker: Arc<B>,
    query: Arc<B::Query>,
    fetch: SharedFetch<Vec<Sample>>,
}

#[async_trait]
impl<B: Broker> Probe for QueueProbe<B> {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let (broker, query) = (self.broker.clone(), self.query.clone());
        let read = || async move {
            let at = broker.clock().now();
            Ok(broker.read(&query).await?.into_iter().map(|value| Sample { at, value }).collect())
        };
        match self.fetch.get(read).await? {
            series if series.len() > MAX_SERIES => Err(too_many_series()),
            series => Ok(Measurement { series: series.to_vec(), readings: Vec::new() }),
        }
    }
}
