//! `trimtab import`.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use trimtab_control::{Config, Plan};
use trimtab_import::{Imported, Note, NoteKind, Options, Outcome};
use trimtab_input::Document;
use trimtab_input::document::MAX_BYTES;
use trimtab_platforms::{Clock, Connect};
use trimtab_sandbox::Sandbox;

use crate::output::{printable, printable_lines};
use crate::policies;

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON, with any number of HPAs, KEDA ScaledObjects, KServe and Knative services,
    /// RayServices and Ray Serve configs. `-` is standard input
    file: PathBuf,
    /// Print Scaler objects for kubectl, in place of a config
    #[arg(long)]
    crd: bool,
    /// Give every scaler `dry_run: true`, to compare it with `trimtab agreement`
    #[arg(long)]
    dry_run: bool,
    /// Read queues and Prometheus through KEDA too, which has their credentials already
    #[arg(long)]
    through_keda: bool,
    /// The cluster's default mode, for an InferenceService that names none
    #[arg(long, value_name = "MODE", ignore_case = true)]
    kserve_mode: Option<KServeMode>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum KServeMode {
    #[value(alias = "serverless")]
    Knative,
    #[value(alias = "rawdeployment")]
    Standard,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (name, documents) = read(&args.file)?;
    let sandbox = policies::sandbox()?;
    let options = Options {
        dry_run: args.dry_run,
        through_keda: args.through_keda,
        kserve_is_knative: args.kserve_mode.map(|mode| mode == KServeMode::Knative),
        check: &|config| check(config, &sandbox),
    };
    let imported = trimtab_import::import(&documents, options)?;
    if let Some(scaler) = imported.scalers.iter().find(|it| args.crd && it.metadata.is_none()) {
        let why = "a Scaler object cannot reach Ray Serve; import it without --crd";
        bail!("{name}:{}: {why}", scaler.line);
    }
    let notes = || imported.reports.iter().flat_map(|report| &report.notes);
    print_notes(&name, notes())?;
    if let Some(sources) = imported.sources().filter(|_| args.crd) {
        writeln!(io::stderr(), "The controller's config needs:\n{}", printable_lines(&sources))?;
    }
    let is_whole = imported.reports.iter().all(|report| report.outcome != Outcome::LeftOut);
    if imported.scalers.is_empty() {
        ensure!(!is_whole, "{name} has no autoscaling that can be imported");
    } else {
        let output = if args.crd { imported.objects() } else { imported.config() };
        io::stdout().write_all(output.as_bytes())?;
    }
    summarize(&imported)?;
    let has_failed = imported.scalers.is_empty() && notes().any(|it| it.kind == NoteKind::Error);
    Ok(ExitCode::from(if has_failed { 2 } else { u8::from(!is_whole) }))
}

pub fn print_notes<'a>(file: &str, notes: impl IntoIterator<Item = &'a Note>) -> io::Result<()> {
    notes.into_iter().try_for_each(|Note { line, message, .. }| {
        writeln!(io::stderr(), "{}", printable(&format!("{file}:{line}: {message}")))
    })
}

fn summarize(imported: &Imported) -> io::Result<()> {
    let mut out = io::stderr().lock();
    let mut counts = Vec::new();
    writeln!(out)?;
    for (outcome, word) in
        [(Outcome::Whole, "whole"), (Outcome::Changed, "changed"), (Outcome::LeftOut, "left out")]
    {
        let reports = imported.reports.iter().filter(|report| report.outcome == outcome);
        for report in reports.clone() {
            let remark = match (outcome, report.has_scaler) {
                (Outcome::LeftOut, true) => ", in part: keep it as it is",
                (Outcome::LeftOut, false) => ": keep it as it is",
                _ => "",
            };
            writeln!(out, "{word:9} {}{remark}", printable(&report.title))?;
        }
        counts.push(format!("{} {word}", reports.count()));
    }
    writeln!(out, "Summary: {}.", counts.join(", "))
}

/// Also gives what messages call the file.
pub fn read(file: &Path) -> anyhow::Result<(String, Vec<Document>)> {
    if file != Path::new("-") {
        return Ok((file.display().to_string(), Document::read_all(file)?));
    }
    let (name, mut bytes) = ("standard input", Vec::new());
    io::stdin().take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "{name}: larger than the limit of {} MiB",
        MAX_BYTES >> 20
    );
    Ok((name.into(), Document::parse_all(name, &trimtab_input::decode(name, bytes)?)?))
}

/// As `trimtab serve --check` would.
fn check(config: &Value, sandbox: &Sandbox) -> Result<(), String> {
    let config = Config::deserialize(config).map_err(|error| error.to_string())?;
    let connect = Connect { clock: Clock::system(), folder: Path::new("") };
    let plan = Plan::new(config, connect).and_then(|plan| plan.load_all(sandbox, None));
    plan.map(drop).map_err(|invalid| invalid.to_string().replacen("scalers[0].", "", 1))
}
