//! `trimtab export`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use trimtab_import::NoteKind;

use super::import::{print_notes, read};

#[derive(clap::Args)]
pub struct Args {
    /// A config, Scaler objects, or what `trimtab scaler export` prints. `-` is standard input
    file: PathBuf,
    /// Only the scaler with this name. It may be repeated
    #[arg(long, value_name = "NAME")]
    scaler: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (name, documents) = read(&args.file)?;
    let exported = trimtab_import::export(&documents, &args.scaler)?;
    for wanted in &args.scaler {
        ensure!(exported.scalers.contains(wanted), "{name} has no scaler `{wanted}`");
    }
    print_notes(&name, &exported.notes)?;
    ensure!(!exported.yaml.is_empty(), "{name} has no scaler that can be exported");
    io::stdout().write_all(exported.yaml.as_bytes())?;
    Ok(ExitCode::from(u8::from(exported.notes.iter().any(|it| it.kind != NoteKind::Remark))))
}
