//! Metric sources that belong to no platform, and so serve any.
//!
//! The operator gives each its address. A scaler gives only a query, which either travels as a
//! parameter or is applied here to the answer, and so can never lead anywhere else.

mod ages;
mod config;
mod endpoint;
mod json;
mod json_path;
mod prometheus;
mod promql;
mod query_api;
mod queue;
mod rabbitmq;
mod redis;
mod scrape;
mod selector;
mod slots;
mod sqs;
#[cfg(test)]
mod tests;
mod with_templates;

pub use config::{Allow, EndpointConfig, SourceConfig};
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::model::{Reading, Sample};
use trimtab_core::{Span, Timestamp};

/// The most series that one query may give.
const MAX_SERIES: usize = 10_000;

/// One series' value.
struct Point {
    /// The value of the metric's `replica_label`.
    replica: Option<String>,
    at: Timestamp,
    value: f64,
    /// What a rate was taken over.
    window: Span,
}

fn too_many_series() -> Missing {
    Missing::Failed(format!("the query gives more than {MAX_SERIES} series"))
}

/// With a `replica_label`, a series that lacks it is an error: leaving it out would shrink the sum.
fn measurement(points: Vec<Point>, replica_label: Option<&str>) -> Result<Measurement, Missing> {
    if points.len() > MAX_SERIES {
        return Err(too_many_series());
    }
    let Some(label) = replica_label else {
        let series = points.iter().map(|&Point { at, value, .. }| Sample { at, value }).collect();
        return Ok(Measurement { series, readings: Vec::new() });
    };
    let reading = |Point { replica, at, value, window }| {
        let replica = replica.ok_or_else(|| {
            Missing::Failed(format!("a series has no `{label}`, which is the `replica_label`"))
        })?;
        Ok(Reading { replica, container: String::new(), at, value, window })
    };
    points.into_iter().map(reading).collect::<Result<_, _>>().map(Measurement::by_replica)
}
