use std::time::Duration;

use serde_json::{Value, json};
use trimtab_sdk::testing::TestScaler;
use trimtab_sdk::{Cause, Container, Reading, Replica, ScaleEvent};

use super::*;
use quantity::{Quantity, milli};

fn queue(target: Value) -> Value {
    json!({ "type": "External", "external": { "metric": { "name": "queue" }, "target": target } })
}

fn ten_each() -> Value {
    queue(json!({ "type": "AverageValue", "averageValue": 10 }))
}

fn scaler(behavior: Value, replicas: u32, length: f64) -> TestScaler<Hpa> {
    let mut scaler =
        TestScaler::new(json!({ "metrics": [ten_each()], "behavior": behavior })).unwrap();
    scaler.target("web").replicas(replicas).bounds(0, 100_000).metric("queue", length);
    scaler
}

/// The count after each of the next ticks, which are 10 s apart.
fn counts<const N: usize>(scaler: &mut TestScaler<Hpa>) -> [u32; N] {
    [(); N].map(|()| scaler.tick().unwrap().replicas("web"))
}

fn pods_per(value: u32, seconds: u32) -> Value {
    let policy = json!({ "type": "Pods", "value": value, "periodSeconds": seconds });
    json!({ "stabilizationWindowSeconds": 0, "policies": [policy] })
}

#[test]
fn quantities_are_read_in_every_spelling_and_round_up() {
    for (written, expected) in [
        (json!(2.007), 2007),
        (json!("2007m"), 2007),
        (json!("559000001n"), 560),
        (json!("1500u"), 2),
        (json!(" 1.5k "), 1_500_000),
        (json!("1e3"), 1_000_000),
        (json!("129M"), 129_000_000_000),
        (json!("1.5Gi"), 1_610_612_736_000),
        (json!("1Ti"), 1_099_511_627_776_000),
        (json!("100000000001m"), 100_000_000_001),
    ] {
        let quantity: Quantity = serde_json::from_value(written.clone()).unwrap();
        assert_eq!(milli(quantity.0), Some(expected), "{written}");
    }
    for written in [json!("1K"), json!("4GB"), json!("NaN"), json!("inf"), json!(-1), json!(true)] {
        assert!(serde_json::from_value::<Quantity>(written.clone()).is_err(), "{written}");
    }
}

#[test]
fn wrong_settings_are_refused_by_name() {
    let mut selected = ten_each();
    selected["external"]["metric"]["selector"] = json!({ "matchLabels": { "topic": "a" } });
    let one = |metric| json!({ "metrics": [metric] });
    for (settings, text) in [
        (json!({ "behavior": {} }), "metrics: name at least one"),
        (json!({ "metrics": [] }), "metrics: name at least one"),
        (json!({ "metric": [] }), "unknown field `metric`"),
        (json!({ "metrics": [ten_each(), selected] }), "both would read `queue`"),
        (one(json!({ "type": "Pods" })), "metrics[0]: the type Pods needs the block `pods`"),
        (one(queue(json!({ "type": "Value", "value": "0" }))), "needs `value` above 0"),
        (one(queue(json!({ "type": "Value", "value": 1, "averageValue": 1 }))), "only `value`"),
        (one(queue(json!({ "type": "Utilization" }))), "cannot have a target of type Utilization"),
        (one(queue(json!({ "type": "Value", "value": "1GB" }))), "external.target.value: \"1GB\""),
        (
            json!({ "metrics": [ten_each()], "behavior": { "scaleUp": pods_per(1, 0) } }),
            "behavior.scaleUp.policies[0].periodSeconds",
        ),
    ] {
        let error = TestScaler::<Hpa>::new(settings).err().unwrap().to_string();
        assert!(error.contains(text), "{error}");
    }
}

#[test]
fn without_behavior_it_doubles_and_follows_the_highest_of_five_minutes() {
    let mut scaler = scaler(Value::Null, 1, 200.0);
    assert_eq!(counts(&mut scaler), [4, 8, 16, 20]);
    scaler.target("web").metric("queue", 100.0);
    assert_eq!(counts(&mut scaler), [20; 10]);
    scaler.target("web").metric("queue", 30.0);
    assert_eq!(counts(&mut scaler), [20; 19]);
    assert_eq!(counts(&mut scaler), [10; 10]);
    assert_eq!(counts(&mut scaler), [3]);
}

