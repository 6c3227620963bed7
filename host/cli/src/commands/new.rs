//! `trimtab new`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use trimtab_authoring::{Language, languages};

use crate::output::say;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to make; its last part names the policy
    name: PathBuf,
    /// The language to write it in
    #[arg(long, value_parser = language_parser(), ignore_case = true)]
    lang: &'static Language,
}

pub fn language_parser() -> impl TypedValueParser<Value = &'static Language> {
    let names = languages::ALL.iter().map(|language| language.name);
    PossibleValuesParser::new(names).try_map(|name| languages::named(&name))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    trimtab_authoring::create(&args.name, args.lang)?;
    let folder = args.name.display();
    say!("made {folder}; the policy is in {}", args.name.join(args.lang.source).display())?;
    for missing in args.lang.tools.iter().filter_map(|tool| tool.version().err()) {
        say!("{missing}")?;
    }
    say!("next:")?;
    say!("  trimtab build {folder}")?;
    say!("  trimtab test {folder}")?;
    Ok(ExitCode::SUCCESS)
}
