use trimtab_sdk::testing::TestScaler;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn scaler(queue: f64, db_cpu: f64) -> TestScaler<Steps> {
    let mut scaler = TestScaler::new(
        r#"{"rules": [
            {"when": {"queue": {"above": 1000}, "db_cpu": {"below": 60}}, "add": 2, "wait_s": 900},
            {"when": {"queue": {"below": 100}}, "remove": 1, "wait_s": 600}
        ]}"#,
    )
    .unwrap();
    scaler.set_tick(5 * MINUTE);
    scaler.target("web").replicas(3).metric("queue", queue).metric("db_cpu", db_cpu);
    scaler
}

fn counts<const N: usize>(scaler: &mut TestScaler<Steps>) -> [u32; N] {
    std::array::from_fn(|_| scaler.tick().unwrap().replicas("web"))
}

#[test]
fn it_adds_two_then_waits_15_minutes() {
    let mut scaler = scaler(1500.0, 40.0);
    assert_eq!(counts(&mut scaler), [5, 5, 5, 7]);
    assert_eq!(
        scaler.tick().unwrap().reason("web"),
        "db_cpu is 40, queue is 1500: add 2 in 600 s, after the change from 5 to 7"
    );
}

#[test]
fn every_condition_must_hold_strictly() {
    assert_eq!(counts(&mut scaler(1500.0, 60.0)), [3]);
    assert_eq!(counts(&mut scaler(1000.0, 40.0)), [3]);
}

#[test]
fn a_missing_metric_matches_no_rule() {
    let mut scaler = scaler(0.0, 40.0);
    scaler.target("web").missing_metric("queue");
    let outcome = scaler.tick().unwrap();
    assert_eq!(outcome.replicas("web"), 3);
    assert_eq!(outcome.reason("web"), "no rule matches: db_cpu is 40, queue is missing");
}

#[test]
fn a_rise_delays_shrinking_but_a_fall_does_not_delay_growth() {
    let mut quiet = scaler(0.0, 40.0);
    quiet.target("web").scaled(MINUTE, 1, 3);
    assert_eq!(counts(&mut quiet), [3, 3, 2, 2, 1, 1, 0, 0, 0]);

    let mut busy = scaler(1500.0, 40.0);
    busy.target("web").scaled(MINUTE, 4, 3);
    assert_eq!(counts(&mut busy), [5]);
}

#[test]
fn bad_rules_are_refused_by_name() {
    for (rule, start) in [
        (r#""when": {"q": {"above": 1}}, "wait_s": 1"#, "rules[0]: give either"),
        (r#""when": {"q": {"over": 1}}"#, "rules[0].when.q.over: unknown field"),
        (r#""when": {"q": {}}, "add": 1, "wait_s": 1"#, "rules[0].when.q: give"),
        (r#""when": {}, "add": 1, "wait_s": 1"#, "rules[0].when: name"),
        (r#""wait_s": -1"#, "rules[0].wait_s: must be"),
    ] {
        let refused = TestScaler::<Steps>::new(format!(r#"{{"rules": [{{{rule}}}]}}"#));
        let error = refused.err().unwrap().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}
