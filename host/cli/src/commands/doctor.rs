//! `trimtab doctor`.

use std::process::ExitCode;

use trimtab_authoring::{Language, languages};

use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// Check only this language, and exit with 1 if it lacks a tool; may be repeated
    #[arg(long, value_parser = super::new::language_parser(), ignore_case = true)]
    lang: Vec<&'static Language>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let chosen = if args.lang.is_empty() { languages::ALL } else { &args.lang };
    let mut lacking = false;
    for language in chosen {
        let versions: Vec<_> = language.tools.iter().map(|it| (it.name, it.version())).collect();
        let ready = versions.iter().all(|(_, version)| version.is_ok());
        lacking |= !ready;
        say!("{}: {}", language.name, if ready { "ready" } else { "not ready" })?;
        for (name, version) in versions {
            match version {
                Ok(version) => say!("  {name} {version}")?,
                Err(missing) => {
                    say!("  {name} {}; to install it:", missing.problem)?;
                    say!("      {}", missing.install)?;
                }
            }
        }
    }
    // Nobody needs every language.
    Ok(if lacking && !args.lang.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
