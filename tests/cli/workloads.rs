//! Simulations of several targets, of LLM servers, of a definition and of a controller's past.

use std::f64::consts::TAU;

use serde_json::{Value, json};

use crate::support::api::Controller;
use crate::support::{Ran, Scratch, run, yaml_blocks};

/// By the minute.
fn trace(minutes: u32, rate: impl Fn(f64) -> f64) -> String {
    let row = |minute: u32| format!("{},{}\n", minute * 60, rate(minute.into()));
    format!("seconds,requests_per_second\n{}", (0..minutes).map(row).collect::<String>())
}

/// `words` are split at spaces. The workload has `trace` beside it, as `load.csv`.
fn on(workload: &str, trace: &str, words: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.write("load.csv", trace);
    let file = scratch.write("workload.yaml", format!("trace: load.csv\n{workload}"));
    run(&Vec::from_iter(words.split(' ').chain(["--workload", &file])))
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value}"))
}

const STAGES: &str = "service_time: 1s
targets:
  - { name: front, min: 1, max: 1 }
  - { name: model, from: { front: 3 }, min: 4, max: 4, price_per_hour: 10 }
";

#[test]
fn a_stage_gets_only_what_the_one_before_takes_in() {
    let result =
        on(STAGES, &trace(60, |_| 10.0), "simulate --policy ray-serve --json").exits(0).json();
    let [front, model] = [0, 1].map(|index| &result["targets"][index]["scorecard"]);
    assert!((number(&front["timed_out"]) - 0.5).abs() < 0.02, "{front}");
    assert!((number(&model["requests"]) / (3.0 * 5.0 * 3600.0) - 1.0).abs() < 0.01, "{model}");
    assert_eq!(
        [front, model, &result["scorecard"]].map(|it| number(&it["cost"]).round()),
        [1.0, 40.0, 41.0]
    );
    on(STAGES, &trace(60, |_| 1.0), "compare --policy hpa --policy forecast")
        .exits(0)
        .says("front")
        .says("model");
}

#[test]
fn mistakes_in_a_workload_are_named() {
    for (workload, cause) in [
        (STAGES.replace("front: 3", "fornt: 3"), "targets[1].from.fornt"),
        (STAGES.replace("name: model", "name: front"), "a name of its own"),
        (STAGES.replace("max: 1", "tick: 1s"), "all targets share it"),
        ("start_up: 6m..2m".into(), "start_up"),
        ("llm: { profile: llama }".into(), "llama2-70b-h100x4"),
        ("llm: { profile: llama2-70b-h100x4 }".into(), "the load has no tokens"),
    ] {
        on(&workload, &trace(10, |_| 1.0), "simulate --policy hpa").exits(2).says(cause);
    }
    on("", &trace(10, |_| 1.0), "simulate --policy inference")
        .exits(2)
        .says("give the workload an `llm`");
}

#[test]
fn a_range_of_start_up_times_misses_between_its_ends() {
    let missed = ["1m", "1m..9m", "9m"].map(|start_up| {
        let load = trace(40, |minute| if minute < 10.0 { 20.0 } else { 200.0 });
        let workload = format!("service_time: 1s\nstart_up: {start_up}\nmax: 60");
        number(
            &on(&workload, &load, "simulate --policy ray-serve --json").exits(0).json()["scorecard"]
                ["missed"],
        )
    });
    assert!(missed[0] + 0.05 < missed[1] && missed[1] + 0.02 < missed[2], "{missed:?}");
}

#[test]
fn a_comparison_says_when_service_is_unequal_or_out_of_reach() {
    let both =
        "compare --policy formula --label few --set replicas=1 --policy formula --set replicas=4";
    let (ample, short) = (trace(30, |_| 2.0), trace(30, |_| 10.0));
    on("service_time: 1s", &short, both).exits(0).says("unequal service: few is cheaper");
    assert!(!on("service_time: 1s", &ample, both).exits(0).stderr.contains("warning"));
    on("service_time: 1s\nlatency_objective: 2s", &ample, both).exits(0).says("no policy can meet");
}

#[test]
fn forecast_keeps_its_objective_where_requests_wait() {
    let daily = trace(1440, |minute| 500.0 - 400.0 * (TAU * minute / 1440.0).cos());
    let one_at_a_time = "service_time: 12.5ms\nconcurrency: 1\nmin: 2\nmax: 20\ntick: 1m\n";
    let result = on(one_at_a_time, &daily, "simulate --policy forecast --json").exits(0).json();
    let card = &result["scorecard"];
    assert!(number(&card["missed"]) < 0.012, "{card}");
    assert!(number(&card["cost"]) < 1.3 * number(&result["floor"]["cost"]), "{result}");
}

