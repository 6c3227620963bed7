use std::collections::BTreeMap;
use std::time::Duration;

use forecasting::model::{DAY, HOUR, MINUTE};
use forecasting::seconds;
use trimtab_sdk::testing::{Outcome, TestScaler};
use trimtab_sdk::{Offer, ScaleEvent};

use super::*;

const TICK: Duration = Duration::from_secs(15);
const ONE_MINUTE: Duration = Duration::from_secs(60);
const FIVE_MINUTES: Duration = Duration::from_secs(300);

fn scaler(settings: &str, replicas: u32) -> TestScaler<Forecast> {
    let mut scaler = TestScaler::new(settings).unwrap();
    scaler.set_tick(TICK).target("web").replicas(replicas).missing_metric("load");
    scaler
}

/// A target that has had `load` for six hours.
fn steady(settings: &str, load: u32) -> TestScaler<Forecast> {
    let mut scaler = scaler(settings, load + 1);
    scaler.target("web").series("load", ONE_MINUTE, [load.into(); 360]);
    scaler
}

fn tick(scaler: &mut TestScaler<Forecast>, load: f64) -> Outcome {
    scaler.target("web").metric("load", load);
    scaler.tick().unwrap()
}

fn under<const N: usize>(scaler: &mut TestScaler<Forecast>, load: f64) -> [u32; N] {
    [(); N].map(|()| tick(scaler, load).replicas("web"))
}

/// 100 from 09:00 to 17:00, and otherwise 10.
fn office_hours(time: f64) -> f64 {
    if (9.0..17.0).contains(&(time.rem_euclid(DAY) / HOUR)) { 100.0 } else { 10.0 }
}

/// Gives the target `days` of `load` up to now.
fn backfill(scaler: &mut TestScaler<Forecast>, days: u32, load: fn(f64) -> f64) {
    let now = seconds(scaler.now());
    let past = (1..=days * 1440).rev().map(|ago| load(now - f64::from(ago) * MINUTE));
    scaler.target("web").series("load", ONE_MINUTE, past);
}

#[test]
fn with_no_history_it_keeps_headroom_and_waits_before_it_shrinks() {
    assert!((105..=125).contains(&under::<1>(&mut scaler("{}", 1), 100.0)[0]));
    let counts: [u32; 16] = under(&mut scaler("{}", 500), 100.0);
    assert_eq!(counts[..11], [500; 11]);
    assert!((101..=125).contains(&counts[15]), "{counts:?}");
}

#[test]
fn a_constant_load_gets_a_replica_to_spare_at_any_tick() {
    for tick_s in [1, 15, 600] {
        let mut scaler = steady("{}", 40);
        scaler.set_tick(Duration::from_secs(tick_s));
        assert_eq!(under(&mut scaler, 40.0), [41; 100], "at {tick_s} s");
    }
}

#[test]
fn a_surprise_is_met_at_once_even_where_load_usually_falls_back() {
    let mut scaler = scaler("{}", 70);
    backfill(&mut scaler, 1, |time| 50.0 + 12.0 * ((time / MINUTE).powi(2) % 997.0).sin());
    let usual = tick(&mut scaler, 75.0);
    assert!(usual.replicas("web") < 80, "{usual:?}");
    let outcome = tick(&mut scaler, 300.0);
    assert!(outcome.reason("web").contains("far above what was foreseen; forecast 300"));
    assert!(under::<40>(&mut scaler, 300.0).iter().all(|count| (300..600).contains(count)));
}

#[test]
fn a_short_dip_removes_nothing() {
    let mut scaler = steady("{}", 40);
    assert_eq!(under(&mut scaler, 0.0), [41; 3]);
    assert!(under::<1>(&mut scaler, 40.0)[0] >= 40);
}

#[test]
fn a_missing_or_negative_metric_holds_and_restarts_the_delay() {
    let mut scaler = steady("{}", 40);
    assert_eq!(under(&mut scaler, 10.0), [41; 3]);
    assert_eq!(tick(&mut scaler, f64::NAN).reason("web"), "holding: load is missing");
    assert_eq!(tick(&mut scaler, -1.0).reason("web"), "holding: load is negative");
    assert_eq!(under(&mut scaler, 10.0), [41; 3]);
    assert!(under::<1>(&mut scaler, 10.0)[0] < 40);
}

