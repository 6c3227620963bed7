use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, in_repository, run, trimtab};

const CONTEXT: &str = "tests/inputs/context.json";
const MISBEHAVE: &str = "tests/policies/misbehave/policy.wasm";

/// Evaluates the sample context after `change`.
fn eval(policy: &str, change: impl FnOnce(&mut Value)) -> Ran {
    let mut context = serde_json::from_slice(&fs::read(in_repository(CONTEXT)).unwrap()).unwrap();
    change(&mut context);
    let scratch = Scratch::new();
    run(&["eval", "--policy", policy, &scratch.write("c.json", format!("{context:#}")), "--json"])
}

#[test]
fn ray_serve_takes_web_from_3_to_6() {
    let report = run(&["eval", "--policy", "ray-serve", CONTEXT, "--json"]).exits(0).json();
    assert_eq!(report.get("fault"), Some(&Value::Null));
    assert!(report["fuel"].as_u64().unwrap() > 0 && report["memory_bytes"].as_u64().unwrap() > 0);
    let verdict = &report["verdicts"][0];
    assert_eq!((&verdict["target"], &verdict["replicas"]), (&json!("web"), &json!(6)));

    let input = File::open(in_repository(CONTEXT)).unwrap();
    let piped = Ran::of(trimtab().args(["eval", "--policy", "ray-serve", "-"]).stdin(input));
    piped.exits(0).says("web: 3 -> 6").says("12 requests on 3 ready");
}

#[test]
fn without_its_metric_it_holds_and_says_why() {
    for metrics in [json!({ "ongoing_requests": null }), json!({})] {
        let report = eval("ray-serve", |it| it["targets"][0]["metrics"] = metrics).exits(0).json();
        assert_eq!(report["verdicts"][0]["replicas"], 3);
        assert!(report["verdicts"][0]["reason"].as_str().unwrap().contains("ongoing_requests"));
    }
}

#[test]
fn the_guard_applies() {
    let report = eval("ray-serve", |it| it["targets"][0]["max"] = 4.into()).exits(0).json();
    let verdict = &report["verdicts"][0];
    assert_eq!((&verdict["replicas"], &verdict["rules"][0]["rule"]), (&json!(4), &json!("max")));
}

#[test]
fn the_state_that_it_prints_can_be_given_back() {
    let first = eval("ray-serve", |it| it["settings"] = json!({})).exits(0).json();
    assert_eq!(first["verdicts"][0]["replicas"], 3);
    for key in ["state", "state_base64"] {
        let later = eval("ray-serve", |context| {
            (context["settings"], context["now"]) = (json!({}), "2026-03-02T09:00:30Z".into());
            context[key] = first[key].clone();
        });
        assert_eq!(later.exits(0).json()["verdicts"][0]["replicas"], 6, "{key}");
    }
}

#[test]
fn a_fault_is_reported_in_the_same_object_and_exits_1() {
    let looping = |context: &mut Value| {
        (context["settings"], context["limits"]) =
            (json!({ "do": "loop" }), json!({ "fuel": 1e6 }));
    };
    let report = eval(MISBEHAVE, looping).exits(1).json();
    assert_eq!(report["fault"]["kind"], "fuel");
    assert_eq!(report["verdicts"][0]["replicas"], 3);

    let rescued = eval(MISBEHAVE, |context| {
        looping(context);
        context["fallback"] =
            json!({ "policy": "ray-serve", "settings": { "upscale_delay_s": 0 } });
    });
    let verdict = &rescued.exits(1).json()["verdicts"][0];
    assert_eq!((&verdict["replicas"], &verdict["cause"]), (&json!(6), &json!("fallback")));
}

#[test]
fn bad_input_exits_2_with_its_place() {
    let typo = eval("ray-serve", |it| it["targets"][0]["desierd"] = 1.into());
    typo.exits(2).says("c.json:19:").says("`desired`");
    let refused = eval("ray-serve", |it| it["settings"]["min_replicas"] = 1.into());
    refused.exits(2).says("c.json:3:").says("set `min` on the target");
    run(&["eval", "--policy", "ray-serve", "absent.json"]).exits(2).says("no such file");
}
