//! `trimtab validate`.

use crate::support::{Ran, Scratch, run};

const MANIFESTS: &str = "apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
---
apiVersion: trimtab.dev/v1
kind: Scaler
metadata: { name: web, namespace: shop }
spec:
  policy: formula
  settings: { replicas: metrics.queue / 10 }
  tick: 15s
  targets:
    - name: web
      resource: deployment/web
      max: 20
      metrics: [{ name: queue, source: prometheus, query: sum(queue) }]
";

fn validate(manifests: &str, flags: &[&str]) -> Ran {
    run(&[&["validate", &Scratch::new().write("web.yaml", manifests)], flags].concat())
}

#[test]
fn each_mistake_is_named_with_its_line() {
    validate(MANIFESTS, &[]).exits(0).says("shop.web is valid").says("1 valid, 0 invalid");
    for (right, wrong, line, why) in [
        ("trimtab.dev/v1", "trimtab.dev/v2", 5, "must be trimtab.dev/v1"),
        ("namespace: shop", "namespce: shop", 7, "unknown key"),
        ("web, namespace", "Web_App, namespace", 7, "lower-case"),
        ("spec:", "paused: true\nspec:", 8, "paused"),
        ("policy: formula", "policy: ./policy.wasm", 9, "cannot name a file"),
        ("queue / 10", "queue /", 10, "syntax error"),
        ("tick: 15s", "tick: 15", 11, "needs a unit"),
        ("tick: 15s", "tik: 15s", 11, "tik"),
        ("tick: 15s", "platform: other", 11, "has no `platform`"),
        ("tick: 15s", "shadow: { policy: hpa }", 11, "refuses its settings"),
        ("deployment/web", "other/deployment/web", 14, "namespace"),
        ("max: 20", "max: 0", 13, "max"),
        ("name: queue", "name: backlog", 16, "queue"),
    ] {
        let ran = validate(&MANIFESTS.replace(right, wrong), &[]).exits(1).says(why);
        ran.says(&format!("web.yaml:{line}:")).says("0 valid, 1 invalid");
    }
}

#[test]
fn all_objects_are_checked_and_with_each_other() {
    let twin = MANIFESTS.replace("name: web, namespace", "name: twin, namespace");
    let both = format!("{MANIFESTS}---\n{twin}");
    validate(&both, &[]).exits(1).says("shop.web has this target too").says("1 valid, 1 invalid");

    validate(&format!("{MANIFESTS}---\n{MANIFESTS}"), &[]).exits(1).says("has this name too");

    let scaler = MANIFESTS.split_once("---\n").unwrap().1.replace('\n', "\n  ");
    validate(&format!("kind: List\nitems:\n- {scaler}"), &[]).exits(0).says("1 valid");
    let pushed = MANIFESTS.replace("policy: formula", "policy: mine@abcdef");
    validate(&pushed, &[]).exits(0).says("its settings are not checked");
    validate("kind: Deployment", &[]).exits(2).says("no Scaler object");
}

#[test]
fn a_config_says_which_sources_there_are_and_its_secrets_are_not_needed() {
    let scratch = Scratch::new();
    let config = |source: &str| {
        let source = format!(
            "{source}: {{ prometheus: {{ address: 'http://localhost:1', token_file: absent }} }}"
        );
        let text = format!(
            "platforms: {{ k: {{ kubernetes: {{ crd: true }} }} }}\nsources: {{ {source} }}"
        );
        scratch.write("config.yaml", text)
    };
    validate(MANIFESTS, &["--config", &config("prometheus")]).exits(0);
    validate(MANIFESTS, &["--config", &config("thanos")]).exits(1).says("no source `prometheus`");

    let kept_to = |namespace: &str| {
        let text = std::fs::read_to_string(config("prometheus")).unwrap();
        let allow = format!("allow: {{ namespaces: [{namespace}] }}, address");
        scratch.write("kept.yaml", text.replace("address", &allow))
    };
    validate(MANIFESTS, &["--config", &kept_to("sh*")]).exits(0);
    validate(MANIFESTS, &["--config", &kept_to("bank")])
        .exits(1)
        .says("`shop` is not in the `allow`");
}
