//! The registry.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_core::{Fault, Timestamp};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PushQuery {
    /// What is new in this version, in up to 500 bytes.
    pub note: Option<String>,
    /// The upload is refused unless it has this SHA-256.
    pub sha256: Option<String>,
}

/// A name in the registry, or a built-in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub name: String,
    pub builtin: bool,
    /// The scalers of the token that first pushed it, if that was limited to some.
    pub owner: Option<Vec<String>>,
    /// Newest first. The name alone means the first.
    pub versions: Vec<Version>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Version {
    /// What to give as a `policy` to mean this version.
    pub reference: String,
    /// The SHA-256 of the component, in hexadecimal.
    pub digest: String,
    pub bytes: u64,
    /// Null for a built-in.
    pub pushed: Option<Timestamp>,
    pub pushed_by: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionDetail {
    pub name: String,
    pub version: Version,
    /// The JSON Schema of its settings, if it gives one.
    pub settings_schema: Option<serde_json::Value>,
    pub trial: Trial,
    /// The token's scalers that run it, shadow it, or would roll back to it.
    pub used_by: Vec<String>,
}

/// A call with no settings, on one made-up target with no metrics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub fuel: u64,
    pub memory_bytes: u64,
    /// A fault that real settings and metrics may cure, and that so did not refuse the upload.
    pub fault: Option<Fault>,
}
