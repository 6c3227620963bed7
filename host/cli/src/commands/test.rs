//! `trimtab test`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use trimtab_authoring::{Recorded, source_files};
use trimtab_harness::scenario::{self, Case, Loader, Outcome, Suite, Tally};
use trimtab_sandbox::{Sandbox, WasmPolicy};

use crate::output::{self, say};
use crate::{building, policies};

const POLL: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run again whenever a scenario file, a policy or its sources change
    #[arg(long)]
    watch: bool,
}

#[derive(clap::Args)]
pub struct Selection {
    /// Scenario files, or folders to search for scenarios.yaml, *.scenario.yaml and scenarios/*.yaml
    #[arg(default_value = ".", value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Run this built-in or .wasm file, whichever policy the files name
    #[arg(long, value_name = "NAME_OR_FILE")]
    pub policy: Option<String>,
    /// Run only the scenarios whose name has this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if !args.watch {
        return run_once(&args, || ());
    }
    loop {
        let before = stamps(&args, &args.selection.watched());
        let mut built = None;
        let after_build = || built = Some(stamps(&args, &args.selection.watched()));
        if let Err(error) = run_once(&args, after_build) {
            eprintln!("error: {}", output::printable_lines(&format!("{error:#}")));
        }
        // A build may have found new sources. What it wrote is no reason to run again, but an edit
        // that was made meanwhile is.
        let watched = args.selection.watched();
        let look = || stamps(&args, &watched);
        let mut seen = built.unwrap_or_else(look);
        seen.extend(before.into_iter().filter(|(path, _)| !watched.policies.contains(path)));
        say!("watching for changes; Ctrl-C stops")?;
        // Wait for a change and then for quiet, since a compiler writes in pieces.
        let mut changed = false;
        loop {
            std::thread::sleep(POLL);
            let before = std::mem::replace(&mut seen, look());
            if changed && before == seen {
                break;
            }
            changed |= before != seen;
        }
        say!("")?;
    }
}

fn run_once(args: &Args, after_build: impl FnOnce()) -> anyhow::Result<ExitCode> {
    // One for each run, so that a long watch does not keep every version of a policy in memory.
    let sandbox = policies::sandbox()?;
    let _built = args.selection.build(&sandbox)?;
    after_build();
    let mut file = String::new();
    let cases = args.selection.run(&policies::loader(&sandbox), |case| {
        if file != case.file {
            file.clone_from(&case.file);
            show(output::printable(&file));
        }
        show(case);
    })?;

    let tally = Tally::of(&cases);
    show(format_args!("\n{tally}"));
    if let Some(path) = &args.junit {
        write_junit(path, &cases).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(match tally {
        Tally { broken: 1.., .. } => crate::ERROR.into(),
        Tally { failed: 1.., .. } => ExitCode::FAILURE,
        _ => ExitCode::SUCCESS,
    })
}

/// Prints text that is already harmless. A reader that has left must not turn failure into success.
fn show(text: impl std::fmt::Display) {
    writeln!(io::stdout(), "{text}").ok();
}

fn write_junit(path: &Path, cases: &[Case]) -> anyhow::Result<()> {
    // `--junit scenarios.yaml` is an easy slip.
    let is_input = |kind: &str| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(kind));
    anyhow::ensure!(
        !["yaml", "yml", "wasm"].into_iter().any(is_input),
        "--junit takes the file to write, such as report.xml"
    );
    std::fs::create_dir_all(path.parent().unwrap_or(Path::new("")))?;
    Ok(std::fs::write(path, scenario::junit(cases))?)
}

impl Selection {
    /// Builds the policies whose sources have changed.
    pub fn build(&self, sandbox: &Sandbox) -> anyhow::Result<Vec<Arc<WasmPolicy>>> {
        let refresh = |file| building::refresh(sandbox, file).transpose();
        self.policy_files().iter().map(PathBuf::as_path).filter_map(refresh).collect()
    }

    /// `done` is told of each case as it ends.
    pub fn run(
        &self,
        loader: Loader<'_>,
        mut done: impl FnMut(&Case),
    ) -> anyhow::Result<Vec<Case>> {
        let files = scenario::find(&self.paths)?;
        let chosen = self.policy.as_ref().map(|name| loader(name, Path::new("")));
        let chosen = chosen.transpose().map_err(anyhow::Error::msg)?;
        let filter = self.filter.as_deref().unwrap_or_default().to_lowercase();

        let mut cases = Vec::new();
        for path in &files {
            let mut add = |name: &str, began: Instant, outcome| {
                let file = path.display().to_string();
                let case = Case { file, name: name.into(), outcome, took: began.elapsed() };
                done(&case);
                cases.push(case);
            };
            let suites = Suite::read(path).unwrap_or_else(|error| {
                add("reading the file", Instant::now(), Outcome::Broken(error));
                Vec::new()
            });
            for suite in &suites {
                let wanted = |(_, name): &(usize, &str)| name.to_lowercase().contains(&filter);
                let wanted: Vec<_> = suite.names().enumerate().filter(wanted).collect();
                let needs_own =
                    chosen.is_none() && wanted.iter().any(|(index, _)| !suite.is_combined(*index));
                match needs_own.then(|| suite.policy(loader)).transpose() {
                    Ok(own) => wanted.into_iter().for_each(|(index, name)| {
                        let policy =
                            own.clone().filter(|_| !suite.is_combined(index)).or(chosen.clone());
                        add(name, Instant::now(), suite.run(index, policy, loader));
                    }),
                    Err(error) => add("loading the policy", Instant::now(), Outcome::Broken(error)),
                }
            }
        }
        anyhow::ensure!(!cases.is_empty(), "no scenario has `{filter}` in its name");
        Ok(cases)
    }

    /// A file that cannot be read names no policy; the run says why.
    fn policy_files(&self) -> BTreeSet<PathBuf> {
        let files = scenario::find(&self.paths).unwrap_or_default();
        let suites = files.iter().flat_map(|file| Suite::read(file).unwrap_or_default());
        let named = suites.flat_map(|suite| suite.policy_paths(self.policy.is_none()));
        let paths = named.chain(self.policy.iter().map(Into::into));
        // A policy may be named by its folder.
        paths.map(|path| if path.is_dir() { path.join("policy.wasm") } else { path }).collect()
    }

    fn watched(&self) -> Watched {
        let policies = self.policy_files();
        let roots = |file: &PathBuf| match Recorded::of(file) {
            Some(recorded) => recorded.roots(),
            None => building::unbuilt(file).into_iter().map(|project| project.folder).collect(),
        };
        Watched { sources: policies.iter().flat_map(roots).collect(), policies }
    }
}

struct Watched {
    policies: BTreeSet<PathBuf>,
    /// Files and folders.
    sources: Vec<PathBuf>,
}

/// Each file's time and size, if it is there.
fn stamps(args: &Args, watched: &Watched) -> BTreeMap<PathBuf, Option<(SystemTime, u64)>> {
    let stamp = |path: PathBuf| {
        let stamp = path.metadata().and_then(|it| Ok((it.modified()?, it.len())));
        (path, stamp.ok())
    };
    let junit = args.junit.as_ref().and_then(|path| path.canonicalize().ok());
    let sources = source_files(&watched.sources).filter(|path| Some(path) != junit.as_ref());
    let scenarios = scenario::find(&args.selection.paths).unwrap_or_default();
    sources.chain(scenarios).chain(watched.policies.iter().cloned()).map(stamp).collect()
}
