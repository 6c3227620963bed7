use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::support::{Scratch, in_repository, run, trimtab};

const MISBEHAVE: &str = "tests/policies/misbehave/policy.wasm";
const CONFORMANCE: &str = "tests/policies/conformance/rust/policy.wasm";

/// For ray-serve. The second scenario passes if `count` is 6.
fn two_scenarios(count: u32) -> String {
    format!(
        "defaults:
  targets: [{{name: web, desired: 3, metrics: {{ongoing_requests: 12}}}}]
scenarios:
  - name: waits
    expect: {{replicas: 3}}
  - name: grows <fast> & far
    steps:
      - after: 30s
        expect:
          replicas: {count}
"
    )
}

fn copy(scratch: &Scratch, policy: &str) -> String {
    scratch.write("policy.wasm", fs::read(in_repository(policy)).unwrap())
}

/// The name and folder of each example whose build is committed; others may be built locally.
fn examples() -> Vec<(String, String)> {
    let folders = fs::read_dir(in_repository("example-policies")).unwrap().map(Result::unwrap);
    let built = folders.filter(|folder| folder.path().join("policy.hash").exists());
    let names: Vec<_> = built.map(|folder| folder.file_name().into_string().unwrap()).collect();
    assert!(names.iter().any(|name| name == "ray-serve"));
    names.into_iter().map(|name| (name.clone(), format!("example-policies/{name}"))).collect()
}

#[test]
fn every_example_has_scenarios_and_passes_them() {
    for (_, folder) in examples() {
        run(&["test", &folder]).exits(0).says(" passed, 0 failed");
    }
}

#[test]
fn the_rust_conformance_policy_gives_the_pinned_digests() {
    run(&["test", "tests/policies/conformance/scenarios.yaml"]).exits(0).says("5 passed, 0 failed");
}

#[test]
fn a_failure_shows_its_line_and_goes_into_junit() {
    let scratch = Scratch::new();
    copy(&scratch, "example-policies/ray-serve/policy.wasm");
    fs::create_dir(scratch.path("scenarios")).unwrap();
    scratch.write("scenarios/load.yml", two_scenarios(7));
    let (folder, junit) = (scratch.path(""), scratch.path("reports/junit.xml"));

    let ran = run(&["test", &folder, "--junit", &junit]).exits(1);
    assert!(ran.stdout.ends_with("\n1 passed, 1 failed\n"));
    ran.says("load.yml:10: replicas of web").says("expected: 7").says("actual:   6");
    let xml = fs::read_to_string(junit).unwrap();
    assert!(xml.contains(r#"tests="2" failures="1" errors="0""#), "{xml}");
    assert!(xml.contains("grows &lt;fast&gt; &amp; far"), "{xml}");

    run(&["test", &folder, "--filter", "WAIT"]).exits(0).says("1 passed, 0 failed");
    run(&["test", &folder, "--filter", "nothing"]).exits(2).says("no scenario has");
    let other = run(&["test", &folder, "--policy", CONFORMANCE, "--filter", "grows"]);
    other.says("target \"web\"").says("log:");
}

#[test]
fn the_sandbox_and_its_limits_apply() {
    let scratch = Scratch::new();
    let file = scratch.write(
        "s.yaml",
        "defaults: {settings: {do: hold}, targets: [{name: web}]}
scenarios:
  - {name: fuel, expect: {max_fuel: 10}}
  - {name: memory, expect: {max_memory: 1KiB}}
  - {name: trap, given: {settings: {do: trap}}, expect: {replicas: 1}}
  - {name: loop, given: {settings: {do: loop}, limits: {fuel: 1e6}}, expect: {fault: fuel}}",
    );
    let ran = run(&["test", &file, "--policy", MISBEHAVE]).exits(1).says("1 passed, 3 failed");
    ran.says("s.yaml:3: max_fuel").says("s.yaml:4: max_memory").says("actual:   trap");
    let refused = run(&["test", &file, "--policy", "ray-serve"]).exits(1);
    refused.says("s.yaml:1: settings").says("s.yaml:5: settings").says("do: unknown setting");
}

#[test]
fn what_cannot_be_run_exits_2_and_does_not_stop_the_rest() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("in")).unwrap();
    let folder = scratch.path("in");
    run(&["test", &folder]).exits(2).says("no scenarios here");
    let file = scratch.write("in/scenarios.yaml", two_scenarios(6));
    run(&["test", &folder]).exits(2).says("no policy.wasm");
    run(&["test", &folder, "--policy", "ray-serve", "--junit", &file]).exits(2);
    scratch.write("in/bad.scenario.yaml", "scenarios:\n  - name: x\n    stpes: []");
    let ran = run(&["test", &folder, "--policy", "ray-serve"]).exits(2);
    ran.says("bad.scenario.yaml:3:").says("`steps`").says("2 passed, 1 failed");
}

