//! KEDA. The suite `keda` of the end-to-end tests runs these inputs against real sources.

use super::*;

/// A ScaledObject with these keys under `spec`, indented by two spaces.
fn scaled_object(scratch: &Scratch, spec: &str) -> String {
    let head =
        "apiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nmetadata: { name: w, namespace: n }";
    scratch
        .write("object.yaml", format!("{head}\nspec:\n  scaleTargetRef: {{ name: w }}\n  {spec}"))
}

/// Runs the imported scaler through the steps of a scenario, from `desired` replicas and `metrics`.
#[track_caller]
fn behaves(scaler: &Value, desired: u32, metrics: &str, steps: &str) {
    let parse = |text| Document::parse("", text).unwrap().value();
    let sole =
        json!([{ "name": "it", "policy": scaler["policy"], "settings": scaler["settings"] }]);
    let mut target = scaler["targets"][0].clone();
    target.as_object_mut().unwrap().remove("resource");
    (target["desired"], target["metrics"]) = (desired.into(), parse(metrics));
    target["containers"] = json!([{ "name": "app", "requests": { "cpu": 1 } }]);
    let given = json!({ "tick": scaler["tick"], "targets": [target] });
    let file = json!({
        "policies": scaler.get("policies").unwrap_or(&sole),
        "scenarios": [{ "name": "imported", "given": given, "steps": parse(steps) }],
    });
    run(&["test", &Scratch::new().write("it.scenario.yaml", file.to_string())]).exits(0);
}

const OFFICE: &str = "{ type: cron, metadata: { timezone: UTC, start: 0 8 * * *, end: 0 18 * * *, desiredReplicas: '3' } }";
const CPU: &str = "{ type: cpu, metricType: Utilization, metadata: { value: '50' } }";

fn redis(name: &str) -> String {
    format!(
        "{{ type: redis, name: {name}, metadata: {{ address: 'r.example:6379', listName: {name} }} }}"
    )
}

#[test]
fn keda_keeps_its_defaults() {
    let notes = ["KEDA's default, 100", "read in its place", "`Authorization` is not carried over"];
    let config = imported(&input("keda"), &notes);
    let [worker, mailer] = [0, 1].map(|index| &config["scalers"][index]);
    assert_eq!(target(worker), "jobs/deployment/worker 0..100");
    assert_eq!(goals(worker), ["backlog averageValue 12.5"]);
    assert_eq!((&worker["settings"]["idle_after_s"], &worker["tick"]), (&json!(900), &json!("5s")));
    let metric = &worker["targets"][0]["metrics"][0];
    assert_eq!(metric["query"], "sum(queue_depth{queue=\"orders\"}) # every zone\n  / 2");
    let source = json!({ "address": "http://prometheus.example:9090", "headers": { "X-Scope-OrgID": "jobs" } });
    assert_eq!(config["sources"][metric["source"].as_str().unwrap()]["prometheus"], source);
    // It names no `lagThreshold`, so the controller takes the goal from KEDA's HPA.
    assert_eq!(goals(mailer), ["memory averageValue 512Mi", "kafka averageValue 1"]);
    assert_eq!(mailer["targets"][0]["metrics"][1]["query"], "keda/mailer/1/ratio");
}

#[test]
fn an_idle_count_is_jumped_over_in_both_directions() {
    let config = imported(&input("keda-idle-zero"), &["set `minReplicaCount` to the idle count"]);
    let steps = "
        - { metrics: { prometheus: 1 }, expect: { replicas: 2 } }
        - { metrics: { prometheus: 80 }, after: 30s, expect: { replicas: 8 } }
        - { metrics: { prometheus: 0 }, for: 5m, expect: { replicas: 2.. } }
        - { expect: { replicas: 0 } }";
    behaves(only(&config), 0, "{ prometheus: 0 }", steps);
}

#[test]
fn a_list_and_a_cron_floor_are_both_kept() {
    let config = imported(&input("keda-mixed"), &["Summary: 2 whole, 0 changed, 0 left out"]);
    let steps = "
        - { expect: { replicas: 0 } }
        - { set: { now: 2026-01-05T07:00:00Z }, expect: { replicas: 3 } }
        - { metrics: { redis: 30 }, after: 30s, expect: { replicas: 6 } }
        - { set: { now: 2026-01-05T19:00:00Z }, metrics: { redis: 0 }, after: 5m, expect: { replicas: 0 } }";
    behaves(&config["scalers"][0], 0, "{ redis: 0 }", steps);
}

