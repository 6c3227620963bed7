//! The release archive, and trying an installed `trimtab` away from the checkout.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use crate::tools;

const BESIDE_THE_BINARY: [&str; 6] =
    ["LICENSE", "README.md", "docs", "deploy", "example-policies", "wit"];
const LEFT_BY_BUILDS: [&str; 4] = [".trimtab", "__pycache__", "node_modules", "target"];

/// Writes the archive and its checksum into `target/dist`, and tries the binary that is in it.
pub fn run() -> Result<()> {
    let release = tools::release_build()?;
    let name = format!("trimtab-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let (folder, file) = (release.with_file_name("dist"), format!("{name}.tar.gz"));
    let archive = folder.join(&file);
    fs::create_dir_all(&folder)?;
    let mut pack = Command::new("tar");
    pack.args(["--create", "--gzip", "--owner=0", "--group=0", "--sort=name", "--file"]);
    pack.arg(&archive).args(LEFT_BY_BUILDS.map(|name| format!("--exclude={name}")));
    pack.arg(format!("--transform=s,^,{name}/,"));
    pack.arg("-C").arg(&release).arg("trimtab").arg("-C").arg(crate::root());
    tools::run(pack.args(BESIDE_THE_BINARY))?;
    let digest = hex::encode(Sha256::digest(fs::read(&archive)?));
    fs::write(folder.join(format!("{file}.sha256")), format!("{digest}  {file}\n"))?;

    let unpacked = tempfile::tempdir()?;
    tools::run(Command::new("tar").arg("-xf").arg(&archive).current_dir(&unpacked))?;
    try_out(&unpacked.path().join(name).join("trimtab"))?;
    println!("{}", archive.display());
    Ok(())
}

/// Installs the last commit as a user would, into a temporary folder, and tries it.
pub fn install() -> Result<()> {
    let root = tempfile::tempdir()?;
    let mut install = tools::cargo();
    install.args(["install", "--locked", "--git", &format!("file://{}", crate::root().display())]);
    install.args(["trimtab", "--root"]).arg(root.path());
    // Only so that the dependencies need not be built again.
    tools::run(install.arg("--target-dir").arg(tools::target_folder()))?;
    try_out(&root.path().join("bin/trimtab"))
}

fn try_out(binary: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let minutes = (0..120).map(|it| format!("{},{}\n", 1_767_225_600 + 60 * it, 600 + 10 * it));
    let trace = format!("time,requests\n{}", minutes.collect::<String>());
    fs::write(folder.path().join("trace.csv"), trace)?;
    for arguments in [
        "demo --for 1h --speed 0 --listen 127.0.0.1:0",
        "new my-policy --lang rust",
        "simulate --policy ray-serve --trace trace.csv --report report.html",
    ] {
        let mut command = Command::new(binary);
        command
            .args(arguments.split(' '))
            .current_dir(&folder)
            .env_clear()
            .env("HOME", folder.path());
        tools::run(command.stdout(Stdio::null()))?;
    }
    for file in ["my-policy/scenarios.yaml", "report.html"] {
        fs::metadata(folder.path().join(file)).with_context(|| format!("no {file} was written"))?;
    }
    eprintln!("demo, new and simulate work outside the checkout");
    Ok(())
}
