//! Python, and Ray Serve's own policies.

use std::process::Command;

use super::{Built, CONFORMANCE, NewProject};
use crate::support::{Ran, Scratch, in_repository, run};

const SDK: &str = "guest-sdk/python";
const PIPELINE: &str = "example-policies/pipeline";
const RAY_POLICIES: &str = "tests/e2e/languages/ray_policies";

fn unit_tests_pass(folder: &str) {
    let mut python = Command::new("python3");
    python.args(["-B", "-m", "unittest"]).current_dir(in_repository(folder));
    let ran = Ran::of(python.env("PYTHONPATH", in_repository(SDK))).exits(0);
    assert!(!ran.stderr.contains("Ran 0 tests"), "{}", ran.stderr);
}

#[test]
#[ignore = "needs Python"]
fn the_sdk_passes_its_unit_tests() {
    unit_tests_pass(&format!("{SDK}/tests"));
}

#[test]
#[ignore = "needs componentize-py"]
fn a_new_project_works_and_refuses_an_import_that_cannot() {
    let project = NewProject::new("python").works("python");
    let line = project.edit("policy.py", r#"print(f"new peak: {load:g}")"#, "import numpy");
    project.fails_to_build(&format!("error: policy.py:{line}: cannot import numpy"));
}

#[test]
#[ignore = "needs componentize-py"]
fn it_conforms() {
    Built::of(&format!("{CONFORMANCE}/python")).conforms();
}

#[test]
#[ignore = "needs componentize-py"]
fn the_toolchains_traps_are_hidden() {
    let traps = "tests/policies/traps/python";
    Built::of(traps).passes(traps);
}

#[test]
#[ignore = "needs componentize-py"]
fn the_pipeline_example_works() {
    unit_tests_pass(PIPELINE);
    Built::of(PIPELINE).passes(PIPELINE).survives_probing(&[]);
}

/// Builds a policy of the file as it is, and expects of it what it did under Ray's own classes.
fn decides_as_under_ray(policy: &str, level: &str) -> Scratch {
    let ray = std::env::var("TRIMTAB_E2E_RAY").expect("run this with `cargo xtask e2e`");
    let folder = in_repository(RAY_POLICIES);
    let mut python = Command::new(format!("{ray}/bin/python"));
    let answers = Ran::of(python.arg("-B").arg(folder.join("under_ray.py")).arg(level)).exits(0);

    let scratch = Scratch::new();
    let source = std::fs::read(folder.join("shop_policy.py")).unwrap();
    run(&["build", &scratch.write("shop_policy.py", source), "--ray", policy]).exits(0);
    run(&["test", &scratch.write("ray.yaml", answers.stdout)]).exits(0).says("2 passed, 0 failed");
    scratch
}

/// The file puts both last-scale times in its state, which is compared on every tick.
#[test]
#[ignore = "needs componentize-py and Ray"]
fn a_ray_application_policy_runs_unchanged_and_sees_both_last_scale_times() {
    let scratch = decides_as_under_ray("coordinated", "application");
    let missing = format!("{RAY_POLICIES}/missing.yaml");
    run(&["test", &missing, "--policy", &scratch.path("policy.wasm")]).exits(0).says("4 passed");
}

#[test]
#[ignore = "needs componentize-py and Ray"]
fn a_ray_deployment_policy_runs_unchanged_and_keeps_its_attributes() {
    decides_as_under_ray("RecentPeak", "deployment");
}
