//! `trimtab compare`.

use std::process::ExitCode;

use serde_json::json;

use crate::simulation;
pub use crate::simulation::Args;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    simulation::run(args, |runs| json!({ "runs": runs }))
}
