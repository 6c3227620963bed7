//! `trimtab import`. Every config that it prints here is also given to `trimtab serve --check`.

use std::fs::{self, File};

use serde_json::{Value, json};
use trimtab_input::Document;

use crate::support::{Ran, Scratch, in_repository, run, trimtab};

fn input(name: &str) -> String {
    format!("tests/inputs/{name}.yaml")
}

/// The config, once it has passed the check and the notes have said each of `notes`.
#[track_caller]
fn imported(file: &str, notes: &[&str]) -> Value {
    let (ran, scratch) = (run(&["import", file]).exits(0), Scratch::new());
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

#[test]
fn kserve_on_cpu_and_memory_keeps_both() {
    let config = imported(&input("kserve-cpu-and-memory"), &["autoscalerClass: external"]);
    assert_eq!(goals(only(&config)), ["cpu averageUtilization 65", "memory averageUtilization 72"]);
    assert_eq!(target(only(&config)), "models/inferenceservice/tagger/predictor 1..6");
}

#[test]
fn kserve_memory_by_either_annotation_is_not_cpu() {
    let (scratch, name) = (Scratch::new(), "kserve-memory-annotation");
    for file in [input(name), edited(&scratch, name, "io/metric:", "io/metrics:")] {
        let config = imported(&file, &[]);
        assert_eq!(goals(only(&config)), ["memory averageUtilization 68"]);
        assert_eq!(
            only(&config)["targets"][0]["metrics"],
            json!([{ "name": "memory", "window": "0s" }])
        );
    }
}

#[test]
fn knatives_memory_target_is_in_mi() {
    let (scratch, name) = (Scratch::new(), "kserve-knative-memory");
    let config = imported(&input(name), &["in Mi, not percent", "deploymentMode: Standard"]);
    assert_eq!(goals(only(&config)), ["memory averageValue 700Mi"]);
    assert!(!run(&["import", &input(name)]).stderr.contains("a tenth"));
    imported(&edited(&scratch, name, "700", "70"), &["70Mi is under a tenth of the 1024Mi"]);
}

#[test]
fn two_goals_for_one_metric_are_an_error_that_names_both() {
    let ran = run(&["import", &input("kserve-conflict")])
        .exits(2)
        .says("two goals for memory: 60% (`serving.kserve.io/targetUtilizationPercentage`, line 8)")
        .says("85% (`spec.predictor.scaleTarget`, line 13)");
    assert_eq!(ran.stdout, "");
}

#[test]
fn kserve_goals_from_different_places_add_up() {
    let scratch = Scratch::new();
    for (from, to, expected) in [
        (
            "scaleMetric: memory",
            "scaleMetric: rps",
            &["cpu averageUtilization 65", "rps averageValue 50.4"][..],
        ),
        (
            "    scaleTarget: 72\n",
            "",
            &["cpu averageUtilization 65", "memory averageUtilization 80"],
        ),
        ("memory\n    scaleTarget: 72", "cpu", &["cpu averageUtilization 65"]),
    ] {
        let config = imported(&edited(&scratch, "kserve-cpu-and-memory", from, to), &[]);
        assert_eq!(goals(only(&config)), expected);
    }
}

#[test]
fn every_kserve_component_gets_a_scaler() {
    let notes = [
        "`spec.predictor.model.scaleTarget` is not carried",
        "KServe's default, cpu",
        "as in KServe `max` is 2",
    ];
    let config = imported(&input("kserve-components"), &notes);
    let [predictor, transformer, explainer] = [0, 1, 2].map(|index| &config["scalers"][index]);
    assert_eq!(goals(predictor), ["cpu averageUtilization 50", "prometheus averageValue 2"]);
    assert_eq!(goals(transformer), ["memory averageValue 1000000000"]);
    assert_eq!(goals(explainer), ["cpu averageUtilization 80"]);
    assert_eq!(target(explainer), "models/inferenceservice/chat/explainer 2..2");
}

#[test]
fn rays_old_keys_are_carried_over() {
    let notes = [
        "`Gateway` has no autoscaling",
        "external_scaler_enabled",
        "initial_replicas",
        "max_concurrent_queries",
    ];
    let config = imported(&input("ray-serve-old-keys"), &notes);
    let scaler = only(&config);
    let settings = json!({
        "target_ongoing_requests": 8, "upscaling_factor": 0.5, "downscaling_factor": 0.5,
        "upscale_delay_s": 120, "downscale_delay_s": 840,
    });
    assert_eq!((&scaler["policy"], &scaler["settings"]), (&json!("ray-serve"), &settings));
    assert_eq!(target(scaler), "images/Painter 1..6");
    assert_eq!(
        scaler["targets"][0]["metrics"],
        json!([{ "name": "ongoing_requests", "window": "10m" }])
    );
}

#[test]
fn a_ray_service_holds_a_config() {
    let notes = ["upscale_delay` is not carried", "Ray's default, 100", "Python SDK"];
    let config = imported(&input("ray-service"), &notes);
    let [mango, pear] = [0, 1].map(|index| &config["scalers"][index]);
    assert_eq!(target(mango), "fruit stand/Mango 1..100");
    assert_eq!(mango["targets"][0]["metrics"][0]["over_window"], "max");
    assert_eq!((&mango["dry_run"], &pear["dry_run"]), (&Value::Null, &json!(true)));
    run(&["import", "--crd", &input("ray-service")]).exits(2).says("cannot reach Ray Serve");
}

#[test]
fn hpas_of_every_version_come_from_a_list() {
    let typo = ":33: `spec.behavior.scaleDown.stabilisationWindowSeconds` is not carried over";
    let config = imported(&input("hpa-list"), &[typo]);
    let [web, old] = [0, 1].map(|index| &config["scalers"][index]);
    assert_eq!(target(web), "shop/rollouts.argoproj.io/web 2..20");
    assert_eq!(
        goals(web),
        [
            "cpu averageUtilization 60",
            "sessions averageValue 1k",
            "hits averageValue 50",
            "depth value 30",
            "depth-2 value 5"
        ]
    );
    let metrics = web["targets"][0]["metrics"].as_array().unwrap();
    let queries: Vec<_> = metrics.iter().filter_map(|it| it["query"].as_str()).collect();
    assert_eq!(
        queries,
        [
            "pods/sessions",
            "object/ingress/main/hits",
            "external/depth?queue=mail",
            "external/depth?queue in (a,b)"
        ]
    );
    assert_eq!(
        goals(old),
        ["cpu averageUtilization 55", "memory averageValue 1Gi", "hits value 9"]
    );
    let up = json!({
        "stabilizationWindowSeconds": 30, "selectPolicy": "Max",
        "policies": [{ "type": "Pods", "value": 4, "periodSeconds": 15 }],
    });
    assert_eq!(old["settings"]["behavior"], json!({ "scaleUp": up }));
}

#[test]
fn two_hpas_for_one_target_add_up() {
    let hpa = |name: &str, max: u32, metrics: Value| {
        let target = json!({ "kind": "Deployment", "name": "web" });
        let spec = json!({ "scaleTargetRef": target, "maxReplicas": max, "metrics": metrics });
        json!({ "apiVersion": "autoscaling/v2beta2", "kind": "HorizontalPodAutoscaler", "metadata": { "name": name }, "spec": spec })
    };
    let memory = json!([{ "type": "Resource", "resource": { "name": "memory", "target": { "averageUtilization": 70 } } }]);
    let scratch = Scratch::new();
    let file = |max| {
        scratch.write(
            "two.json",
            json!([hpa("a", 5, json!([])), hpa("b", max, memory.clone())]).to_string(),
        )
    };
    let config = imported(
        &file(5),
        &["the HPA's default: cpu at 80%", "`[0].metadata.namespace` is not set"],
    );
    assert_eq!(goals(only(&config)), ["cpu averageUtilization 80", "memory averageUtilization 70"]);
    run(&["import", &file(6)]).exits(2).says("both scale deployment/web");
}

#[test]
fn keda_keeps_its_defaults_and_names_what_is_lost() {
    let notes = [
        "pollingInterval",
        "fallback",
        "activationThreshold",
        "`kafka` triggers",
        "KEDA's default, 100",
        "imported in its place",
    ];
    let config = imported(&input("keda"), &notes);
    let [worker, mailer] = [0, 1].map(|index| &config["scalers"][index]);
    assert_eq!(
        [target(worker), target(mailer)],
        ["jobs/deployment/worker 0..100", "jobs/deployment/mailer 1..8"]
    );
    assert_eq!(goals(worker), ["backlog averageValue 12.5"]);
    assert_eq!(worker["settings"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"], 900);
    let query = "sum(queue_depth{queue=\"orders\"}) # every zone\n  / 2";
    assert_eq!(worker["targets"][0]["metrics"][0]["query"], query);
    let source = json!({ "address": "http://prometheus.example:9090", "headers": { "X-Scope-OrgID": "jobs" } });
    assert_eq!(config["sources"], json!({ "prometheus": { "prometheus": source } }));
    assert_eq!((&worker["dry_run"], &mailer["dry_run"]), (&Value::Null, &json!(true)));
}

#[test]
fn a_knative_service_keeps_its_defaults() {
    let notes = [
        "metric-aggregation-algorithm` is not carried",
        "sets no limit",
        "activator",
        "replace-me",
    ];
    let config = imported(&input("knative"), &notes);
    let settings = json!({ "metric": "concurrency", "target": 20, "panic_threshold_percentage": 150, "stable_window_s": 90 });
    assert_eq!(
        (&only(&config)["policy"], &only(&config)["settings"]),
        (&json!("knative"), &settings)
    );
    assert_eq!(target(only(&config)), "web/deployment/hello 0..100");
}

#[test]
fn objects_come_from_standard_input() {
    let file = File::open(in_repository(&input("keda"))).unwrap();
    let ran = Ran::of(trimtab().args(["import", "--crd", "-"]).stdin(file)).exits(0);
    assert!(ran.stderr.contains("sources:") && !ran.stdout.contains("prometheus.example"));
    let objects = Document::parse_all("objects", &ran.stdout).unwrap();
    let mailer = objects[1].value();
    assert_eq!(mailer["metadata"], json!({ "name": "mailer", "namespace": "jobs" }));
    assert_eq!(target(&mailer["spec"]), "deployment/mailer 1..8");
    assert!(mailer["spec"]["name"].is_null() && mailer["spec"]["platform"].is_null());
}

#[test]
fn bad_input_is_named_and_prints_no_config() {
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
        let ran = run(&["import", &edited(&scratch, name, from, to)]).exits(2).says(says);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn a_service_and_its_deployment_are_one_target() {
    let scratch = Scratch::new();
    let hpa = "apiVersion: autoscaling/v1\nkind: HorizontalPodAutoscaler\n\
        metadata: { name: own, namespace: models }\n\
        spec: { maxReplicas: 2, targetCPUUtilizationPercentage: 50, \
        scaleTargetRef: { kind: Deployment, name: tagger-predictor } }\n---\napiVersion";
    let both = edited(&scratch, "kserve-memory-annotation", "apiVersion", hpa);
    run(&["import", &both]).exits(2).says("both scale");

    let mut config = imported(&input("kserve-memory-annotation"), &[]);
    let mut twin = only(&config).clone();
    twin["name"] = json!("twin");
    twin["targets"][0]["resource"] = json!("models/deployment/tagger-predictor");
    config["scalers"].as_array_mut().unwrap().push(twin);
    let file = scratch.write("twins.json", config.to_string());
    run(&["serve", "--check", "--config", &file]).exits(2).says("already belongs");
}

#[test]
fn an_api_key_and_a_stopped_service_are_reported() {
    let scratch = Scratch::new();
    let keyed = edited(&scratch, "keda", "X-Scope-OrgID=", "X-Api-Key=hunter2,X-Scope-OrgID=");
    imported(&keyed, &["`X-Api-Key` is not carried over"]);
    let stop = "annotations:\n    serving.kserve.io/stop: \"true\"";
    imported(&edited(&scratch, "kserve-memory-annotation", "annotations:", stop), &["is stopped"]);
}
