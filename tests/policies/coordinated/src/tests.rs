use trimtab_sdk::testing::TestScaler;

use super::*;

#[test]
fn both_rise_cool_down_hold_without_data_and_go_to_zero() {
    let mut scaler = TestScaler::<Coordinated>::new(json!({"goal": 2, "cooldown_s": 15})).unwrap();
    let start = scaler.now().as_millis();
    scaler.target("first");
    scaler.target("second");
    for (requests, counts) in [(9.0, (5, 3)), (0.0, (5, 3)), (f64::NAN, (5, 3)), (0.0, (0, 0))] {
        scaler.target("first").metric("ongoing_requests", requests);
        let outcome = scaler.tick().unwrap();
        assert_eq!((outcome.replicas("first"), outcome.replicas("second")), counts);
    }

    let outcome = scaler.tick().unwrap();
    assert_eq!(outcome.log, [outcome.reason("first"), outcome.reason("second")]);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(outcome.reason("second")).unwrap(),
        json!({
            "target": "second",
            "calls": 5,
            "last_scale_up": start,
            "last_scale_down": start + 30_000,
            "history": [
                {"at": start, "before": 1, "after": 3, "cause": "policy"},
                {"at": start + 30_000, "before": 3, "after": 0, "cause": "policy"},
            ],
        })
    );
}