#[test]
fn cpu_counts_only_while_a_window_or_a_queue_keeps_the_workload_active() {
    let scratch = Scratch::new();
    let steps = "
        - { expect: { replicas: 0, unable: [] } }
        - { set: { now: 2026-01-05T08:00:00Z }, expect: { replicas: 3 } }
        - { metrics: { cpu: { shared: 3 } }, after: 10m, expect: { replicas: 6 } }
        - { set: { now: 2026-01-05T18:04:00Z }, expect: { replicas: 6 } }
        - { set: { now: 2026-01-05T18:05:00Z }, expect: { replicas: 0 } }";
    let file = scaled_object(&scratch, &format!("triggers: [{OFFICE}, {CPU}]"));
    let config = imported(&file, &[]);
    assert_eq!(only(&config)["targets"][0]["metrics"][0]["optional"], true);
    behaves(only(&config), 0, "{ cpu: { shared: 0 } }", steps);

    let spec = format!(
        "minReplicaCount: 2\n  idleReplicaCount: 0\n  triggers: [{OFFICE}, {CPU}, {}]",
        redis("mail")
    );
    let woken = format!(
        "{steps}\n        - {{ metrics: {{ mail: 1, cpu: {{ shared: 0 }} }}, expect: {{ replicas: 2.. }} }}"
    );
    behaves(
        only(&imported(&scaled_object(&scratch, &spec), &[])),
        0,
        "{ cpu: { shared: 0 }, mail: 0 }",
        &woken,
    );
}

#[test]
fn a_window_that_a_formula_would_get_wrong_stays_with_keda() {
    let scratch = Scratch::new();
    let limited = "advanced: { horizontalPodAutoscalerConfig: { behavior: { scaleDown: { selectPolicy: Disabled } } } }";
    let uneven = OFFICE.replace("0 8 * * *", "0 8 * * 1-5");
    for spec in [format!("triggers: [{uneven}]"), format!("{limited}\n  triggers: [{OFFICE}]")] {
        let config = imported(&scaled_object(&scratch, &spec), &["keep the ScaledObject"]);
        assert_eq!(goals(only(&config)), ["cron averageValue 1"]);
    }
}

#[test]
fn arithmetic_modifiers_become_a_formula_and_the_rest_stay_with_keda() {
    let scratch = Scratch::new();
    let with = |formula: &str| {
        let modifiers = format!("{{ formula: '{formula}', target: '10', activationTarget: '2' }}");
        let spec = format!(
            "advanced: {{ scalingModifiers: {modifiers} }}\n  triggers: [{}, {}]",
            redis("a"),
            redis("b")
        );
        imported(&scaled_object(&scratch, &spec), &[])
    };
    let steps = "
        - { metrics: { a: 1, b: 3 }, expect: { replicas: 0 } }
        - { metrics: { a: 50, b: 30 }, expect: { replicas: 4 } }
        - { metrics: { a: 0, b: 0 }, for: 4m, expect: { replicas: 4 } }
        - { after: 90s, expect: { replicas: 0 } }";
    behaves(only(&with("float((a + b)/2)")), 0, "{ a: 0, b: 0 }", steps);

    for falls_with_a_metric in ["a - b", "a / b", "a - 2 * b", "a * -1", "a > 0 ? 5 : 0"] {
        assert_eq!(only(&with(falls_with_a_metric))["policy"], "hpa", "{falls_with_a_metric}");
    }
    let config = with("count([a, b], {# > 1}) > 1 ? 5 : 0");
    assert_eq!(goals(only(&config)), ["composite averageValue 10"]);
    let query = "external/composite-metric?scaledobject.keda.sh/name=w";
    assert_eq!(
        (&only(&config)["targets"][0]["metrics"][0]["query"], &config["sources"]),
        (&json!(query), &Value::Null)
    );
}

