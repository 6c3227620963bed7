//! `trimtab wit`.

use std::io::{self, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    io::stdout().write_all(trimtab_sandbox::WIT.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
