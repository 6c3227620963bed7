//! The request counts that every platform which serves requests reports under the same names.

use trimtab_core::spec::{Across, Invalid, MetricSpec, require};

/// Those being served and those waiting.
pub const ONGOING: &str = "ongoing_requests";
/// Those waiting for a replica.
pub const QUEUED: &str = "queued_requests";

pub fn default_metrics() -> Vec<MetricSpec> {
    [ONGOING, QUEUED].map(MetricSpec::new).into()
}

/// Refuses the keys that would do nothing for a total over the whole target.
pub fn require_total(metric: &MetricSpec) -> Result<(), Invalid> {
    let why = || format!("`{}` is one total, since a queue belongs to no replica", metric.query());
    require(matches!(metric.across, None | Some(Across::Sum)), "across", why)?;
    require(metric.replica_label.is_none(), "replica_label", why)
}

/// The key to blame for a metric's query, which is its name by default.
pub fn query_key(metric: &MetricSpec) -> &'static str {
    if metric.query.is_some() { "query" } else { "name" }
}
