//! The programs that builds need, and running them.

use std::io;
use std::process::{Command, Stdio};

use crate::{Error, Result};

pub struct Tool {
    pub name: &'static str,
    /// The command that installs it on this system.
    pub install: &'static str,
    /// Its version, or what is wrong, to follow its name: "is not installed".
    pub probe: fn() -> Result<String, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{tool} {problem}; to install it: {install}")]
pub struct Missing {
    pub tool: &'static str,
    pub problem: String,
    pub install: &'static str,
}

impl Tool {
    pub fn version(&self) -> Result<String, Missing> {
        (self.probe)().map_err(|problem| Missing {
            tool: self.name,
            problem,
            install: self.install,
        })
    }
}

/// For probes: what a program prints, trimmed.
pub fn ask(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => "is not installed".to_owned(),
        _ => format!("cannot be started ({error})"),
    })?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().next().map_or_else(|| output.status.to_string(), str::to_owned);
        return Err(format!("does not work ({said})"));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// For probes: the first version number that a program prints, if it is `oldest` or newer.
pub fn version(command: &mut Command, oldest: &str) -> Result<String, String> {
    at_least(&ask(command)?, oldest)
}

pub(crate) fn at_least(text: &str, oldest: &str) -> Result<String, String> {
    let parts = |version: &str| -> Option<Vec<u64>> {
        version.split('.').map(|part| part.parse().ok()).collect()
    };
    let mut words = text.split(|it: char| !it.is_ascii_digit() && it != '.');
    match words.find(|word| word.contains('.') && parts(word).is_some()) {
        Some(found) if parts(found) >= parts(oldest) => Ok(found.to_owned()),
        Some(found) => Err(format!("is version {found}, and {oldest} or newer is needed")),
        None => Err("does not tell its version".to_owned()),
    }
}

/// Runs a program, and passes all that it prints on to our standard error.
pub fn run(command: &mut Command) -> Result<()> {
    output(command.stdout(io::stderr())).map(drop)
}

/// Like [`run`], but returns its standard output.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Ok(it) if it.status.success() => Ok(String::from_utf8_lossy(&it.stdout).into_owned()),
        Ok(it) => Err(Error::Failed { program, status: it.status }),
        Err(cause) => Err(Error::Start { program, cause }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_found_in_text_and_compared_as_numbers() {
        assert_eq!(at_least("go version go1.26.1 linux/amd64", "1.9").unwrap(), "1.26.1");
        assert_eq!(at_least("Debian clang version 14.0.6-12", "14").unwrap(), "14.0.6");
        assert_eq!(
            at_least("v18.9.0", "18.10").unwrap_err(),
            "is version 18.9.0, and 18.10 or newer is needed"
        );
        assert!(at_least("wasm32 tool.", "1").is_err());
    }
}
