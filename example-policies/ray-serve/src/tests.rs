use std::time::Duration;

use trimtab_sdk::testing::TestScaler;

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn scaler(settings: &str, replicas: u32, requests: f64) -> TestScaler<RayServe> {
    let mut scaler = TestScaler::new(settings).unwrap();
    scaler.target("web").replicas(replicas).metric(METRIC, requests);
    scaler
}

/// The count after each of the next ticks, which are 10 s apart.
fn counts<const N: usize>(scaler: &mut TestScaler<RayServe>) -> [u32; N] {
    std::array::from_fn(|_| scaler.tick().unwrap().replicas("web"))
}

fn reason(scaler: &mut TestScaler<RayServe>) -> String {
    scaler.tick().unwrap().reason("web").to_owned()
}

#[test]
fn by_default_it_grows_after_30_s_and_shrinks_after_600_s() {
    let mut scaler = scaler("{}", 3, 12.05);
    assert_eq!(reason(&mut scaler), "12.05 requests on 3 ready, goal 2 each: up to 7 in 30 s");
    assert_eq!(counts(&mut scaler), [3, 3, 7]);
    assert_eq!(reason(&mut scaler), "12.05 requests on 7 ready, goal 2 each: staying at 7");
    scaler.target("web").metric(METRIC, 3.5);
    assert_eq!(counts(&mut scaler), [7; 60]);
    assert_eq!(reason(&mut scaler), "3.5 requests on 7 ready, goal 2 each: down to 2");
}

#[test]
fn it_stops_at_one_on_the_way_to_zero_and_wakes_at_once() {
    let mut scaler = scaler(r#"{"downscale_delay_s": 0, "downscale_to_zero_delay_s": 20}"#, 5, 0.0);
    assert_eq!(counts(&mut scaler), [1, 1, 1, 0, 0]);
    scaler.target("web").metric(METRIC, 50.0);
    assert_eq!(counts(&mut scaler), [1]);
}

#[test]
fn a_change_of_direction_restarts_the_delay() {
    let mut scaler = scaler("{}", 3, 0.0);
    assert_eq!(counts(&mut scaler), [3; 5]);
    scaler.target("web").metric(METRIC, 12.0);
    assert_eq!(counts(&mut scaler), [3, 3, 3, 6]);
}

#[test]
fn a_small_factor_still_shrinks_and_old_names_for_it_work() {
    for key in ["downscaling_factor", "downscale_smoothing_factor", "smoothing_factor"] {
        let mut scaler = scaler(&format!(r#"{{"downscale_delay_s": 0, "{key}": 0.1}}"#), 5, 2.0);
        assert_eq!(counts(&mut scaler), [4, 3, 2, 1, 1], "{key}");
    }
}

#[test]
fn bounds_are_left_to_the_host() {
    let mut scaler = scaler(r#"{"upscale_delay_s": 10}"#, 4, 100.0);
    scaler.target("web").bounds(1, 4);
    assert!(reason(&mut scaler).ends_with("up to 50, but max is 4"));
    assert_eq!(scaler.tick().unwrap().proposals[0].replicas, 50.0);
}

#[test]
fn it_holds_without_data_and_does_not_count_the_gap_as_quiet() {
    let mut scaler = scaler(r#"{"downscale_delay_s": 20}"#, 5, 2.0);
    assert_eq!(counts(&mut scaler), [5, 5]);
    scaler.target("web").missing_metric(METRIC);
    scaler.target("bare").replicas(2);
    let outcome = scaler.tick().unwrap();
    assert_eq!(outcome.reason("web"), "holding: ongoing_requests is missing");
    assert!(outcome.reason("bare").contains("no metric named ongoing_requests"));
    assert_eq!((outcome.replicas("web"), outcome.replicas("bare")), (5, 2));
    scaler.target("web").metric(METRIC, 2.0);
    assert_eq!(counts(&mut scaler), [5, 5, 1]);
}

#[test]
fn a_clock_that_steps_back_costs_one_delay() {
    let mut scaler = scaler("{}", 3, 12.0);
    assert_eq!(counts(&mut scaler), [3]);
    scaler.set_now(scaler.now() - 86_400 * SECOND);
    assert_eq!(counts(&mut scaler), [3, 3, 3, 6]);
}

#[test]
fn each_target_has_its_own_settings_and_timer() {
    let settings = r#"{"upscale_delay_s": 20, "targets": {"api": {"target_ongoing_requests": 4}}}"#;
    let mut scaler = scaler(settings, 1, 8.0);
    assert!(scaler.tick().unwrap_err().to_string().contains("targets.api"));
    scaler.target("api").metric(METRIC, 4.0);
    scaler.tick().unwrap();
    scaler.target("api").metric(METRIC, 8.0);
    for expected in [(1, 1), (4, 1), (4, 2)] {
        let outcome = scaler.tick().unwrap();
        assert_eq!((outcome.replicas("web"), outcome.replicas("api")), expected);
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (settings, start) in [
        (r#"{"upscale_delay": 1}"#, "upscale_delay: unknown setting"),
        (r#"{"min_replicas": 1}"#, "min_replicas: set `min` on the target"),
        (r#"{"policy": {"a": 1}}"#, "policy: set `policy` on the scaler"),
        (r#"{"upscale_delay_s": "30s"}"#, "upscale_delay_s: invalid type: string"),
        (r#"{"upscale_delay_s": -1}"#, "upscale_delay_s: must not be negative"),
        (r#"{"targets": {"a": {"upscaling_factor": 0}}}"#, "targets.a.upscaling_factor: must be"),
        (r#"{"targets": {"a": {"targets": {}}}}"#, "targets.a.targets: a target cannot"),
    ] {
        let error = TestScaler::<RayServe>::new(settings).err().unwrap().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}
