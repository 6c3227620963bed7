//! Runs the suites of `tests/e2e`, which `cargo test` ignores because they need real systems.

use std::env;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::tools;

struct Suite {
    /// Also the name of its module in `tests/e2e` or `tests/e2e/languages`.
    name: &'static str,
    about: &'static str,
    /// Installs what the tests need, and tells them where it is through their environment.
    prepare: fn(&mut Command) -> Result<()>,
}

const SUITES: &[Suite] = &[
    Suite { name: "api", about: "Fuzz the API, and check the example alerts", prepare: api },
    Suite { name: "built_ins", about: "Rebuild the built-ins, and test them", prepare: built_ins },
    Suite { name: "clock", about: "Step the clock under a controller", prepare: clock },
    Suite { name: "ray", about: "Scale an application on Ray Serve", prepare: ray },
    Suite {
        name: "prometheus",
        about: "Read metrics, and their past, from Prometheus and VictoriaMetrics",
        prepare: query_servers,
    },
    Suite {
        name: "dashboard",
        about: "Drive the dashboard and the report in Chromium",
        prepare: |tests| crate::typescript::prepare_browser(tests).and_then(|()| postgres(tests)),
    },
    Suite { name: "kubernetes", about: "Replace an HPA", prepare: kubernetes },
    Suite { name: "keda", about: "Take over ScaledObjects, on real queues", prepare: keda },
    Suite { name: "oci", about: "Deliver a signed policy to the image, in a pod", prepare: oci },
    Suite { name: "gce", about: "Check Compute Engine calls against Google's API", prepare: gce },
    Suite { name: "node_pools", about: "Buy and drain nodes of real clusters", prepare: clusters },
    Suite { name: "postgres", about: "Keep the journal in PostgreSQL", prepare: pgbouncer },
    Suite { name: "faults", about: "Kill it, fill its disk, stop its database", prepare: postgres },
    Suite { name: "failover", about: "Kill and freeze replicas on PostgreSQL", prepare: postgres },
    Suite { name: "rust", about: "Write a policy in Rust", prepare: rust },
    Suite { name: "python", about: "Write a policy in Python, or bring Ray's", prepare: python },
    Suite { name: "go", about: "Write a policy in Go", prepare: go },
    Suite {
        name: "typescript",
        about: "Write a policy in TypeScript",
        prepare: crate::typescript::prepare,
    },
    Suite { name: "c", about: "Write a policy in C", prepare: |_| tools::c_toolchain() },
];

fn api(tests: &mut Command) -> Result<()> {
    const VERSION: &str = "4.32.5";
    let venv = tools::pip_venv(
        &format!("schemathesis-{VERSION}"),
        &[&format!("schemathesis=={VERSION}")],
    )?;
    tests.env("TRIMTAB_E2E_SCHEMATHESIS", venv.join("bin/schemathesis"));
    promtool(tests)
}