#[test]
fn it_grows_ahead_of_a_daily_rise_on_its_first_day() {
    let mut scaler = scaler(r#"{"start_up_s": 600}"#, 10);
    scaler.advance(Duration::from_secs(8 * 3600 + 30 * 60));
    backfill(&mut scaler, 14, office_hours);
    let counts: [u32; 120] = under(&mut scaler, 10.0);
    assert!(counts[..60].iter().all(|count| *count < 20), "{counts:?}");
    assert!(counts[80..].iter().all(|count| *count >= 95), "{counts:?}");
}

#[test]
fn a_series_that_is_backfilled_later_is_learned_from() {
    let mut scaler = scaler(r#"{"start_up_s": 600}"#, 10);
    scaler.advance(Duration::from_secs(8 * 3600 + 30 * 60));
    under::<4>(&mut scaler, 10.0);
    backfill(&mut scaler, 14, office_hours);
    assert!(under::<80>(&mut scaler, 10.0)[79] >= 95);
}

#[test]
fn the_start_up_time_is_the_setting_or_the_offer_or_measured() {
    let reason = |settings: &str, offered: Option<Duration>, took: &[u64]| {
        let mut scaler = steady(settings, 10);
        let (at, mut offer) = (scaler.now() - 4 * FIVE_MINUTES, Offer::default());
        offer.start_up = offered;
        for took in took {
            let mut rise = ScaleEvent::new(at, 9, 10);
            rise.settled = Some(at + Duration::from_secs(*took));
            scaler.target("web").event(rise);
        }
        scaler.target("web").next_replica(offer);
        tick(&mut scaler, 10.0).reason("web").to_owned()
    };
    assert!(reason("{}", None, &[]).contains(" in 60 s"));
    assert!(reason("{}", None, &[170, 900, 180]).contains(" in 180 s"));
    assert!(reason("{}", Some(FIVE_MINUTES), &[180]).contains(" in 300 s"));
    assert!(reason(r#"{"start_up_s": 20}"#, Some(FIVE_MINUTES), &[180]).contains(" in 20 s"));
}

#[test]
fn it_goes_to_zero_when_idle_and_wakes_for_any_load() {
    let mut scaler = steady(r#"{"idle_s": 600}"#, 3);
    let counts: [u32; 60] = under(&mut scaler, 0.0);
    assert!(counts[..39].iter().all(|count| *count > 0), "{counts:?}");
    assert_eq!(counts[40..], [0; 20]);
    assert!(under::<1>(&mut scaler, 0.001)[0] >= 1);
}

#[test]
fn time_that_it_did_not_see_is_not_idle_time() {
    let mut scaler = steady(r#"{"idle_s": 600}"#, 3);
    under::<38>(&mut scaler, 0.0);
    scaler.advance(60 * ONE_MINUTE);
    assert!(under::<30>(&mut scaler, 0.0).iter().all(|count| *count > 0));
}

#[test]
fn it_goes_on_after_a_gap_or_a_clock_that_steps_back() {
    let day = Duration::from_secs(86_400);
    for back in [false, true] {
        let mut scaler = steady("{}", 40);
        under::<8>(&mut scaler, 40.0);
        scaler.set_now(if back { scaler.now() - day } else { scaler.now() + day });
        assert!(under::<40>(&mut scaler, 20.0)[39] < 30);
        assert!(under::<1>(&mut scaler, 80.0)[0] >= 80);
    }
}

#[test]
fn foreign_state_is_replaced_by_what_the_series_teaches() {
    let expected = tick(&mut steady("{}", 40), 44.0).proposals;
    let mut used = steady("{}", 40);
    tick(&mut used, 44.0);
    let length = used.state()["web"].len();
    for text in ["not base64".to_owned(), "AAAA".to_owned(), "/".repeat(length)] {
        let mut scaler = steady("{}", 40);
        scaler.set_state(&BTreeMap::from([("web", text), ("gone", String::new())]));
        assert_eq!(tick(&mut scaler, 44.0).proposals, expected);
        assert_eq!(scaler.state().len(), 1);
    }
}

#[test]
fn a_change_of_what_a_replica_serves_is_learned_anew() {
    let mut before = steady("{}", 40);
    tick(&mut before, 40.0);
    let mut after = steady(r#"{"per_replica": 4}"#, 40);
    after.set_state(&before.state());
    assert_eq!(under(&mut after, 40.0), under::<8>(&mut steady(r#"{"per_replica": 4}"#, 40), 40.0));
}

#[test]
fn any_number_of_targets_is_scaled_within_the_limit_on_state() {
    let mut scaler = TestScaler::<Forecast>::new("{}").unwrap();
    let name = |index: u32| format!("{index:0>200}");
    for index in 1..=40 {
        let load = f64::from(10 * index);
        let target = scaler.target(&name(index)).replicas(1000).metric("load", load);
        target.series("load", ONE_MINUTE, [load; 60]);
    }
    let outcome = scaler.tick().unwrap();
    for index in 1..=40 {
        assert!((10 * index..=13 * index).contains(&outcome.replicas(&name(index))), "{index}");
    }
    assert!(outcome.reason(&name(25)).contains("first 24 targets"));
    let size: usize = scaler.state().iter().map(|(name, text)| name.len() + text.len() + 6).sum();
    assert!(size < 65_000, "{size}");
}

#[test]
fn a_backlog_gets_replicas_to_clear_it_and_they_go_afterwards() {
    let mut scaler = steady("{}", 40);
    under::<8>(&mut scaler, 40.0);
    let outcome = tick(&mut scaler, 50.0);
    assert!(outcome.reason("web").contains("a backlog to clear"), "{outcome:?}");
    assert!(outcome.replicas("web") > 65, "{outcome:?}");
    assert!(under::<40>(&mut scaler, 50.0)[39] < 58);
}

#[test]
fn a_late_metric_in_percent_degrades_the_scaler_and_the_load_is_still_followed() {
    let mut scaler = steady("{}", 40);
    scaler.target("web").metric("late", 12.0);
    let outcome = tick(&mut scaler, 80.0);
    assert_eq!(outcome.unable("web"), Some("late is 12, but must be a share from 0 to 1"));
    assert!(outcome.replicas("web") > 80);
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (key, value) in [
        ("objective", "1"),
        ("objective", "0"),
        ("metric", r#""""#),
        ("late_metric", r#""""#),
        ("per_replica", "0"),
        ("start_up_s", "-1"),
        ("scale_down_delay_s", "1e9"),
        ("idle_s", "-5"),
        ("target", "5"),
    ] {
        let error = TestScaler::<Forecast>::new(format!(r#"{{"{key}": {value}}}"#)).err().unwrap();
        assert!(error.to_string().contains(key), "{error}");
    }
}
