//! Writing a policy in each language: a module a language, and here what all must do.

#![allow(dead_code, reason = "each language uses a part")]

mod c;
mod go;
mod python;
mod rust;
mod typescript;

use std::env;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use trimtab_core::model::RequiredMetric;
use trimtab_core::{Limits, Policy, Span};
use trimtab_sandbox::{Compiler, Options, Sandbox};

use crate::support::{self, Ran, Scratch};

/// Shared, so that the generator of Rust's bindings is compiled once.
const RUST_TARGET_DIR: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/rust-policies");
/// A debug build on a slow machine can take over the default minute to compile a Python policy.
const PATIENT: &str = "--compile-time=5m";
const CONFORMANCE: &str = "tests/policies/conformance";

/// With the Rust that has the wasm32 target, if `cargo xtask e2e` named one.
fn with_tools(mut command: Command) -> Command {
    if let Some(rust) = env::var_os("TRIMTAB_E2E_RUST") {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = [rust.into()].into_iter().chain(env::split_paths(&path));
        command.env("PATH", env::join_paths(folders).unwrap()).env_remove("RUSTC");
        command.env("CARGO_TARGET_DIR", RUST_TARGET_DIR);
    }
    command
}

fn trimtab() -> Command {
    with_tools(support::trimtab())
}

fn run(arguments: &[&str]) -> Ran {
    Ran::of(trimtab().args(arguments))
}

/// A project from `trimtab new`, outside the checkout and with a space in its path.
pub struct NewProject {
    scratch: Scratch,
    pub folder: String,
}

impl NewProject {
    pub fn new(language: &str) -> Self {
        let scratch = Scratch::new();
        let folder = scratch.path("my policies/my-policy");
        run(&["new", &folder, "--lang", language]).exits(0);
        Self { scratch, folder }
    }

    /// Runs `trimtab` in the project.
    pub fn trimtab(&self, arguments: &[&str]) -> Ran {
        Ran::of(trimtab().current_dir(&self.folder).args(arguments))
    }

    pub fn shell(&self, command: &str) -> Ran {
        Ran::of(with_tools(Command::new("sh")).current_dir(&self.folder).args(["-c", command]))
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        std::fs::read(format!("{}/{file}", self.folder)).unwrap()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        std::fs::write(format!("{}/{file}", self.folder), content).unwrap();
    }

    /// Replaces the first `old` in a file, and returns the number of its line.
    pub fn edit(&self, file: &str, old: &str, new: &str) -> usize {
        let text = String::from_utf8(self.read(file)).unwrap();
        let (before, after) = text.split_once(old).unwrap_or_else(|| panic!("no {old} in {file}"));
        self.write(file, format!("{before}{new}{after}"));
        before.matches('\n').count() + 1
    }

    /// Does what its README says: build, test, probe and the unit tests.
    pub fn works(self, language: &str) -> Self {
        let language = trimtab_authoring::languages::named(language).unwrap();
        run(&["doctor", "--lang", language.name]).exits(0);
        let built = run(&["build", &self.folder, PATIENT]).exits(0).says(" fuel and ");
        assert!(!built.stderr.contains("warning"), "{}", built.stderr);
        run(&["test", &self.folder]).exits(0).says(" passed, 0 failed");
        self.trimtab(&["check", "policy.wasm", "--probe"]).exits(0);
        self.shell(language.unit_tests).exits(0);
        self.follows_its_sources(language.source);
        assert_eq!(
            required_metrics(&format!("{}/policy.wasm", self.folder), &json!({}), &["web"]),
            Some(vec![required("web", "ongoing_requests", Span::ZERO)])
        );
        self
    }

    fn follows_its_sources(&self, source: &str) {
        self.trimtab(&["build"]).exits(0).says("policy.wasm is up to date");
        let (text, wasm) = (self.read(source), self.read("policy.wasm"));
        self.trimtab(&["test", "--junit", "report.xml"]).exits(0);
        self.write(source, "this is ) garbage");
        self.trimtab(&["check", "policy.wasm"]).exits(2).says(&format!("{source} has changed"));
        self.trimtab(&["test"]).exits(2).says(&format!("{source} has changed"));
        self.write(source, text);
        let tested = self.trimtab(&["test"]).exits(0);
        assert!(!tested.stderr.contains("building") && self.read("policy.wasm") == wasm);
    }