#[test]
fn the_up_window_lets_only_a_lasting_rise_through() {
    let mut scaler = scaler(json!({ "scaleUp": { "stabilizationWindowSeconds": 30 } }), 5, 70.0);
    assert_eq!(counts(&mut scaler), [5, 5]);
    scaler.target("web").metric("queue", 90.0);
    assert_eq!(counts(&mut scaler), [5, 7, 9]);
}

#[test]
fn rates_run_from_each_periods_start_and_leave_out_others_changes() {
    let mut scaler =
        scaler(json!({ "scaleUp": pods_per(2, 30), "scaleDown": pods_per(1, 20) }), 3, 900.0);
    assert_eq!(counts(&mut scaler), [5, 5, 5, 7]);
    scaler.advance(Duration::from_secs(60));
    let mut raised = ScaleEvent::new(scaler.now(), 7, 50);
    raised.cause = Cause::Outside;
    scaler.target("web").event(raised).replicas(50).metric("queue", 0.0);
    assert_eq!(counts(&mut scaler), [49, 49, 48]);
}

#[test]
fn each_direction_has_its_own_tolerance() {
    let down = json!({ "tolerance": "0.5", "stabilizationWindowSeconds": 0 });
    let behavior = json!({ "scaleUp": { "tolerance": "10m" }, "scaleDown": down });
    for (length, replicas) in [(101.0, 10), (102.0, 11), (50.0, 10), (49.0, 5)] {
        assert_eq!(counts(&mut scaler(behavior.clone(), 10, length)), [replicas], "{length}");
    }
}

#[test]
fn it_goes_to_zero_and_back_even_on_a_percentage() {
    let up = json!({ "policies": [{ "type": "Percent", "value": 100, "periodSeconds": 5 }] });
    let mut scaler = scaler(json!({ "scaleUp": up, "scaleDown": pods_per(9, 5) }), 2, 0.0);
    assert_eq!(counts(&mut scaler), [0, 0]);
    scaler.target("web").metric("queue", 40.0);
    assert_eq!(counts(&mut scaler), [1, 2, 4]);
}

#[test]
fn a_long_window_stays_small_and_never_shrinks_early() {
    let mut scaler = scaler(
        json!({ "scaleDown": { "stabilizationWindowSeconds": 3600, "tolerance": 0 } }),
        5000,
        0.0,
    );
    for tick in 0..1000_u32 {
        scaler.target("web").metric("queue", f64::from(5000 - tick) * 10.0);
        let exact = 5000 - tick.saturating_sub(359);
        let [count] = counts(&mut scaler);
        assert!((exact..exact + 10).contains(&count), "{count} for {exact}");
    }
    assert!(serde_json::to_string(&scaler.state()).unwrap().len() < 4000);
}

#[test]
fn a_pods_own_request_outranks_its_containers() {
    let mut scaler = TestScaler::<Hpa>::new("{}").unwrap();
    let (now, mut pod) = (scaler.now(), Replica::new("a"));
    pod.started = Some(now - Duration::from_secs(3600));
    pod.ready_changed = pod.started;
    let web = scaler.target("web").replicas(1).metric("cpu", 1.2).replica(pod.clone());
    web.reading("cpu", Reading::new("a", now, 1.2));
    web.container(Container::new("a", "app", [("memory", 1.0)]));
    let reason = scaler.decide().unwrap().reason("web").to_owned();
    assert!(reason.starts_with("holding: cpu has no request in container app of a"), "{reason}");

    pod.capacity = [("cpu", 0.5)].into();
    scaler.target("web").replica(pod);
    assert_eq!(
        scaler.decide().unwrap().reason("web"),
        "cpu at 240% on 1 pod, goal 80%: wants 3 (no settings, so the default: cpu at 80%)"
    );
}
