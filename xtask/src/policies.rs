//! Builds the Rust policies, and tells whether the committed builds are out of date.
//!
//! Builds differ from machine to machine, so beside each `policy.wasm` is a `policy.hash` of
//! what it was built from.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::tools::{self, WASM_TARGET, WasmRust};

const HOMES: [&str; 2] = ["example-policies", "tests/policies"];
const SDK: &str = "guest-sdk/rust";
/// No policy itself, but a part of those that depend on it.
const LIBRARY: &str = "example-policies/forecasting";
const PROFILE: &str = "policy";

#[derive(clap::Args)]
pub struct Args {
    /// Build nothing, and fail if a committed policy.wasm is out of date.
    #[arg(long, conflicts_with = "out")]
    check: bool,
    /// Write DIR/NAME.wasm, and leave the committed files alone.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The policies to build or check; all of them by default.
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let root = crate::root();
    let policies = select(discover(root)?, &args.names)?;
    if args.check {
        return check(root, &policies);
    }
    let builder = Builder::new(root)?;
    for policy in &policies {
        let sources = policy.source_hash(root)?;
        let wasm =
            builder.build(policy).with_context(|| format!("cannot build {}", policy.name))?;
        if let Some(out) = &args.out {
            write(&out.join(format!("{}.wasm", policy.name)), &wasm)?;
        } else {
            write(&policy.folder.join("policy.wasm"), &wasm)?;
            write(&policy.folder.join("policy.hash"), stamp(&sources, &wasm).as_bytes())?;
        }
        println!("{:<20} {:>7} bytes", policy.name, wasm.len());
    }
    Ok(())
}

/// Builds every policy from source into `out`, as `NAME.wasm`.
pub fn rebuild_into(out: PathBuf) -> Result<()> {
    run(&Args { check: false, out: Some(out), names: Vec::new() })
}

struct Policy {
    /// Its path below its home, with dashes for slashes.
    name: String,
    folder: PathBuf,
}

/// Every folder below [`HOMES`] with a `Cargo.toml`, but the library.
fn discover(root: &Path) -> Result<Vec<Policy>> {
    let mut policies = Vec::new();
    for home in HOMES.map(|home| root.join(home)) {
        let mut folders = entries(&home)?;
        while let Some(folder) = folders.pop() {
            if folder.join("Cargo.toml").is_file() {
                let name = portable(folder.strip_prefix(&home)?).replace('/', "-");
                policies.push(Policy { name, folder });
            } else if folder.is_dir() && !folder.ends_with("node_modules") {
                folders.extend(entries(&folder)?);
            }
        }
    }
    policies.retain(|policy| policy.folder != root.join(LIBRARY));
    policies.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(policies)
}

fn select(mut policies: Vec<Policy>, names: &[String]) -> Result<Vec<Policy>> {
    let known: Vec<&str> = policies.iter().map(|policy| policy.name.as_str()).collect();
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("there is no Rust policy `{name}`; there are: {}", known.join(", "));
    }
    policies.retain(|policy| names.is_empty() || names.contains(&policy.name));
    Ok(policies)
}

fn check(root: &Path, policies: &[Policy]) -> Result<()> {
    let mut stale = Vec::new();
    for policy in policies {
        if !policy.is_current(root)? {
            stale.push(policy.name.as_str());
        }
    }
    let stale = stale.join(" ");
    ensure!(stale.is_empty(), "policy.wasm is out of date: run `cargo xtask policies {stale}`");
    Ok(())
}

/// The contents of `policy.hash`. With the build's own hash, a merge cannot mix two up.
fn stamp(sources: &str, wasm: &[u8]) -> String {
    format!("sources {sources}\nwasm {}\n", hex::encode(Sha256::digest(wasm)))
}

impl Policy {
    fn is_current(&self, root: &Path) -> Result<bool> {
        let (wasm, hash) = (self.folder.join("policy.wasm"), self.folder.join("policy.hash"));
        if !wasm.exists() || !hash.exists() {
            return Ok(false);
        }
        Ok(read_text(&hash)? == stamp(&self.source_hash(root)?, &fs::read(wasm)?))
    }

    /// Covers the policy, its libraries, the contract and the build profile, but no tests.
    fn source_hash(&self, root: &Path) -> Result<String> {
        let mut paths = vec![root.join("wit/policy.wit")];
        let uses_library = read_text(&self.folder.join("Cargo.toml"))?.contains("../forecasting");
        let library = uses_library.then(|| root.join(LIBRARY));
        for package in [self.folder.clone(), root.join(SDK)].into_iter().chain(library) {
            paths.extend([package.join("Cargo.toml"), package.join("src")]);
        }
        let mut hash = Sha256::new();
        while let Some(path) = paths.pop() {
            if path.ends_with("tests.rs") || path == root.join(SDK).join("src/testing") {
                continue;
            }
            if path.is_dir() {
                paths.extend(entries(&path)?);
            } else {
                let name = portable(path.strip_prefix(root)?);
                hash.update(format!("{name}\0{}\0", read_text(&path)?));
            }
        }
        let manifest = read_text(&root.join("Cargo.toml"))?;
        let profile = manifest.lines().skip_while(|line| *line != format!("[profile.{PROFILE}]"));
        profile.take_while(|line| !line.is_empty()).for_each(|line| hash.update(line));
        Ok(hex::encode(hash.finalize()))
    }
}

