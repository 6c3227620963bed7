//! Where a metric is read.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use trimtab_core::Span;
use trimtab_core::spec::{Across, MetricSpec};
use trimtab_platforms::http::Address;

use crate::field::Field;
use crate::{PLACEHOLDER, Result};

/// The HPA takes a sample of any age, and cloud exporters stamp theirs minutes back.
const MAX_AGE: Span = Span::minutes(15);

#[derive(Clone, PartialEq)]
pub struct Source {
    pub kind: &'static str,
    pub config: Value,
    /// Tells apart sources that look alike until the user gives each its address or credentials.
    pub owner: Option<String>,
}

impl Source {
    pub fn new(kind: &'static str, address: &str) -> Self {
        Self { kind, config: json!({ "address": address }), owner: None }
    }

    pub fn unknown_prometheus() -> Self {
        Self::new("prometheus", &format!("http://{PLACEHOLDER}.invalid:9090"))
    }

    /// Made of its content, so that in separate imports a name always means the same source.
    fn name(&self) -> String {
        let digest = Sha256::digest(json!([self.config, self.owner]).to_string());
        format!("{}-{}", self.kind, &format!("{digest:x}")[..8])
    }
}

#[derive(Clone, PartialEq)]
pub struct Reading {
    /// Its name and `source` are set when it is added to a scaler.
    pub metric: MetricSpec,
    /// Without one, the cluster is asked.
    pub source: Option<Source>,
}

impl Reading {
    pub fn of(source: Source, query: String) -> Self {
        let metric = MetricSpec { query: Some(query), ..MetricSpec::unwindowed("") };
        Self { metric, source: Some(source) }
    }

    pub fn cluster(query: String) -> Self {
        let metric = MetricSpec {
            // The HPA adds up an external metric's series.
            across: ["external/", "keda/"]
                .iter()
                .any(|it| query.starts_with(it))
                .then_some(Across::Sum),
            max_age: query.contains('/').then_some(MAX_AGE),
            query: Some(query),
            ..MetricSpec::unwindowed("")
        };
        Self { metric, source: None }
    }

    pub fn prometheus(address: &Field<'_>, query: &Field<'_>) -> Result<Self> {
        static GAUGE_OVER_TIME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"\b(last|min|max|avg)_over_time\s*\(").expect("a pattern")
        });
        let usable = address.text()?.filter(|it| Address::try_from(it.clone()).is_ok());
        let mut source = usable.map_or_else(
            || {
                let why =
                    if address.is_set() { "is not a plain http(s) URL" } else { "is not set" };
                let key = address.key();
                address
                    .change(format!("`{key}` {why}, so the source's `address` is a placeholder"));
                Source { owner: Some(address.title()), ..Source::unknown_prometheus() }
            },
            |address| Source::new("prometheus", &address),
        );
        let text = query.required()?;
        // That is how people read samples that arrive too late for an instant query.
        if GAUGE_OVER_TIME.is_match(&text)
            && !["rate(", "increase("].iter().any(|it| text.contains(it))
        {
            source.config["check_age"] = false.into();
        }
        let mut reading = Self::of(source, text);
        reading.metric.max_age = Some(MAX_AGE);
        Ok(reading)
    }

    /// KEDA reads NaN and an empty result as 0. Only NaN shows that the series are still written.
    pub fn with_kedas_zeros(mut self, query: &Field<'_>) -> Self {
        static OR_ZERO: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)\bor\s*(on\s*\(\s*\)\s*)?vector\s*\(\s*0\s*\)").expect("a pattern")
        });
        self.metric.if_nan = Some(0.0);
        if OR_ZERO.is_match(self.metric.query()) {
            // Beside a series that has labels, the 0 is a second series.
            self.metric.across = Some(Across::Sum);
        } else {
            query.change(
                "KEDA reads an empty result as 0. Here it is missing, as the exporter may have died, \
                 and the target does not shrink: if no series does mean no load, give the metric \
                 `if_empty: 0`",
            );
        }
        self
    }

    pub fn spec(&self, name: &str, sources: &mut Map<String, Value>) -> MetricSpec {
        let add = |source: &Source| {
            sources.insert(source.name(), json!({ source.kind: source.config }));
            source.name()
        };
        MetricSpec {
            name: name.into(),
            source: self.source.as_ref().map(add),
            query: self.metric.query.clone().filter(|query| query != name),
            ..self.metric.clone()
        }
    }
}
