//! The SDK as a policy's author uses it.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use trimtab_sdk::testing::TestScaler;
use trimtab_sdk::{
    Cause, Context, Decision, NoSettings, Policy, Reading, Replica, Result, Stat, Timestamp, log,
};

const SECOND: Duration = Duration::from_secs(1);

/// Proposes what its settings say.
struct Scripted;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Script {
    counts: Vec<f64>,
    remove: Vec<String>,
    divisor: Option<f64>,
    fail: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Memory {
    calls: u32,
    inverse: f64,
}

impl Policy for Scripted {
    type Settings = Script;
    type State = Memory;

    fn decide(context: &Context, script: &Script, memory: &mut Memory) -> Result<Decision> {
        memory.calls += 1;
        memory.inverse = 1.0 / script.divisor.unwrap_or(1.0);
        log!("call {}", memory.calls);
        if script.fail {
            return Err("asked to fail".into());
        }
        let web = context.target("web")?;
        let propose = |count: &f64| web.propose(*count, "scripted").removing(&script.remove);
        Ok(script.counts.iter().map(propose).collect())
    }

    fn validate(script: &Script) -> Result<()> {
        if script.counts.len() > 2 {
            return Err("counts: at most two".into());
        }
        Ok(())
    }
}

fn scaler(script: serde_json::Value) -> TestScaler<Scripted> {
    let mut scaler = TestScaler::new(script).unwrap();
    scaler.target("web").replicas(3).bounds(1, 10);
    scaler
}

#[test]
fn errors_in_settings_name_the_setting_and_no_position() {
    let refusal = |script| TestScaler::<Scripted>::new(script).err().unwrap().to_string();
    assert_eq!(
        refusal(json!({"counts": [1, "x"]})),
        r#"counts[1]: invalid type: string "x", expected f64"#
    );
    assert!(refusal(json!({"count": 1})).starts_with("count: unknown field `count`, expected"));
    assert_eq!(refusal(json!({"counts": [1, 2, 3]})), "counts: at most two");
    assert!(serde_json::from_str::<NoSettings>("{}").is_ok());
    assert!(serde_json::from_str::<NoSettings>(r#"{"a": 1}"#).is_err());
}

#[test]
fn floats_are_read_exactly() {
    for seventh in 1..1000 {
        let count = f64::from(seventh) / 7.0;
        let outcome = scaler(json!({"counts": [count]})).decide().unwrap();
        assert_eq!(outcome.proposals[0].replicas.to_bits(), count.to_bits());
    }
}

#[test]
fn state_is_carried_over_and_foreign_state_starts_afresh() {
    let mut scaler = scaler(json!({}));
    scaler.tick().unwrap();
    assert_eq!(scaler.tick().unwrap().log, ["call 2"]);

    scaler.set_state(&"from another policy");
    let log = scaler.tick().unwrap().log;
    assert!(log[0].starts_with("the saved state cannot be read"));
    assert_eq!(scaler.tick().unwrap().log, ["call 2"]);
}

#[test]
fn faults_and_malformed_decisions_are_errors_that_drop_the_state() {
    for (script, part) in [
        (json!({"fail": true}), "asked to fail"),
        (json!({"counts": [-1]}), "-1 is not a replica count"),
        (json!({"counts": [1, 2]}), "more than one proposal"),
        (json!({"counts": [1], "remove": ["x"]}), "no replica `x`"),
        (json!({"divisor": 0}), "NaN or infinite"),
    ] {
        let mut scaler = scaler(script);
        let error = scaler.tick().unwrap_err().to_string();
        assert!(error.contains(part), "{error}");
        assert_eq!(scaler.state().calls, 0);
    }
}

#[test]
fn a_tick_applies_the_bounds_and_starts_a_cooldown() {
    let mut scaler = scaler(json!({"counts": [10.2]}));
    assert_eq!(scaler.tick().unwrap().replicas("web"), 10);

    let web = scaler.target("web").get();
    assert_eq!(web.last_verdict().unwrap().rules, ["max"]);
    assert_eq!((web.since_scale_up(), web.since_scale_down()), (Some(10 * SECOND), None));
    assert!(web.scaled_within(11 * SECOND) && !web.scaled_within(10 * SECOND));
    assert!(!web.scaled_down_within(Duration::MAX));
    assert!(web.history(9 * SECOND).is_empty());
    let [event] = &web.history(10 * SECOND)[..] else { panic!("expected one event") };
    assert_eq!((event.before, event.after, &event.cause), (3, 10, &Cause::Policy));
    assert_eq!(web.history(Duration::MAX).len(), 1);
}

#[test]
fn shrinking_takes_only_as_many_named_replicas_as_it_needs() {
    let mut scaler = scaler(json!({"counts": [2], "remove": ["c", "a"]}));
    for id in ["a", "b", "c"] {
        scaler.target("web").replica(Replica::new(id));
    }
    scaler.tick().unwrap();
    assert_eq!(scaler.target("web").get().replicas(), [Replica::new("a"), Replica::new("b")]);
}

#[test]
fn a_series_has_only_whole_buckets() {
    let mut scaler = scaler(json!({}));
    for value in [1.0, 2.0, 3.0, 5.0, 8.0, f64::NAN, 9.0] {
        scaler.target("web").metric("load", value);
        scaler.tick().unwrap();
    }
    let web = scaler.target("web").get();
    let values = |stat| -> Vec<f64> {
        let series = web.series("load", 65 * SECOND, 20 * SECOND, stat);
        series.iter().map(|sample| sample.value).collect()
    };
    assert_eq!(values(Stat::Mean), [4.0, 8.0]);
    assert_eq!(values(Stat::Max), [5.0, 8.0]);
}

#[test]
fn readings_are_the_newest_of_each_replica_unless_a_time_is_given() {
    let mut scaler = scaler(json!({}));
    let now = scaler.now();
    let all = [
        Reading::new("a", now - 2 * SECOND, 1.0),
        Reading::new("b", now - SECOND, 2.0),
        Reading::new("a", now, 3.0),
    ];
    for reading in all.iter().rev() {
        scaler.target("web").reading("cpu", reading.clone());
    }
    let web = scaler.target("web").get();
    assert_eq!(web.readings("cpu"), all[1..]);
    assert_eq!(web.readings_since("cpu", Timestamp::UNIX_EPOCH), all);
}

#[test]
#[should_panic = "target `web` has no metric `cpu`"]
fn a_query_for_an_unknown_metric_is_never_an_empty_list() {
    scaler(json!({})).target("web").get().readings("cpu");
}

#[test]
fn a_word_newer_than_the_sdk_keeps_its_text() {
    assert_eq!(Cause::from("outside"), Cause::Outside);
    assert_eq!(Cause::from("eviction").as_str(), "eviction");
}