/// What we need of `cargo metadata`.
#[derive(Deserialize)]
struct Workspace {
    packages: Vec<Package>,
    target_directory: PathBuf,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    metadata: serde_json::Value,
}

struct Builder<'a> {
    root: &'a Path,
    rust: WasmRust,
    workspace: Workspace,
}

impl<'a> Builder<'a> {
    fn new(root: &'a Path) -> Result<Self> {
        let rust = WasmRust::find()?;
        // The paths of dependencies can be remapped only once they are on disk.
        tools::run(rust.cargo()?.current_dir(root).args(["fetch", "--target", WASM_TARGET]))?;
        let metadata = ["metadata", "--no-deps", "--format-version=1"];
        let json = tools::output(rust.cargo()?.current_dir(root).args(metadata))?;
        Ok(Self { root, rust, workspace: serde_json::from_str(&json)? })
    }

    /// One at a time, so that no policy gets the SDK features of another.
    fn build(&self, policy: &Policy) -> Result<Vec<u8>> {
        let manifest = policy.folder.join("Cargo.toml");
        let package = self.workspace.packages.iter().find(|it| it.manifest_path == manifest);
        let package = package.context("add its folder to `members` in the top Cargo.toml")?;
        let target_dir = self.workspace.target_directory.join("policies");

        let mut cargo = self.rust.cargo()?;
        cargo
            .current_dir(self.root)
            .args(["rustc", "--quiet", "--lib", "--package", &package.name])
            .args(["--profile", PROFILE, "--target", WASM_TARGET, "--target-dir"])
            .arg(&target_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", self.remap_flags()?.join("\x1f"));
        if let Some(bytes) = package.metadata.pointer("/trimtab/stack-size") {
            cargo.args(["--", &format!("-Clink-arg=-zstack-size={bytes}")]);
        }
        tools::run(&mut cargo)?;

        let file = format!("{}.wasm", package.name.replace('-', "_"));
        let module = fs::read(target_dir.join(WASM_TARGET).join(PROFILE).join(file))?;
        wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()
    }

    /// Keeps this machine's paths out of panic messages. The last prefix that matches wins.
    fn remap_flags(&self) -> Result<Vec<String>> {
        let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        let registries = cargo_home.context("no home folder: set CARGO_HOME")?.join("registry/src");
        let mut prefixes = vec![(self.root.to_owned(), "."), (self.rust.sysroot.clone(), "rust")];
        if registries.is_dir() {
            prefixes.extend(entries(&registries)?.into_iter().map(|folder| (folder, "crates")));
        }
        let flag =
            |(from, to): (PathBuf, _)| format!("--remap-path-prefix={}={to}", from.display());
        Ok(prefixes.into_iter().map(flag).collect())
    }
}

/// Sorted, and without hidden ones, which editors and file managers leave around.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?
    {
        let entry = entry?;
        if !entry.file_name().to_string_lossy().starts_with('.') {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

fn portable(path: &Path) -> String {
    path.to_string_lossy().replace('\\', "/")
}

/// With Unix line endings, whatever git checked out.
fn read_text(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.replace("\r\n", "\n"))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let written =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, bytes));
    written.with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn committed_policies_are_up_to_date() {
        let policies = discover(crate::root()).unwrap();
        assert!(policies.iter().any(|policy| policy.name == "conformance-rust"));
        check(crate::root(), &policies).unwrap();
    }

    #[test]
    fn only_what_goes_into_a_build_makes_it_stale() {
        let files = [
            ("Cargo.toml", true),
            ("wit/policy.wit", true),
            ("guest-sdk/rust/Cargo.toml", true),
            ("guest-sdk/rust/src/lib.rs", true),
            ("guest-sdk/rust/src/testing/mod.rs", false),
            ("example-policies/a/Cargo.toml", true),
            ("example-policies/a/src/deep/mod.rs", true),
            ("example-policies/a/src/tests.rs", false),
            ("example-policies/forecasting/Cargo.toml", true),
            ("example-policies/forecasting/src/lib.rs", true),
            ("example-policies/a/README.md", false),
            ("example-policies/a/policy.wasm", true),
            ("tests/policies/python/policy.py", false),
        ];
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let original = b"# ../forecasting\n[profile.policy]\n";
        files.iter().for_each(|(file, _)| write(&root.join(file), original).unwrap());
        let [policy] = &discover(root).unwrap()[..] else { panic!("expected one policy") };
        assert!(!policy.is_current(root).unwrap());

        let stamp = stamp(&policy.source_hash(root).unwrap(), original);
        write(&policy.folder.join("policy.hash"), stamp.as_bytes()).unwrap();
        for (file, matters) in files {
            write(&root.join(file), b"[profile.policy]\nchanged\n").unwrap();
            assert_eq!(policy.is_current(root).unwrap(), !matters, "{file}");
            write(&root.join(file), original).unwrap();
        }
    }
}
