//! `trimtab export`.

use super::*;

fn documents(yaml: &str) -> Vec<Value> {
    Document::parse_all("", yaml).unwrap().iter().map(Document::value).collect()
}

/// To Kubernetes, a quantity in quotes is the same as a number.
fn unquoted(value: &Value) -> Value {
    match value {
        Value::String(text) => text.parse().ok().filter(Value::is_number).unwrap_or(value.clone()),
        Value::Array(items) => items.iter().map(unquoted).collect(),
        Value::Object(keys) => keys.iter().map(|(key, it)| (key.clone(), unquoted(it))).collect(),
        _ => value.clone(),
    }
}

#[test]
fn import_and_export_give_back_each_hpa_of_the_oracle() {
    let cases = fs::read_to_string(in_repository("tests/oracles/hpa.jsonl")).unwrap();
    let hpa = |(index, line): (usize, &str)| {
        let (name, mut spec) =
            (format!("case-{index}"), line.parse::<Value>().unwrap()["hpa"].take());
        spec["scaleTargetRef"] =
            json!({ "apiVersion": "apps/v1", "kind": "Deployment", "name": name });
        let metadata = json!({ "name": name, "namespace": "shop", "labels": { "team": "shop" } });
        json!({ "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec })
    };
    let (hpas, scratch): (Vec<_>, _) =
        (cases.lines().enumerate().map(hpa).collect(), Scratch::new());
    let file = scratch.write("hpas.json", json!(hpas).to_string());
    let objects = scratch.write("objects.yaml", run(&["import", "--crd", &file]).exits(0).stdout);
    let exported = documents(&run(&["export", &objects]).exits(0).stdout);
    assert!(hpas.len() >= 98 && exported.len() == hpas.len());
    for (exported, original) in exported.iter().zip(&hpas) {
        assert_eq!(unquoted(exported), unquoted(original));
    }
}

#[test]
fn selectors_and_objects_come_back_from_a_configs_queries() {
    let scratch = Scratch::new();
    let config = scratch.write("config.yaml", run(&["import", &input("hpa-list")]).exits(0).stdout);
    let ran = run(&["export", &config, "--scaler", "shop.web"])
        .exits(0)
        .says("`Rollout` and `argoproj.io/v1` are guesses");
    // Kubernetes itself writes this 0 beside an Object's average.
    let original =
        Document::read(edited(&scratch, "hpa-list", ", value: \"0\"", "")).unwrap().value();
    let [exported] = &documents(&ran.stdout)[..] else { panic!("{}", ran.stdout) };
    assert_eq!(
        unquoted(&exported["spec"]["metrics"]),
        unquoted(&original["items"][0]["spec"]["metrics"])
    );
    run(&["export", &config, "--scaler", "shop.wbe"]).exits(2).says("no scaler `shop.wbe`");
}

#[test]
fn what_an_hpa_cannot_express_is_named() {
    let scratch = Scratch::new();
    let export = |name| {
        let config = run(&["import", &input(name)]).exits(0).stdout;
        run(&["export", &scratch.write("config.yaml", config)])
    };
    let mut ran = export("keda-mixed").exits(1);
    for named in ["the member `cron`", "`min: 0`", "idle_after_s", "cannot read `redis`"] {
        ran = ran.says(named);
    }
    assert_eq!(documents(&ran.stdout)[0]["spec"]["minReplicas"], 1);
    export("keda-kafka").exits(1).says("take the pause annotations off the ScaledObject");
    export("ray-gang").exits(2).says("it runs ray-serve, not hpa");
}
