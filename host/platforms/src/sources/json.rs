//! Numbers in a JSON document.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::spec::{Invalid, MetricSpec};
use trimtab_core::{Span, Timestamp};

use super::endpoint::Endpoint;
use super::json_path::{Found, Path, scalar};
use super::{Point, measurement};
use crate::http::{HttpError, off_the_loop};
use crate::requests::query_key;
use crate::shared_fetch::SharedFetch;
use crate::{PlatformError, Probe, Source};

const SERVER: &str = "the JSON endpoint";
/// As a `replica_label`: the replica's id is its item's key in a map.
const KEY: &str = "@key";

#[derive(Clone)]
pub struct Json {
    endpoint: Arc<Endpoint>,
    document: Arc<SharedFetch<Document>>,
}

struct Document {
    at: Timestamp,
    root: Value,
}

impl Json {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { document: Arc::new(endpoint.shared_fetch()), endpoint: Arc::new(endpoint) }
    }

    async fn document(&self) -> Result<Arc<Document>, PlatformError> {
        let fetch = |endpoint: Arc<Endpoint>| async move {
            let at = endpoint.clock.now();
            let body = endpoint.page("application/json").await.map_err(|error| error.at(SERVER))?;
            let parse = move || {
                serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body))
            };
            let root = off_the_loop(parse).await.map_err(|error| {
                HttpError::Json { line: error.line(), column: error.column() }.at(SERVER)
            })?;
            Ok(Document { at, root })
        };
        self.document.get(|| fetch(self.endpoint.clone())).await
    }
}

impl Source for Json {
    fn probe(&self, _resource: &str, metric: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid> {
        let path =
            Path::parse(metric.query()).map_err(|why| Invalid::new(query_key(metric), why))?;
        let query = Arc::new(Query { path, replica_label: metric.replica_label.clone() });
        Ok(Arc::new(JsonProbe { source: self.clone(), query }))
    }
}

struct JsonProbe {
    source: Json,
    query: Arc<Query>,
}

#[async_trait]
impl Probe for JsonProbe {
    async fn measure(&self) -> Result<Measurement, Missing> {
        let (document, query) = (self.source.document().await?, self.query.clone());
        off_the_loop(move || query.measure(&document)).await
    }
}

struct Query {
    path: Path,
    replica_label: Option<String>,
}

impl Query {
    fn measure(&self, document: &Document) -> Result<Measurement, Missing> {
        let found = self.path.find(&document.root);
        if found.iter().all(|found| found.value.is_null()) {
            return Err(Missing::Empty);
        }
        let label = self.replica_label.as_deref();
        let point = |Found { value, item, key }| {
            let replica = label.and_then(|label| match label {
                KEY => key.map(Into::into),
                field => item.get(field).and_then(scalar),
            });
            Ok(Point { replica, at: document.at, value: number(value)?, window: Span::ZERO })
        };
        measurement(found.into_iter().map(point).collect::<Result<_, Missing>>()?, label)
    }
}

/// An error does not quote the value: whoever wrote the query may not be meant to read the page.
fn number(value: &Value) -> Result<f64, Missing> {
    let (number, kind) = match value {
        Value::Null => return Ok(f64::NAN),
        Value::Number(number) => (number.as_f64(), "too large a number"),
        Value::String(text) => (text.trim().parse().ok(), "text"),
        Value::Bool(_) => (None, "a boolean"),
        Value::Array(_) => (None, "a list of lists"),
        Value::Object(_) => (None, "a map"),
    };
    number.ok_or_else(|| Missing::Failed(format!("the query leads to {kind}, not to a number")))
}