    /// Another project with the same sources, in another folder, builds the same bytes.
    pub fn builds_reproducibly(self, language: &str) -> Self {
        let twin = Self::new(language);
        twin.trimtab(&["build", PATIENT]).exits(0);
        assert!(twin.read("policy.wasm") == self.read("policy.wasm"));
        self
    }

    pub fn linking_changes_no_result(&self) {
        // Without the mark of a dynamic library, it is compiled as it is.
        let mut wasm = self.read("policy.wasm");
        let marks = (0..wasm.len()).filter(|at| wasm[*at..].starts_with(b"\x08dylink.0"));
        let marks = Vec::from_iter(marks);
        assert!(!marks.is_empty());
        marks.into_iter().for_each(|at| wasm[at + 1] = b'x');
        self.write("unlinked.wasm", wasm);
        for (file, entries) in [("unlinked.wasm", 1), ("policy.wasm", 2)] {
            let cache = self.scratch.path(file);
            let mut check = trimtab();
            check
                .env("TRIMTAB_CACHE_DIR", &cache)
                .current_dir(&self.folder)
                .args(["check", file, PATIENT]);
            Ran::of(&mut check).exits(0);
            assert_eq!(std::fs::read_dir(format!("{cache}/compiled")).unwrap().count(), entries);
        }

        let context =
            json!({ "targets": [{ "name": "web", "metrics": { "ongoing_requests": 45 } }] });
        let [linked, unlinked] = ["policy.wasm", "unlinked.wasm"].map(|file| {
            let result = eval(&format!("{}/{file}", self.folder), &context);
            ["verdicts", "state", "log", "fuel"].map(|key| result[key].clone())
        });
        assert_eq!(linked[0][0]["replicas"], 5);
        assert_eq!(linked, unlinked);
    }

    /// Builds what the toolchain must reject with `error`, which must leave `policy.wasm` alone.
    pub fn fails_to_build(&self, error: &str) {
        let before = self.read("policy.wasm");
        self.trimtab(&["build"]).exits(1).says(error).says("policy.wasm is left as it was");
        assert!(self.read("policy.wasm") == before);
    }
}

/// A project built into a temporary file.
pub struct Built {
    scratch: Scratch,
    pub wasm: String,
}

impl Built {
    /// A relative `project` is in the checkout.
    pub fn of(project: &str) -> Self {
        let scratch = Scratch::new();
        let wasm = scratch.path("policy.wasm");
        run(&["build", project, "--out", &wasm, PATIENT]).exits(0);
        Self { scratch, wasm }
    }

    pub fn passes(&self, scenarios: &str) -> &Self {
        run(&["test", scenarios, "--policy", &self.wasm]).exits(0).says(" passed, 0 failed");
        self
    }

    /// Simulates on the example's `workload.yaml`, and finds cheaper settings by searching `vary`.
    pub fn simulates_and_tunes(&self, example: &str, flags: &[&str], vary: &str) -> &Self {
        let workload = format!("{example}/workload.yaml");
        let given = [&["--policy", &self.wasm, "--workload", &workload, "--json"], flags].concat();
        let card = &run(&[&["simulate"], &given[..]].concat()).exits(0).json()["scorecard"];
        assert!(
            card["scale_events"].as_u64() > Some(4) && card["missed"].as_f64() < Some(0.05),
            "{card}"
        );
        let tune = ["tune", "--vary", vary, "--budget", "10", "--objective", "5%"];
        let found = run(&[&tune, &given[..]].concat()).exits(0).json();
        let cost = |of: &str| found[of]["earlier"]["cost"].as_f64().unwrap();
        assert!(cost("best") < cost("given"), "{found}");
        self
    }