struct Stopped(Child);

impl Drop for Stopped {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

#[test]
fn watch_runs_again_when_a_scenario_or_the_policy_changes() {
    let scratch = Scratch::new();
    scratch.write("scenarios.yaml", two_scenarios(6));
    let mut command = trimtab();
    command.args(["test", "--watch", &scratch.path("")]).stdout(Stdio::piped());
    let mut child = Stopped(command.spawn().unwrap());
    let mut lines = BufReader::new(child.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    let (send, receive) = mpsc::channel();
    std::thread::spawn(move || lines.try_for_each(|line| send.send(line)));
    let wait_for = |text| while receive.recv_timeout(Duration::from_secs(120)).unwrap() != text {};

    wait_for("0 passed, 1 failed");
    copy(&scratch, "example-policies/ray-serve/policy.wasm");
    wait_for("2 passed, 0 failed");
    scratch.write("scenarios.yaml", two_scenarios(60));
    wait_for("1 passed, 1 failed");
}

#[test]
fn every_built_in_survives_the_probe() {
    let scratch = Scratch::new();
    for (name, _) in examples() {
        let report = run(&["check", &name, "--probe", "--json", "--out", &scratch.path("")]);
        assert!(report.exits(0).json()["probe"]["scenarios"].as_u64().unwrap() > 100, "{name}");
    }
    let settings = "{rules: [{when: {load: {above: 1}}, add: 2, wait_s: 60}]}";
    let probe = ["check", "steps", "--probe", "--out", &scratch.path(""), "--settings"];
    run(&[&probe[..], &[settings, "--metric", "load"]].concat()).exits(0).says("no faults");
    run(&[&probe[..], &["{}"]].concat()).exits(2).says("refuses the settings");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 0);
}

#[test]
fn a_probed_fault_becomes_a_scenario_and_overwrites_nothing() {
    let scratch = Scratch::new();
    let policy = copy(&scratch, MISBEHAVE);
    fs::create_dir(scratch.path("out")).unwrap();
    let mine = scratch.write("out/probe.scenario.yaml", "mine");
    // It is sound until 2100.
    let settings = scratch.write("settings.yaml", "do: panic\nafter: 4102444800000");

    let out = scratch.path("out");
    let ran = run(&["check", &policy, "--probe", "--settings", &settings, "--out", &out]);
    ran.exits(1).says("FAULT a clock far ahead").says("probe-2.scenario.yaml");
    assert_eq!(fs::read_to_string(mine).unwrap(), "mine");
    let written = scratch.path("out/probe-2.scenario.yaml");
    run(&["test", &written]).exits(1).says("asked to panic").says("\n0 passed");
}

#[test]
fn the_manuals_examples_pass() {
    let manual = fs::read_to_string(in_repository("docs/scenarios.md")).unwrap();
    let blocks = manual.split("```yaml\n").skip(1).filter_map(|rest| rest.split("```").next());
    let scratch = Scratch::new();
    let file = scratch.write("manual.yaml", blocks.collect::<Vec<_>>().join("---\n"));
    run(&["test", &file]).exits(0).says("3 passed, 0 failed");
}

#[test]
fn the_schemas_name_the_keys_as_they_are_written() {
    let schema = run(&["schema", "scenario"]).exits(0).json();
    for name in ["Step", "Stretch"] {
        assert!(schema["$defs"][name]["properties"]["for"].is_object(), "{name}");
        assert_eq!(schema["$defs"][name]["additionalProperties"], false);
    }
    assert!(run(&["schema", "context"]).exits(0).json()["properties"]["targets"].is_object());
}
