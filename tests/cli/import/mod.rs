//! `trimtab import`. Every config that it prints here is also given to `trimtab serve --check`.

mod export;
mod hpa;
mod keda;
mod kserve;
mod ray;

use std::fs::{self, File};

use serde_json::{Value, json};
use trimtab_input::Document;

use crate::support::{Ran, Scratch, in_repository, run, trimtab};

fn input(name: &str) -> String {
    format!("tests/inputs/import/{name}.yaml")
}

/// The config, once it has passed the check and the notes have said each of `notes`.
#[track_caller]
fn imported(file: &str, notes: &[&str]) -> Value {
    config_of(run(&["import", file]).exits(0), notes)
}

#[track_caller]
fn config_of(ran: Ran, notes: &[&str]) -> Value {
    let scratch = Scratch::new();
    for note in notes {
        assert!(ran.stderr.contains(note), "no {note:?} in\n{}", ran.stderr);
    }
    assert!(!ran.stderr.contains("hunter2") && !ran.stdout.contains("hunter2"));
    run(&["serve", "--check", "--config", &scratch.write("config.yaml", &ran.stdout)]).exits(0);
    Document::parse("config", &ran.stdout).unwrap().value()
}

/// An input with one change.
fn edited(scratch: &Scratch, name: &str, from: &str, to: &str) -> String {
    let text = fs::read_to_string(in_repository(&input(name))).unwrap();
    assert!(text.contains(from));
    scratch.write("edited.yaml", text.replacen(from, to, 1))
}

/// Each goal of an `hpa` scaler, as the metric that it reads and its number.
fn goals(scaler: &Value) -> Vec<String> {
    let goal = |entry: &Value| {
        let block = entry.as_object().unwrap().values().find(|it| it.is_object()).unwrap();
        let names = [&entry["from"], &block["name"], &block["metric"]["name"]];
        let name = names.into_iter().find_map(Value::as_str).unwrap();
        let (key, amount) = block["target"].as_object().unwrap().iter().next_back().unwrap();
        format!("{name} {key} {}", amount.to_string().trim_matches('"'))
    };
    assert_eq!(scaler["policy"], "hpa");
    scaler["settings"]["metrics"].as_array().unwrap().iter().map(goal).collect()
}

fn target(scaler: &Value) -> String {
    let target = &scaler["targets"][0];
    format!("{} {}..{}", target["resource"].as_str().unwrap(), target["min"], target["max"])
}

fn only(config: &Value) -> &Value {
    assert_eq!(config["scalers"].as_array().unwrap().len(), 1);
    &config["scalers"][0]
}

/// The workload goes on depending on the original, so nothing may advise switching that off.
#[track_caller]
fn advises_nothing(ran: Ran) -> Ran {
    let advice = ["to hand over", "delete", "can go"];
    assert!(!advice.iter().any(|it| ran.stderr.contains(it)), "{}", ran.stderr);
    ran
}

#[test]
fn objects_come_from_standard_input() {
    let file = File::open(in_repository(&input("keda"))).unwrap();
    let ran = Ran::of(trimtab().args(["import", "--crd", "-"]).stdin(file)).exits(0);
    assert!(ran.stderr.contains("sources:") && !ran.stdout.contains("prometheus.example"));
    let objects = Document::parse_all("objects", &ran.stdout).unwrap();
    let mailer = objects[1].value();
    assert_eq!(mailer["metadata"], json!({ "name": "mailer", "namespace": "jobs" }));
    assert_eq!(target(&mailer["spec"]), "deployment/mailer 0..8");
    assert!(mailer["spec"]["name"].is_null() && mailer["spec"]["platform"].is_null());
}

#[test]
fn a_bad_object_is_named_and_left_out() {
    let scratch = Scratch::new();
    for (name, from, to, says) in [
        (
            "hpa-list",
            "maxReplicas: 20",
            "maxReplicas: many",
            "`spec.maxReplicas` must be a whole number",
        ),
        ("hpa-list", "maxReplicas: 20", "maxReplicas: 1", "minimum of 2, above its maximum of 1"),
        ("hpa-list", "periodSeconds: 60", "periodSeconds: 0", "periodSeconds: must be from 1"),
        ("hpa-list", "'[{", "'[{{", "autoscaling.alpha.kubernetes.io/metrics"),
        ("knative", "1m30s", "90", "must be a duration"),
        ("knative", "serving.knative.dev/v1", "v1", "has no autoscaling that can be imported"),
        (
            "ray-serve-old-keys",
            "initial_replicas",
            "target_ongoing_requests",
            "two values for one setting",
        ),
    ] {
        // The list has a second HPA, which is imported all the same.
        let (ran, has_another) =
            (run(&["import", &edited(&scratch, name, from, to)]), name == "hpa-list");
        let ran = ran.exits(if has_another { 1 } else { 2 }).says(says);
        assert_eq!(ran.stdout.matches("policy:").count(), usize::from(has_another));
    }
}

#[test]
fn an_api_key_and_a_stopped_service_are_reported() {
    let scratch = Scratch::new();
    let keyed = edited(&scratch, "keda", "X-Scope-OrgID=", "X-Api-Key=hunter2,X-Scope-OrgID=");
    imported(&keyed, &["`X-Api-Key` is not carried over"]);
    let stop = "annotations:\n    serving.kserve.io/stop: \"true\"";
    imported(&edited(&scratch, "kserve-memory-annotation", "annotations:", stop), &["is stopped"]);
}

#[test]
fn the_summary_counts_each_object_and_a_foreign_one_fails_no_other() {
    let ran = run(&["import", &input("one-foreign-object")]).exits(1);
    let summary = "whole     HorizontalPodAutoscaler shop/web\n\
        left out  InferenceService shop/local-llm: keep it as it is\n\
        Summary: 1 whole, 0 changed, 1 left out.\n";
    assert!(ran.stderr.ends_with(summary), "{}", ran.stderr);
    let config = config_of(ran, &["`inference.example.dev/v1alpha1` is not a kind"]);
    assert_eq!(target(only(&config)), "shop/deployment/web 1..9");

    let scratch = Scratch::new();
    let beside_a_deployment =
        edited(&scratch, "one-foreign-object", "InferenceService", "Deployment");
    imported(&beside_a_deployment, &["1 whole, 0 changed, 0 left out"]);
}

#[test]
fn an_unknown_key_is_not_said_to_have_no_effect() {
    let scratch = Scratch::new();
    let file = edited(&scratch, "keda-sigv4", "minReplicaCount", "surge: 3\n  minReplicaCount");
    let ran = run(&["import", &file])
        .exits(0)
        .says("`spec.surge` is not carried over: the import does not know it");
    assert!(!ran.stderr.contains("no effect"), "{}", ran.stderr);
}

#[test]
fn objects_keep_their_labels_and_can_all_be_dry_runs() {
    let ran = run(&["import", "--crd", "--dry-run", &input("keda-kafka")]).exits(0);
    let objects: Vec<_> =
        Document::parse_all("", &ran.stdout).unwrap().iter().map(Document::value).collect();
    assert_eq!(objects[1]["metadata"]["labels"], json!({ "team": "shop" }));
    assert!(objects.iter().all(|object| object["spec"]["dry_run"] == true));
}

#[test]
fn sources_of_separate_imports_have_one_name_only_if_they_are_one_source() {
    let source =
        |name| only(&imported(&input(name), &[]))["targets"][0]["metrics"][0]["source"].clone();
    assert_eq!(source("keda-activation"), source("keda-idle-zero"));
    assert_ne!(source("keda-activation"), source("keda-fallback"));
}
