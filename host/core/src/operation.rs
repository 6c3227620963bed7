//! One attempt to carry a verdict out, as the journal keeps it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::guard::Verdict;
use crate::model::Cause;
use crate::time::Timestamp;
use crate::wire::words;

words! {
    OperationStatus {
        /// Recorded before the platform is called. After a crash its outcome is unknown.
        Pending = "pending",
        Confirmed = "confirmed",
        /// The platform refused it, or it ran out of time.
        Failed = "failed",
        /// A newer verdict, or someone else's change, took its place before it was done.
        Replaced = "replaced",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Operation {
    /// A UUID, the same on every attempt, for platforms that take an idempotency key.
    pub id: String,
    pub scaler: String,
    /// The target's identity on its platform.
    pub target: String,
    pub from: u32,
    pub to: u32,
    pub remove: Vec<String>,
    pub cause: Cause,
    pub reason: String,
    pub created: Timestamp,
    pub finished: Option<Timestamp>,
    pub status: OperationStatus,
    pub attempts: u32,
    pub last_error: Option<String>,
}

impl Operation {
    pub fn new(id: String, scaler: &str, target: &str, verdict: &Verdict, now: Timestamp) -> Self {
        Self {
            id,
            scaler: scaler.into(),
            target: target.into(),
            from: verdict.before,
            to: verdict.replicas,
            remove: verdict.remove.clone(),
            cause: verdict.cause,
            reason: verdict.explanation(),
            created: now,
            finished: None,
            status: OperationStatus::Pending,
            attempts: 0,
            last_error: None,
        }
    }

    pub fn finish(self, status: OperationStatus, now: Timestamp) -> Self {
        Self { status, finished: Some(now), ..self }
    }
}
