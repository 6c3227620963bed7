use serde_json::{Value, json};

use crate::support::{Ran, Scratch, in_repository, run};

/// 40 minutes of waves, by the minute.
fn trace(scratch: &Scratch) -> String {
    let count = |minute: u32| 1500.0 + 600.0 * (f64::from(minute) / 3.0).sin();
    let rows = (0..40).map(|minute| format!("{},{:.0}\n", minute * 60, count(minute)));
    scratch.write("load.csv", format!("time,requests\n{}", rows.collect::<String>()))
}

/// `words` are split at spaces, and `more` are not.
fn tune(scratch: &Scratch, words: &str, more: &[&str]) -> Ran {
    let trace = trace(scratch);
    let words = ["tune", "--trace", &trace].into_iter().chain(words.split(' '));
    run(&words.chain(more.iter().copied()).collect::<Vec<_>>())
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn every_built_in_has_a_space_that_it_accepts() {
    let scratch = Scratch::new();
    for policy in ["forecast", "hpa", "knative", "ray-serve", "steps"] {
        let words = "--json --budget 14 --objective 20% --policy";
        let result = tune(&scratch, words, &[policy]).exits(0).json();
        let trials = result["trials"].as_array().unwrap();
        assert!(trials.iter().all(|trial| trial["cost"].is_number()), "{result}");
        assert!(trials.iter().any(|trial| trial["cost"] != trials[0]["cost"]), "{result}");
    }
}

#[test]
fn the_printed_settings_repeat_the_result_in_simulate() {
    let scratch = Scratch::new();
    let words = "--policy ray-serve --set upscaling_factor=1 --budget 30 --measure above-capacity";
    let result = tune(&scratch, words, &["--json"]).exits(0).json();
    let (best, given) = (&result["best"], &result["given"]);
    assert!(number(&best["earlier"]["missed"]) <= 0.01, "{best}");
    assert!(number(&best["later"]["cost"]) < 0.8 * number(&given["later"]["cost"]), "{result}");
    assert!(!result["varied"].to_string().contains("upscaling_factor"));

    let report = scratch.path("tuning.html");
    let printed = tune(&scratch, words, &["--report", &report]).exits(0).says("as given").stdout;
    assert!(std::fs::read_to_string(report).unwrap().contains(r#""name":"tuned""#));
    let pasted = printed.split("settings:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let mut workload = result["workload"].clone();
    workload["warm_up"] = json!(format!("{}s", result["earlier"]["seconds"]));
    let workload = scratch.write("workload.json", workload.to_string());
    let files = ["--trace", &trace(&scratch), "--workload", &workload];
    let policy = ["--policy", "ray-serve", "--settings", &scratch.write("pasted.yaml", pasted)];
    let simulated = run(&[&["simulate", "--json"][..], &files, &policy].concat()).exits(0).json();
    assert_eq!(simulated["scorecard"], best["later"]["scorecard"]);
}

#[test]
fn refused_settings_are_reported_and_never_chosen() {
    let scratch = Scratch::new();
    let file = in_repository("example-policies/ray-serve/policy.wasm").display().to_string();
    let words =
        "--json --vary target_ongoing_requests=-1,0,2 --vary upscale_delay_s=0s,1m --policy";
    let result = tune(&scratch, words, &[&file]).exits(0).says("4 of 6 settings").json();
    assert_eq!(result["best"]["settings"]["target_ongoing_requests"], 2);
    let refused =
        result["trials"].as_array().unwrap().iter().filter_map(|it| it["refused"].as_str());
    assert_eq!(refused.filter(|why| why.contains("must be above 0")).count(), 4);
}

#[test]
fn an_objective_out_of_reach_is_said_plainly() {
    let scratch = Scratch::new();
    let workload = scratch.write("workload.yaml", "max: 3");
    tune(&scratch, "--policy ray-serve --budget 8 --workload", &[&workload])
        .exits(1)
        .says("No settings met the objective of 1%")
        .says("above what `max` replicas serve");
}

#[test]
fn mistakes_are_named() {
    let scratch = Scratch::new();
    let file = in_repository("example-policies/steps/policy.wasm").display().to_string();
    tune(&scratch, "--policy", &[&file]).exits(2).says("--vary");
    for (words, text) in [
        ("--vary goal=1..5", "unknown setting"),
        ("--set goal=1", "unknown setting"),
        ("--vary a=5..1", "5 must be below 1"),
        ("--vary a=1..5 --vary a.b=1,2", "the same setting"),
        ("--objective 5", "such as 5%"),
        ("--fit 99%", "each part needs 10 ticks"),
        ("--policy hpa", "one --policy"),
    ] {
        tune(&scratch, words, &["--policy", "ray-serve"]).exits(2).says(text);
    }
}
