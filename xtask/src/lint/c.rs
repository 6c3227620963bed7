//! C: clang-format, and clang's warnings, natively and for WebAssembly.

use anyhow::Result;

use super::at_root;
use crate::tools;

/// Its output changes from version to version.
const CLANG_FORMAT: &str = "18.1.8";
const WARNINGS: [&str; 7] =
    ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"];

pub fn lint() -> Result<()> {
    let listing = ["ls-files", "--cached", "--others", "--exclude-standard", "*.c", "*.h"];
    let files = tools::output(at_root("git").args(listing))?;
    let package = format!("clang-format=={CLANG_FORMAT}");
    let venv = tools::pip_venv(&format!("clang-format-{CLANG_FORMAT}"), &[&package])?;
    let mut format = at_root(venv.join("bin/clang-format"));
    tools::run(format.args(["--dry-run", "--Werror"]).args(files.lines()))?;

    tools::c_toolchain()?;
    let sources = || files.lines().filter(|file| file.ends_with(".c"));
    for target in [None, Some("--target=wasm32-wasi")] {
        let mut clang = at_root("clang");
        clang.args(target).args(WARNINGS).args(["-Iguest-sdk/c/include", "-fsyntax-only"]);
        tools::run(clang.args(sources()))?;
    }
    Ok(())
}