fn promtool(tests: &mut Command) -> Result<()> {
    // Unpacked rather than installed, which would need root and start a server.
    let prometheus = tools::cached("promtool-debian", |folder| {
        std::fs::create_dir(folder)?;
        let unpack = "get() { apt-get download -qq promtool || apt-get download -qq prometheus; }
            get || { apt-get update -qq && get; } && dpkg-deb -x ./*.deb . && rm ./*.deb";
        tools::run(Command::new("sh").args(["-c", unpack]).current_dir(folder))
    });
    tests.env("TRIMTAB_E2E_PROMTOOL", prometheus?.join("usr/bin/promtool"));
    Ok(())
}

fn built_ins(tests: &mut Command) -> Result<()> {
    let folder = env::current_exe()?.with_file_name("rebuilt-policies");
    tests.env("TRIMTAB_E2E_REBUILT", &folder);
    crate::policies::rebuild_into(folder)
}

fn clock(tests: &mut Command) -> Result<()> {
    tools::apt_packages(&["libfaketime"])?;
    let files = tools::output(Command::new("dpkg-query").args(["--listfiles", "libfaketime"]))?;
    let library = files.lines().find(|file| file.ends_with("/libfaketimeMT.so.1"));
    tests.env("TRIMTAB_E2E_FAKETIME", library.context("libfaketime has no library")?);
    Ok(())
}

fn gce(tests: &mut Command) -> Result<()> {
    const VERSION: &str = "2.204.1";
    let name = format!("google-api-python-client-{VERSION}");
    let venv =
        tools::pip_venv(&name, &["--no-deps", &format!("google-api-python-client=={VERSION}")])?;
    let script = "import sysconfig; print(sysconfig.get_path('purelib'))";
    let packages = tools::output(Command::new(venv.join("bin/python")).args(["-c", script]))?;
    let document = format!("{packages}/googleapiclient/discovery_cache/documents/compute.v1.json");
    tests.env("TRIMTAB_E2E_GCE_DISCOVERY", document);
    Ok(())
}

fn rust(tests: &mut Command) -> Result<()> {
    // Not the PATH of cargo itself, which would then build the tests with another compiler.
    tests.env("TRIMTAB_E2E_RUST", tools::WasmRust::find()?.sysroot.join("bin"));
    Ok(())
}

fn python(tests: &mut Command) -> Result<()> {
    python_toolchain(tests)?;
    ray_library(tests)
}

fn python_toolchain(tests: &mut Command) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = [tools::componentize_py()?].into_iter().chain(env::split_paths(&path));
    tests.env("PATH", env::join_paths(folders)?).env_remove("VIRTUAL_ENV");
    Ok(())
}

fn oci(tests: &mut Command) -> Result<()> {
    let clients = tools::conda_env("oras-1.2-cosign-3.0", &["oras=1.2", "cosign=3.0"])?;
    tests.env("TRIMTAB_E2E_OCI_CLIENTS", clients.join("bin"));
    tests.env("TRIMTAB_E2E_REGISTRY", tools::registry()?);
    // Of the tests' own binary, since a release build would double the time of CI.
    let [binary, image] =
        ["trimtab", "image.oci.tar"].map(|name| tools::target_folder().join("debug").join(name));
    crate::image::write(&binary, &image)?;
    tests.env("TRIMTAB_E2E_IMAGE", image);
    python_toolchain(tests)?;
    kubernetes(tests)
}

fn prometheus(tests: &mut Command) -> Result<()> {
    tests.env("TRIMTAB_E2E_PROMETHEUS", tools::prometheus()?);
    namespace_tools()
}

fn query_servers(tests: &mut Command) -> Result<()> {
    for (variable, package) in [
        ("TRIMTAB_E2E_PROMETHEUS_3", "prometheus"),
        ("TRIMTAB_E2E_VICTORIA_METRICS", "victoria-metrics"),
    ] {
        if env::var_os(variable).is_none() {
            let hint = || format!("without Debian's {package}, set {variable} to the program");
            tests.env(variable, tools::debian_unstable(package).with_context(hint)?);
        }
    }
    prometheus(tests)?;
    promtool(tests)
}

fn postgres(tests: &mut Command) -> Result<()> {
    tests.env("TRIMTAB_E2E_POSTGRES", tools::postgres()?);
    namespace_tools()
}

fn pgbouncer(tests: &mut Command) -> Result<()> {
    tests.env("TRIMTAB_E2E_PGBOUNCER", tools::pgbouncer()?);
    postgres(tests)
}

fn go(tests: &mut Command) -> Result<()> {
    tests.envs(crate::go::environment()?);
    Ok(())
}

fn kubernetes(tests: &mut Command) -> Result<()> {
    prometheus(tests)?;
    postgres(tests)?;
    crate::kubernetes::control_plane(tests)
}

fn keda(tests: &mut Command) -> Result<()> {
    let brokers =
        tools::conda_env("rabbitmq-4.2-redis-8", &["rabbitmq-server=4.2", "redis-server=8"])?;
    tests.env("TRIMTAB_E2E_BROKERS", brokers);
    let moto = tools::pip_venv("moto-5.2.7", &["moto[sqs]==5.2.7", "flask", "flask-cors"])?;
    tests.env("TRIMTAB_E2E_MOTO", moto);
    prometheus(tests)?;
    crate::kubernetes::control_plane(tests)
}

fn ray(tests: &mut Command) -> Result<()> {
    namespace_tools()?;
    ray_library(tests)
}

fn clusters(tests: &mut Command) -> Result<()> {
    ray(tests)?;
    crate::kubernetes::control_plane(tests)
}

fn ray_library(tests: &mut Command) -> Result<()> {
    tests.env("TRIMTAB_E2E_RAY", tools::ray()?);
    Ok(())
}

/// For suites that use `tests/e2e/namespace.rs`.
pub fn namespace_tools() -> Result<()> {
    match tools::find("ip").and(tools::find("unshare")) {
        Some(_) => Ok(()),
        None => tools::apt_packages(&["iproute2", "util-linux"]),
    }
}

#[derive(clap::Args)]
pub struct Args {
    /// Default: all of them.
    #[arg(value_name = "SUITE", value_parser = suite_names())]
    suites: Vec<String>,
}

fn suite_names() -> PossibleValuesParser {
    PossibleValuesParser::new(SUITES.iter().map(|it| PossibleValue::new(it.name).help(it.about)))
}

/// Ray runs its workers at a low priority, so anything beside them starves them. Compiling a Python
/// policy has a time limit.
const ALONE: [&str; 3] = ["ray", "node_pools", "python"];
/// These mostly compile and the others mostly wait, so the two kinds run side by side.
const COMPILING: [&str; 5] = ["built_ins", "rust", "go", "typescript", "c"];

/// A suite that fails does not keep the others from running.
pub fn run(args: &Args) -> Result<()> {
    let chosen =
        |suite: &&Suite| args.suites.is_empty() || args.suites.iter().any(|it| it == suite.name);
    let (alone, others): (Vec<_>, Vec<_>) =
        SUITES.iter().filter(chosen).partition(|suite| ALONE.contains(&suite.name));
    let (compiling, waiting): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|suite| COMPILING.contains(&suite.name));
    let mut failed = failures(&alone);
    std::thread::scope(|threads| {
        let beside = threads.spawn(|| failures(&compiling));
        failed.extend(failures(&waiting));
        failed.extend(beside.join().expect("running a suite does not panic"));
    });
    ensure!(failed.is_empty(), "these suites failed: {}", failed.join(", "));
    Ok(())
}

fn failures(suites: &[&Suite]) -> Vec<&'static str> {
    let mut failed = Vec::new();
    for suite in suites {
        let started = Instant::now();
        match suite.run() {
            Ok(()) => eprintln!("e2e {}: passed in {:.0?}", suite.name, started.elapsed()),
            Err(error) => {
                eprintln!("e2e {}: {error:#}", suite.name);
                failed.push(suite.name);
            }
        }
    }
    failed
}

impl Suite {
    fn run(&self) -> Result<()> {
        // The test harness matches any part of a name, and passes when nothing matches.
        let listed = tools::output(ignored_tests().args(["--list", "--format=terse"]))?;
        let module = format!("{}::", self.name);
        let names = listed.lines().filter_map(|line| line.strip_suffix(": test"));
        let names: Vec<_> = names
            .filter(|name| name.trim_start_matches("languages::").starts_with(&module))
            .collect();
        ensure!(!names.is_empty(), "tests/e2e has no ignored test in the module `{}`", self.name);

        let mut tests = ignored_tests();
        (self.prepare)(&mut tests).context("cannot install what it needs")?;
        tools::run(tests.args(["--test-threads=1", "--nocapture", "--exact"]).args(names))
    }
}

pub fn ignored_tests() -> Command {
    let mut cargo = tools::cargo();
    // The whole workspace, so that features, and with them the build, are those of `cargo test`.
    cargo.args(["test", "--workspace", "--test", "e2e", "--", "--ignored"]);
    cargo.stdin(Stdio::null());
    cargo
}
