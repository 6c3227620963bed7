//! Running policies again on what a controller recorded.

mod export;
mod past;
mod reproduce;
mod rival;

pub use export::Export;
pub use past::{MetricPast, Past, TargetPast};
pub use reproduce::{Reproduction, reproduce};
pub use rival::{Comparison, Difference, Rival};
use trimtab_core::query::{Exchange, Query, Reply};

/// The reply that a recorded call got to this very query.
fn recorded(answers: &[Exchange], query: &Query) -> Option<Reply> {
    // The recorder hands them over in order.
    let found = answers.binary_search_by(|exchange| exchange.query.cmp(query)).ok()?;
    Some(answers[found].reply())
}
