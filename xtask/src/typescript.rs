//! The tools for TypeScript policies, and the checks on all TypeScript, JavaScript and CSS.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::{root, tools};

/// The oldest that policies can be built with.
const NODE: u32 = 20;
const PACKAGES: [&str; 5] = [
    "componentize-qjs@0.5.0",
    "esbuild@0.28.2",
    "typescript@7.1.2",
    "@biomejs/biome@2.6.11",
    "@types/node@20.19.43",
];

struct Toolchain {
    modules: PathBuf,
    /// The `PATH`, with the packages' programs and Node on it.
    path: OsString,
}

impl Toolchain {
    fn install() -> Result<Self> {
        let mut folders: Vec<_> =
            env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        if !has_node() {
            let node = tools::conda_env(&format!("node-{NODE}"), &[&format!("nodejs={NODE}")])?;
            folders.insert(0, node.join("bin"));
        }
        let modules = npm_install("typescript", &PACKAGES, &env::join_paths(&folders)?)?;
        folders.insert(0, modules.join(".bin"));
        Ok(Self { modules, path: env::join_paths(folders)? })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env("PATH", &self.path).current_dir(root());
        command
    }
}

/// Returns their `node_modules`.
fn npm_install(name: &str, packages: &[&str], path: &OsStr) -> Result<PathBuf> {
    // Named by every version, so that changing one installs afresh.
    let versions: Vec<_> = packages.iter().filter_map(|it| it.rsplit('@').next()).collect();
    let folder = tools::cached(&format!("{name}-{}", versions.join("-")), |folder| {
        tools::run(
            Command::new("npm")
                .env("PATH", path)
                .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
                .arg(folder)
                .args(packages),
        )
    })?;
    Ok(folder.join("node_modules"))
}

fn has_node() -> bool {
    let version = tools::output(Command::new("node").arg("--version")).unwrap_or_default();
    let major = version.trim_start_matches('v').split('.').next().and_then(|it| it.parse().ok());
    major >= Some(NODE) && tools::find("npm").is_some()
}

/// What drives the dashboard in its tests, and the types of the scripts in `host/assets`.
const BROWSER_PACKAGES: [&str; 3] = ["playwright-core@1.64.1", "preact@10.29.8", "uplot@1.6.32"];

/// Tells the end-to-end tests where Node, Playwright and Chromium are.
pub fn prepare_browser(tests: &mut Command) -> Result<()> {
    if tools::find("chromium").is_none() {
        tools::apt_packages(&["chromium"])?;
    }
    let path = Toolchain::install()?.path;
    tests.env("TRIMTAB_E2E_CHROMIUM", tools::require("chromium", "put it on the PATH")?);
    tests.env("NODE_PATH", npm_install("browser", &BROWSER_PACKAGES, &path)?).env("PATH", path);
    Ok(())
}

/// Puts the toolchain on the `PATH` of the end-to-end tests.
pub fn prepare(tests: &mut Command) -> Result<()> {
    tests.env("PATH", Toolchain::install()?.path);
    Ok(())
}

/// `biome.json` and the two `tsconfig.json` say which files are checked.
pub fn lint() -> Result<()> {
    let toolchain = Toolchain::install()?;
    tools::run(toolchain.command("biome").args(["ci", "--error-on-warnings"]))?;
    let types = toolchain.modules.join("@types");
    tools::run(toolchain.command("tsc").args(["--project", "xtask", "--typeRoots"]).arg(&types))?;
    let browser = npm_install("browser", &BROWSER_PACKAGES, &toolchain.path)?;
    let roots = format!("{},{}", types.display(), browser.display());
    let project = ["--project", "host/server/src/dashboard", "--typeRoots", &roots];
    tools::run(toolchain.command("tsc").args(project))
}
