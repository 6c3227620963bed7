//! Go: the stock compiler builds a WASI reactor.

use std::path::Path;
use std::process::Command;

use crate::tool::{self, Tool};
use crate::{Error, Language, Project, Result, files};

const OLDEST: &str = "1.26";

const INSTALL: &str = if cfg!(target_os = "macos") {
    "brew install go"
} else {
    "conda install -c conda-forge 'go-nocgo>=1.26', or see https://go.dev/doc/install"
};

pub const LANGUAGE: Language = Language {
    name: "go",
    entry: ".",
    source: "main.go",
    unit_tests: "go test ./...",
    sdk: &[("guest-sdk/go", "go")],
    tools: &[Tool {
        name: "go",
        install: INSTALL,
        probe: || tool::version(Command::new("go").arg("version"), OLDEST),
    }],
    build,
};

fn build(project: &Project) -> Result<Vec<u8>> {
    // Given one file, go would leave out the rest of its package.
    if !project.folder.join(&project.entry).is_dir() {
        return Err(Error::Source(format!(
            "the entry of a Go policy is the folder of its main package, such as `.`, not {}",
            project.entry.display()
        )));
    }
    let module = project.scratch()?.join("module.wasm");
    tool::run(
        Command::new("go")
            .current_dir(&project.folder)
            .envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")])
            .args(["build", "-buildmode=c-shared"])
            // The same source gives the same bytes anywhere, and the SDK can tell the author's files.
            .args(["-trimpath", "-buildvcs=false"])
            // The sandbox has no files for `time.LoadLocation` to read.
            .arg("-tags=timetzdata")
            // The SDK takes memory from `runtime.sbrk`.
            .arg("-ldflags=-checklinkname=0")
            .arg("-o")
            .arg(&module)
            .arg(Path::new(".").join(&project.entry)),
    )?;
    files::read(&module)
}
