//! Python, and Ray Serve's own policies.

use std::process::Command;

use serde_json::json;
use trimtab_core::Span;

use super::{Built, CONFORMANCE, NewProject, PATIENT, required};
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
    project.linking_changes_no_result();
    the_profile_names_python_functions(&project);

    let line = project.edit("policy.py", "def decide(", "def decide((");
    project.fails_to_build(&format!("policy.py:{line}:"));
    project.edit("policy.py", "def decide((", "def decide(");
    let line = project.edit("policy.py", r#"print(f"new peak: {load:g}")"#, "import numpy");
    project.fails_to_build(&format!("error: policy.py:{line}: cannot import numpy"));
}

/// Also shows that a policy is built again when it has changed, or an installed package has.
fn the_profile_names_python_functions(project: &NewProject) {
    let busy = "def busy():\n    return sum(n * n for n in range(5000))\n\n\ndef decide(";
    project.edit("policy.py", "def decide(", busy);
    project.shell("python3 -m venv --without-pip .venv").exits(0);
    let install = |text: &str| {
        project
            .shell(&format!("echo '{text}' > $(echo .venv/lib/*/site-packages)/rates.py"))
            .exits(0)
    };
    install("RATE = 1");
    project.edit("policy.py", "import math", "import math, rates");
    let in_environment = |arguments: &[&str]| {
        let mut command = super::trimtab();
        command.env("VIRTUAL_ENV", format!("{}/.venv", project.folder));
        Ran::of(command.current_dir(&project.folder).args(arguments))
    };
    project.edit("policy.py", "    return [size(", "    busy()\n    return [size(");
    let profile = in_environment(&["profile", "--json"]).exits(0).says("has changed").json();
    let functions = profile["functions"].as_array().unwrap();
    let busy = functions.iter().find(|it| it["name"] == "busy (policy.py)");
    let share = busy.map(|it| it["total"].as_f64().unwrap() / profile["fuel"].as_f64().unwrap());
    assert!(share > Some(0.5), "{profile}");

    install("raise ValueError");
    in_environment(&["test"]).exits(2).says("rates.py has changed");
    project.edit("policy.py", "import math, rates", "import math");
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
    let built = Built::of(traps);
    built.passes(traps);
    assert_eq!(built.required_metrics(&json!({ "trap": "clock" }), &["web"]), None);
}

#[test]
#[ignore = "needs componentize-py"]
fn the_pipeline_example_works() {
    unit_tests_pass(PIPELINE);
    let built = Built::of(PIPELINE);
    built.passes(PIPELINE).survives_probing(&[]);
    let settings = ["--settings", &format!("{PIPELINE}/settings.yaml")];
    built.simulates_and_tunes(PIPELINE, &settings, "stages.model.goal=1.0..4.0");
    let settings = json!({ "gpu_budget": 1, "metric": "jobs", "stages": { "model": {} } });
    let expected = vec![required("model", "jobs", Span::ZERO)];
    assert_eq!(built.required_metrics(&settings, &["model", "unlisted"]), Some(expected));
}

/// Builds `policy` of a file as it is, into the `policy.wasm` of a temporary folder.
fn build_ray_policy(file: &str, policy: &str) -> Scratch {
    let scratch = Scratch::new();
    let source = std::fs::read(in_repository(RAY_POLICIES).join(file)).unwrap();
    run(&["build", &scratch.write(file, source), "--ray", policy, PATIENT]).exits(0);
    scratch
}

#[test]
#[ignore = "needs componentize-py"]
fn a_cooldown_on_the_monotonic_clock_ends() {
    let scratch = build_ray_policy("monotonic.py", "Cooldown");
    let scenario = format!("{RAY_POLICIES}/monotonic.yaml");
    run(&["test", &scenario, "--policy", &scratch.path("policy.wasm")]).exits(0).says("2 passed");
}

#[test]
#[ignore = "needs componentize-py"]
fn a_whole_ray_application_builds_and_only_using_it_is_a_fault() {
    let scratch = Scratch::new();
    let copy = |file: &str| {
        scratch.write(file, std::fs::read(in_repository(RAY_POLICIES).join(file)).unwrap())
    };
    copy("rates.json");
    run(&["build", &copy("whole_app.py"), "--ray", "Backlog", PATIENT]).exits(0);
    let scenario = format!("{RAY_POLICIES}/whole_app.yaml");
    run(&["test", &scenario, "--policy", &scratch.path("policy.wasm")]).exits(0).says("5 passed");
}

/// Builds a policy of the file as it is, and expects of it what it did under Ray's own classes.
fn decides_as_under_ray(policy: &str, level: &str) -> Scratch {
    let ray = std::env::var("TRIMTAB_E2E_RAY").expect("run this with `cargo xtask e2e`");
    let folder = in_repository(RAY_POLICIES);
    let mut python = Command::new(format!("{ray}/bin/python"));
    let answers = Ran::of(python.arg("-B").arg(folder.join("under_ray.py")).arg(level)).exits(0);

    let scratch = build_ray_policy("shop_policy.py", policy);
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