#[test]
fn inference_sizes_one_pool_or_two_and_tune_bounds_either_objective() {
    let load = trace(240, |minute| 20.0 + 10.0 * (TAU * minute / 240.0).sin());
    let one = "llm: { profile: llama2-70b-h100x4, input_tokens: 1000, output_tokens: 200 }\nstart_up: 3m\nwarm_up: 1h\ntick: 30s\n";
    let two = format!(
        "{one}targets:
  - {{ name: prefill, llm: {{ role: prefill }} }}
  - {{ name: decode, llm: {{ role: decode }}, from: {{ prefill: 1 }} }}"
    );
    for workload in [one, &two] {
        let result = on(workload, &load, "simulate --policy inference --json").exits(0).json();
        let card = &result["scorecard"];
        assert!(number(&card["missed"]) < 0.015 && number(&card["tbt_p95_ms"]) < 200.0, "{card}");
        assert!(number(&card["cost"]) < 1.8 * number(&result["floor"]["cost"]), "{card}");
    }
    let tune =
        "tune --policy formula --set replicas=9 --vary replicas=2..20 --budget 12 --json --measure";
    let best = |measure| {
        let strict = one.replace("200 }", "200, tbt_objective: 60ms }");
        number(
            &on(&strict, &load, &format!("{tune} {measure}")).exits(0).json()["best"]["settings"]["replicas"],
        )
    };
    assert!(best("ttft-missed") < best("tbt-missed"));
}

#[test]
fn the_files_of_the_vllm_guide_work_as_a_config_and_as_a_scaler_object() {
    let scratch = Scratch::new();
    let [config, workload, scenario] = &yaml_blocks("docs/vllm.md")[..] else {
        panic!("three files")
    };
    run(&["test", &scratch.write("chat.scenario.yaml", scenario)]).exits(0).says("1 passed");

    let mut spec =
        trimtab_input::Document::parse("", config).unwrap().value()["scalers"][0].clone();
    spec.as_object_mut().unwrap().remove("name");
    let object = json!({ "apiVersion": "trimtab.dev/v1", "kind": "Scaler", "metadata": { "name": "chat" }, "spec": spec });
    // It is idle for the second hour.
    let load = trace(180, |minute| if (60.0..120.0).contains(&minute) { 0.0 } else { 4.0 });
    let workload = workload.replace("200ms", "200ms, input_tokens: 900, output_tokens: 200");
    let [first, second] = [config.clone(), object.to_string()].map(|definition| {
        let file = scratch.write("scaler.yaml", definition);
        on(&workload, &load, &format!("simulate --json --scaler {file}")).exits(0).json()["scorecard"].clone()
    });
    assert_eq!(first["cost"], second["cost"]);
    // Only those are missed that came while it woke.
    assert!(
        (0.02..0.06).contains(&number(&first["missed"])) && first["unable"]["count"] == 0,
        "{first}"
    );
}

#[test]
fn a_controllers_own_series_give_the_load_and_what_really_ran() {
    let config = "platforms: { lab: { simulated: {} } }
scalers:
  - name: shop
    platform: lab
    policy: formula
    settings: { replicas: 8 }
    tick: 100ms
    targets: [{ name: web, min: 8, max: 9, metrics: [{ name: arrivals, source: push }] }]";
    let controller = Controller::start(config);
    let data = controller.scratch.path("data");
    let compare = |scaler| {
        run(&[
            "compare",
            "--policy",
            "ray-serve",
            "--history",
            scaler,
            "--data-dir",
            &data,
            "--since",
            "1m",
            "--json",
        ])
    };
    compare("shpo").exits(2).says("shpo");
    let result = crate::support::server::eventually("enough series", || {
        let pushed = json!({ "metric": "arrivals", "value": 12 });
        controller.admin.call("POST", "/v1/scalers/shop/metrics", pushed);
        let ran = compare("shop");
        (ran.code == Some(0)).then(|| ran.json())
    });
    let actual = &result["actual"];
    assert_eq!(actual["scorecard"]["peak_replicas"], 8, "{result}");
    let seconds = 0.1 * number(&actual["scorecard"]["ticks"]);
    assert_eq!((number(&actual["scorecard"]["requests"]) / seconds).round(), 12.0, "{result}");
}
