//! HorizontalPodAutoscalers.

use super::*;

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
fn an_adapters_query_is_carried_over_or_its_hpa_is_kept() {
    let (scratch, name) = (Scratch::new(), "hpa-adapter-annotations");
    let ran = run(&["import", &input(name)]).exits(0).says("placeholder");
    assert!(!ran.stderr.contains("delete") && !ran.stderr.contains("no effect"), "{}", ran.stderr);
    assert_eq!(
        only(&config_of(ran, &[]))["targets"][0]["metrics"][0]["query"],
        "sum(orders_waiting)"
    );
    let other = edited(&scratch, name, "prometheus/query", "influxdb/query");
    imported(&other, &["patch hpa worker", "only while the HPA exists"]);
}

#[test]
fn an_external_metric_is_read_as_the_hpa_reads_it() {
    let scratch = Scratch::new();
    let config = imported(&edited(&scratch, "hpa-made-by-keda", "kafka-t0", "kafka-Orders"), &[]);
    let metric = &only(&config)["targets"][0]["metrics"][0];
    assert_eq!(metric["query"], "external/s0-kafka-orders?scaledobject.keda.sh/name=kafka0");
    assert_eq!(metric["max_age"], "15m");
}

#[test]
fn an_hpa_that_keda_made_is_handed_over_through_its_scaled_object() {
    let ran = run(&["import", &input("hpa-made-by-keda")]).exits(0);
    assert!(!ran.stderr.contains("delete"), "{}", ran.stderr);
    config_of(ran, &["annotate scaledobject kafka0", "keep the ScaledObject `kafka0`"]);
}
