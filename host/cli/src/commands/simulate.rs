//! `trimtab simulate`.

use std::process::ExitCode;

use anyhow::ensure;

use crate::simulation;
pub use crate::simulation::Args;

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        args.entries.0.len() == 1,
        "simulate takes one --policy; for several, use `trimtab compare`"
    );
    simulation::run(args, |runs| runs[0].clone())
}
