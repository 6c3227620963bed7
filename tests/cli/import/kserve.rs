//! KServe and Knative.

use super::*;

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
    assert_eq!(goals(transformer), ["memory averageUtilization 70"]);
    assert_eq!(goals(explainer), ["cpu averageUtilization 80"]);
    assert_eq!(target(explainer), "models/inferenceservice/chat/explainer 2..2");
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
fn the_default_mode_is_knative_unless_the_flag_says_otherwise() {
    let file = input("kserve-scale-to-zero");
    let config = imported(&file, &["Knative mode, which is KServe's default"]);
    assert_eq!(only(&config)["policy"], "knative");
    assert_eq!(target(only(&config)), "ml/inferenceservice/tagger/predictor 0..100");
    let config = config_of(run(&["import", "--kserve-mode", "Standard", &file]).exits(0), &[]);
    assert_eq!(target(only(&config)), "ml/inferenceservice/tagger/predictor 1..1");
}

#[test]
fn what_kserve_ignores_is_named() {
    let config = imported(&input("kserve-metric-type"), &["scaleMetricType` has no effect"]);
    assert_eq!(goals(only(&config)), ["memory averageUtilization 80"]);
    let ignored =
        ["min", "max"].map(|it| format!("KServe ignores `autoscaling.knative.dev/{it}-scale`"));
    imported(&input("kserve-stripped-annotations"), &[&ignored[0], &ignored[1]]);
}

#[test]
fn the_keda_class_keeps_its_window_and_its_default_goal() {
    let notes = ["leaves its ScaledObject `m-predictor` behind", "restarts the pods"];
    let config = imported(&input("kserve-keda-class"), &notes);
    assert_eq!(
        only(&config)["settings"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"],
        1800
    );
    let scratch = Scratch::new();
    let no_number = edited(&scratch, "kserve-keda-class", ", averageUtilization: 60", "");
    assert_eq!(goals(only(&imported(&no_number, &[]))), ["cpu averageUtilization 80"]);
}

#[test]
fn a_multi_node_service_is_left_out() {
    let ran = run(&["import", &input("kserve-multinode")]).exits(1).says("`big` is left out");
    assert_eq!(advises_nothing(ran).stdout, "");
}

#[test]
fn each_pool_of_an_llm_service_gets_a_scaler() {
    let config = imported(&input("llmisvc"), &["remove `spec.scaling`", "as a `dry_run`"]);
    assert_eq!(target(only(&config)), "ml/deployment/chat-kserve 1..8");

    let scratch = Scratch::new();
    let trigger = "{ type: prometheus, metadata: { serverAddress: 'http://p.example', query: q, threshold: '3' } }";
    let prefill = format!(
        "prefill: {{ worker: {{}}, scaling: {{ maxReplicas: 2, keda: {{ triggers: [{trigger}] }} }} }}\n  model:"
    );
    let config = imported(&edited(&scratch, "llmisvc", "model:", &prefill), &[]);
    let groups = "ml/leaderworkersets.leaderworkerset.x-k8s.io/chat-kserve-mn-prefill 1..2";
    assert_eq!(target(&config["scalers"][1]), groups);
    assert_eq!(goals(&config["scalers"][1]), ["prometheus averageValue 3"]);
}