#[test]
fn each_queue_is_counted_as_keda_counts_it() {
    let scratch = Scratch::new();
    let sqs = "queueURL: 'https://sqs.eu-west-1.amazonaws.com/123/jobs', awsRegion: eu-west-1";
    for (kind, metadata, address, query, goal) in [
        (
            "redis",
            "host: r, port: '1', databaseIndex: '2', enableTLS: 'true', listName: 'a\"b'",
            "rediss://r:1/2",
            r#"length{key="a\"b"}"#,
            5,
        ),
        (
            "redis-streams",
            "addressFromEnv: R, stream: s",
            "redis://replace-me.invalid:6379/0",
            r#"stream_length{key="s"}"#,
            5,
        ),
        (
            "redis-streams",
            "address: 'r:1', stream: s, consumerGroup: g, lagCount: '7'",
            "redis://r:1/0",
            r#"stream_lag{key="s", group="g"}"#,
            7,
        ),
        (
            "rabbitmq",
            "host: 'amqp://u:hunter2@mq:5672/a%2Fb', queueName: q",
            "http://mq:15672",
            r#"messages_ready{queue="q", vhost="a/b"}"#,
            20,
        ),
        (
            "rabbitmq",
            "host: 'https://u:hunter2@mq/ui/%2F', queueName: ^q, useRegex: 'true', mode: QueueLength, value: '3'",
            "https://mq/ui",
            r#"messages{queue=~".*(?:^q).*"}"#,
            3,
        ),
        (
            "aws-sqs-queue",
            sqs,
            "https://sqs.eu-west-1.amazonaws.com",
            r#"messages{queue="jobs", account="123"}"#,
            5,
        ),
        (
            "aws-sqs-queue",
            "queueURL: jobs, awsRegion: us-east-1, scaleOnInFlight: 'false'",
            "https://sqs.us-east-1.amazonaws.com",
            r#"messages{queue="jobs", state="visible"}"#,
            5,
        ),
    ] {
        let file = scaled_object(
            &scratch,
            &format!("triggers: [{{ type: {kind}, metadata: {{ {metadata} }} }}]"),
        );
        let config = imported(&file, &[]);
        assert_eq!(only(&config)["targets"][0]["metrics"][0]["query"], query);
        assert_eq!(goals(only(&config)), [format!("{kind} averageValue {goal}")]);
        assert!(config["sources"].to_string().contains(&format!("\"{address}\"")), "{config}");

        let ran = run(&["import", "--through-keda", &file]).exits(0);
        assert!(ran.stdout.contains("keda/w/0") && !ran.stdout.contains("sources:"));
    }
}

#[test]
fn a_trigger_with_no_source_of_ours_is_read_through_keda() {
    let notes = [
        "paused-scale-in=true autoscaling.keda.sh/paused-scale-out=true",
        "keep the ScaledObject `kafka0`",
    ];
    let config = imported(&input("keda-kafka"), &notes);
    let scaler = &config["scalers"][0];
    assert_eq!(
        (goals(scaler), target(scaler)),
        (vec!["kafka averageValue 50".into()], "data/deployment/kafka0 0..100".into())
    );
    assert_eq!(scaler["targets"][0]["metrics"][0]["query"], "keda/kafka0/0");
}

#[test]
fn an_object_that_was_handed_over_does_not_give_a_scaler_that_never_scales() {
    let scratch = Scratch::new();
    let paused = "annotations: { autoscaling.keda.sh/paused-scale-in: 'true', autoscaling.keda.sh/paused-scale-out: 'true' }, namespace";
    let config = imported(
        &edited(&scratch, "keda-idle-zero", "namespace", paused),
        &["disabled in both directions"],
    );
    assert!(only(&config)["dry_run"] == true && !config.to_string().contains("Disabled"));
}

#[test]
fn keys_that_matter_are_carried_over_or_explained() {
    imported(
        &input("keda-restore-count"),
        &["deleting the ScaledObject resets the count", "`if_empty: 0`"],
    );
    let config = imported(&input("keda-sigv4"), &["requests are signed for AWS"]);
    assert!(config["sources"].to_string().contains(r#""aws":{"region":"eu-west-1"}"#), "{config}");
    let config = imported(&input("keda-fallback"), &[]);
    assert_eq!(
        only(&config)["targets"][0]["guardrails"]["outage"],
        json!({ "after": "30s", "replicas": 4 })
    );
}
