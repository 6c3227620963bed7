//! `trimtab check --probe`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use serde_json::{Value, json};
use trimtab_core::Policy;
use trimtab_harness::probe::{MAX_FINDINGS, Probe, ProbeError, Report};

use crate::output::say;
use crate::policies::read_settings;

const MAX_FILES: u32 = 1000;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Probing")]
pub struct Args {
    /// Run it on awkward contexts, and write any fault out as a scenario
    #[arg(long)]
    probe: bool,
    /// Its settings [default: the first example in its schema, or none]
    #[arg(long, value_name = "JSON_OR_FILE", requires = "probe")]
    settings: Option<String>,
    /// A metric that it reads; may be repeated
    #[arg(long = "metric", value_name = "NAME", requires = "probe")]
    #[arg(default_values = ["ongoing_requests", "queued_requests", "cpu", "memory"])]
    metrics: Vec<String>,
    /// A target that it needs; may be repeated
    #[arg(long = "target", value_name = "NAME", default_value = "web", requires = "probe")]
    targets: Vec<String>,
    /// Chooses the random contexts
    #[arg(long, value_name = "N", default_value_t = 0, requires = "probe")]
    seed: u64,
    /// Where to write the scenarios
    #[arg(long, value_name = "DIR", default_value = ".", requires = "probe")]
    out: PathBuf,
}

pub struct Probed {
    probe: Probe,
    report: Report,
    written: Option<PathBuf>,
}

/// None without `--probe`. `reference` is what the user called the policy.
pub fn run(
    args: Args,
    reference: &str,
    policy: Arc<dyn Policy>,
    schema: Option<&Value>,
) -> anyhow::Result<Option<Probed>> {
    if !args.probe {
        return Ok(None);
    }
    let example = || schema?["examples"][0].as_object().cloned();
    let settings = args.settings.as_deref().map(read_settings).transpose()?;
    let settings = settings.or_else(example).unwrap_or_default();
    let probe = Probe { settings, targets: args.targets, metrics: args.metrics, seed: args.seed };
    let report = probe.run(&policy).map_err(|error| match error {
        ProbeError::Refused(_) if args.settings.is_none() => {
            anyhow::anyhow!("{error}; give it some with --settings")
        }
        error => error.into(),
    })?;
    let save = || {
        fs::create_dir_all(&args.out)?;
        let file = probe.reproduction(&seen_from(&args.out, reference)?, &report.findings);
        write_new(&args.out, &file.to_yaml())
    };
    let written = (!report.findings.is_empty()).then(save).transpose();
    let written = written.with_context(|| format!("cannot write in {}", args.out.display()))?;
    Ok(Some(Probed { probe, report, written }))
}

/// The policy as a file in `folder` names it: by a relative path, so that it can be committed.
fn seen_from(folder: &Path, reference: &str) -> io::Result<String> {
    if trimtab_sandbox::builtin::get(reference).is_some() {
        return Ok(reference.into());
    }
    let (folder, policy) = (folder.canonicalize()?, Path::new(reference).canonicalize()?);
    let shared = folder.iter().zip(&policy).take_while(|(a, b)| a == b).count();
    let up = folder.iter().skip(shared).map(|_| "..".as_ref());
    let path: PathBuf = up.chain(policy.iter().skip(shared)).collect();
    // A bare name could be taken for a built-in's.
    Ok(if path.starts_with("..") { path } else { Path::new(".").join(path) }.display().to_string())
}

/// Takes the first name that is free.
fn write_new(folder: &Path, yaml: &str) -> io::Result<PathBuf> {
    for number in 1..=MAX_FILES {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let path = folder.join(format!("probe{suffix}.scenario.yaml"));
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            file => {
                let note =
                    "# Written by `trimtab check --probe`. These fail while the policy faults.";
                return write!(file?, "{note}\n{yaml}").map(|()| path);
            }
        }
    }
    Err(io::Error::other(format!("it already has {MAX_FILES} files from probes")))
}

impl Probed {
    pub fn faulted(&self) -> bool {
        !self.report.findings.is_empty()
    }

    pub fn json(&self) -> Value {
        let faults = self.report.findings.iter();
        let faults = faults.map(|it| json!({ "scenario": it.scenario.name, "fault": it.fault }));
        json!({
            "scenarios": self.report.scenarios,
            "faults": faults.collect::<Vec<_>>(),
            "file": self.written.as_ref().map(|path| path.display().to_string()),
        })
    }

    pub fn describe(&self) -> io::Result<()> {
        let Report { scenarios, findings } = &self.report;
        let metrics = self.probe.metrics.join(", ");
        say!("probed with {scenarios} scenarios on the metrics {metrics} (see --metric)")?;
        for finding in findings {
            let fault = finding.fault.to_string();
            say!("  FAULT {}", finding.scenario.name)?;
            say!("        {}", fault.lines().next().unwrap_or_default())?;
        }
        let Some(path) = &self.written else { return say!("no faults") };
        let stopped =
            if findings.len() == MAX_FINDINGS { ", and probing stopped there" } else { "" };
        say!(
            "{} faulted{stopped}; to see them again: trimtab test {}",
            findings.len(),
            path.display()
        )
    }
}