    /// `flags` are further ones of `trimtab check --probe`.
    pub fn survives_probing(&self, flags: &[&str]) -> &Self {
        let probe = ["check", &self.wasm, "--probe", "--out", &self.scratch.path("")];
        run(&[&probe, flags].concat()).exits(0).says("no faults");
        self
    }

    /// What `trimtab eval --json` prints, also after a fault.
    pub fn eval(&self, context: &Value) -> Value {
        eval(&self.wasm, context)
    }

    /// What the policy's `requirements` export answers.
    pub fn required_metrics(
        &self,
        settings: &Value,
        targets: &[&str],
    ) -> Option<Vec<RequiredMetric>> {
        required_metrics(&self.wasm, settings, targets)
    }

    /// For a conformance policy: it passes the scenarios, and on 20 targets and foreign state it
    /// does what Rust's does, within the default limits and the same way twice.
    pub fn conforms(&self) -> &Self {
        self.passes(&format!("{CONFORMANCE}/scenarios.yaml"));
        reports_and_declares(&self.wasm);

        let load = json!({ "shared": 42.5, "past": [{ "for": "10m", "value": 1, "to": 42 }] });
        let target = |number| json!({ "name": format!("t{number}"), "desired": 5, "metrics": { "load": load } });
        let targets: Vec<_> = (0..20).map(target).collect();
        let context = json!({ "seed": 7, "state": "not ours", "targets": targets });
        let (ours, rusts) =
            (self.eval(&context), eval(&format!("{CONFORMANCE}/rust/policy.wasm"), &context));
        assert_eq!(ours["fault"], Value::Null);
        assert_eq!(ours["verdicts"], rusts["verdicts"]);
        assert_eq!(ours, self.eval(&context));

        let typo = json!({ "settings": { "lable": "x" }, "targets": [{ "name": "web" }] });
        let typo = self.scratch.write("typo.json", typo.to_string());
        let refused = run(&["eval", "--policy", &self.wasm, &typo]).exits(2);
        // The error also quotes the file, so look at the policy's own words.
        let why = refused.stderr.lines().find_map(|it| it.split_once("refuses these settings"));
        assert!(why.is_some_and(|(_, why)| why.contains("lable")), "{}", refused.stderr);
        self
    }
}

/// For a conformance policy: `unable` and its required metrics reach the host, and time zones reach it.
fn reports_and_declares(policy: &str) {
    let scenarios = format!("{CONFORMANCE}/host.scenario.yaml");
    run(&["test", &scenarios, "--policy", policy]).exits(0).says("2 passed, 0 failed");

    let (targets, depth) = (["web", "модель"], Span::hours(90 * 24));
    let expected = targets.iter().flat_map(|target| {
        [required(target, "é", Span::ZERO), required(target, &format!("{target}-past"), depth)]
    });
    let declared = required_metrics(policy, &json!({ "require": "é" }), &targets);
    assert_eq!(declared, Some(expected.collect()));
    assert_eq!(required_metrics(policy, &json!({}), &targets), Some(Vec::new()));
}

fn required(target: &str, name: &str, depth: Span) -> RequiredMetric {
    RequiredMetric { target: target.into(), name: name.into(), depth }
}

fn required_metrics(
    policy: &str,
    settings: &Value,
    targets: &[&str],
) -> Option<Vec<RequiredMetric>> {
    // The binary's cache, so that nothing is compiled twice.
    let cache = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled"));
    let sandbox = Sandbox::new(Options { compiler: Compiler::InProcess, cache }).unwrap();
    let wasm = std::fs::read(support::in_repository("").join(policy)).unwrap();
    let policy = sandbox.admit("policy", &wasm).unwrap();
    policy.required_metrics(&settings.to_string(), targets, &Limits::default()).unwrap()
}

fn eval(policy: &str, context: &Value) -> Value {
    let scratch = Scratch::new();
    let context = scratch.write("context.json", context.to_string());
    let ran = run(&["eval", "--json", "--policy", policy, &context]);
    assert!(matches!(ran.code, Some(0 | 1)), "{}", ran.stderr);
    ran.json()
}
