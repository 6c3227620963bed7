use trimtab_sdk::testing::TestScaler;

use super::*;

const METRIC: &str = "concurrency";

/// A target that has had `load` for two minutes.
fn steady(settings: &str, tick_s: u64, replicas: u32, load: f64) -> TestScaler<Knative> {
    let (mut scaler, tick) = (TestScaler::new(settings).unwrap(), Duration::from_secs(tick_s));
    let past = (0..120 / tick_s).map(|_| load);
    scaler
        .set_tick(tick)
        .target("web")
        .replicas(replicas)
        .bounds(0, 9999)
        .series(METRIC, tick, past);
    scaler
}

/// The count after each of the next ticks. As in the controller, the series has the tick's value.
fn under<const N: usize>(scaler: &mut TestScaler<Knative>, load: f64) -> [u32; N] {
    [(); N].map(|()| {
        scaler.target("web").metric(METRIC, load).series(METRIC, Duration::ZERO, [load]);
        scaler.tick().unwrap().replicas("web")
    })
}

#[test]
fn a_mild_rise_follows_the_stable_window_with_no_tolerance() {
    let mut scaler = steady("{}", 2, 10, 700.0);
    assert_eq!(under(&mut scaler, 700.0), [10]);
    assert_eq!(under(&mut scaler, 910.0), [11; 10]);
    assert_eq!(under(&mut scaler, 910.0), [12; 10]);
    assert_eq!(under(&mut scaler, 910.0), [13; 20]);
}

#[test]
fn a_surge_panics_and_holds_its_peak_for_a_stable_window() {
    let mut scaler = steady("{}", 2, 2, 140.0);
    assert_eq!(under(&mut scaler, 1400.0), [8, 14, 20]);
    assert_eq!(under(&mut scaler, 140.0), [20; 28]);
    assert_eq!(under(&mut scaler, 140.0), [10, 5, 2]);
}

#[test]
fn at_15_s_ticks_the_panic_window_is_the_newest_sample() {
    let mut scaler = steady("{}", 15, 2, 140.0);
    assert_eq!(under(&mut scaler, 1400.0), [20]);
    assert_eq!(under(&mut scaler, 140.0), [20, 20, 20, 20, 10, 5, 2]);
}

#[test]
fn it_waits_before_zero_and_wakes_at_its_activation_scale() {
    let mut scaler = steady(r#"{"activation_scale": 3}"#, 10, 4, 0.0);
    assert_eq!(under(&mut scaler, 0.0), [2, 1, 1, 1, 1, 0, 0]);
    assert_eq!(under(&mut scaler, 0.1), [3]);
}

#[test]
fn the_scale_down_delay_keeps_the_highest_count() {
    let mut scaler = steady(r#"{"scale_down_delay_s": 30, "stable_window_s": 10}"#, 10, 6, 420.0);
    assert_eq!(under(&mut scaler, 420.0), [6]);
    assert_eq!(under(&mut scaler, 350.0), [6]);
    assert_eq!(under(&mut scaler, 280.0), [6, 5, 4]);
}

#[test]
fn growth_is_limited_by_its_rate() {
    let mut scaler = steady(r#"{"max_scale_up_rate": 1.5}"#, 10, 1, 7000.0);
    assert_eq!(under(&mut scaler, 7000.0), [2, 3, 5, 8]);
}

#[test]
fn wrong_settings_are_refused_by_name() {
    for (settings, text) in [
        (r#"{"stable_window_s": 1}"#, "stable_window_s: must be from 6 to 3600"),
        (r#"{"max_scale_down_rate": 1}"#, "max_scale_down_rate: must be above 1"),
        (r#"{"target": 0}"#, "target: must be from 0.01"),
        (r#"{"window": 60}"#, "unknown field `window`"),
    ] {
        let error = TestScaler::<Knative>::new(settings).err().unwrap().to_string();
        assert!(error.contains(text), "{error}");
    }
}
