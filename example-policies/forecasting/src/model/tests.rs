//! The model alone, a minute at a time, on replicas that take two to start.

use std::collections::VecDeque;

use super::*;

/// Uniform from 0 to 1, and the same within each minute.
fn noise(time: f64) -> f64 {
    let mut bits = ((time / MINUTE) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for shift in [30, 27] {
        bits = (bits ^ bits >> shift).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    }
    (bits >> 11) as f64 / (1_u64 << 53) as f64
}

fn noisy(time: f64) -> f64 {
    40.0 - 10.0 * (1.0 - noise(time)).ln()
}

/// A service whose requests are all late while any load is above what its replicas really do.
#[derive(Clone, Copy)]
struct Case {
    objective: f64,
    is_measured: bool,
    /// What a replica really does, and the share that is late whatever the count.
    speed: f64,
    always_late: fn(f64) -> f64,
}

const USUAL: Case = Case { objective: 0.01, is_measured: false, speed: 1.0, always_late: |_| 0.0 };
const MEASURED: Case = Case { is_measured: true, ..USUAL };

/// Each day's mean count and late share.
fn days(count: usize, case: Case, load: impl Fn(f64) -> f64) -> Vec<(f64, f64)> {
    let (mut model, mut asked) = (Model::default(), VecDeque::from([2.0 * load(0.0); 3]));
    let day = |day: usize| {
        let (mut billed, mut offered, mut missed) = (0.0, 0.0, 0.0);
        for minute in 0..1440 {
            let now = (day * 1440 + minute) as f64 * MINUTE;
            let (load, ready) = (load(now), asked.iter().copied().fold(f64::MAX, f64::min));
            let late = if load > case.speed * ready { 1.0 } else { (case.always_late)(now) };
            let step = Step {
                now,
                delay: 0.0,
                spare: 0.5,
                load,
                ready: Some(ready),
                backlog: Some(0.0),
                late: case.is_measured.then_some(late),
                tick: MINUTE,
                lead: 180.0,
                objective: case.objective,
            };
            let plan = model.step(step, &|_| Vec::new());
            let count = asked[2].min(plan.worth_keeping).max(plan.wanted);
            asked.pop_front();
            asked.push_back(count);
            billed += count / 1440.0;
            offered += load;
            missed += late * load;
        }
        (billed, missed / offered)
    };
    (0..count).map(day).collect()
}

fn mean(days: &[(f64, f64)]) -> (f64, f64) {
    let count = days.len() as f64;
    days.iter().fold((0.0, 0.0), |sum, day| (sum.0 + day.0 / count, sum.1 + day.1 / count))
}

#[test]
fn about_as_many_are_late_as_each_objective_allows() {
    let costs = [0.05, 0.01, 0.002].map(|objective| {
        let (cost, late) = mean(&days(10, Case { objective, ..USUAL }, noisy)[3..]);
        assert!((0.4 * objective..1.1 * objective).contains(&late), "{late} for {objective}");
        cost
    });
    assert!(costs[0] + 10.0 < costs[1] && costs[1] + 10.0 < costs[2], "{costs:?}");
}

#[test]
fn one_great_spike_is_not_paid_for_in_the_days_after() {
    let spike = 7.0 * DAY..7.0 * DAY + 20.0 * MINUTE;
    let days = days(14, USUAL, |time| noisy(time) * if spike.contains(&time) { 50.0 } else { 1.0 });
    let (before, after) = (mean(&days[4..7]).0, mean(&days[9..]).0);
    assert!(after < 1.2 * before, "{before} then {after}");
}

#[test]
fn headroom_for_spikes_goes_within_two_days_of_the_last() {
    let spike = |time: f64| if time < 6.0 * DAY && noise(time / 5.0) < 0.03 { 400.0 } else { 0.0 };
    let days = days(10, USUAL, |time| 40.0 + noise(time) + spike(time));
    assert!(days[5].0 > 300.0 && mean(&days[8..]).0 < 50.0, "{days:?}");
}

#[test]
fn bursts_from_nothing_get_little_more_than_their_height() {
    let burst = |time: f64| if noise(time / 10.0) < 0.15 { 90.0 + 10.0 * noise(time) } else { 0.0 };
    let (cost, late) = mean(&days(10, USUAL, burst)[5..]);
    assert!(cost < 130.0 && late < 0.015, "{cost}, {late}");
}

#[test]
fn headroom_follows_the_load_down() {
    let days = days(8, USUAL, |time| noisy(time) * if time < 5.0 * DAY { 10.0 } else { 1.0 });
    let (before, after) = (days[4].0, mean(&days[6..]));
    assert!(after.0 < 0.125 * before && after.1 < 0.015, "{before} then {after:?}");
}

#[test]
fn the_spare_half_replica_goes_only_if_nothing_is_measured_late() {
    let count = |case| days(3, case, |_| 10.55)[2].0.round();
    assert_eq!([count(USUAL), count(MEASURED)], [12.0, 11.0]);
}

#[test]
fn measured_lateness_corrects_an_overrated_replica() {
    let load = |time: f64| 40.0 + 2.0 * noise(time);
    let run = |case| mean(&days(6, Case { speed: 0.8, ..case }, load)[2..]);
    let (blind, (cost, late)) = (run(USUAL), run(MEASURED));
    assert!(blind.1 > 0.9 && late < 0.015 && cost < 57.0, "{blind:?}, then {cost} and {late}");
}

#[test]
fn lateness_that_replicas_do_not_cure_is_not_paid_for() {
    let outage = |time: f64| f64::from((2.0 * DAY..2.1 * DAY).contains(&time));
    for always_late in [|_| 0.03, outage] as [fn(f64) -> f64; 2] {
        let days = days(7, Case { always_late, ..MEASURED }, |time| 40.0 + 2.0 * noise(time));
        assert!(days.iter().all(|day| day.0 < 64.0) && mean(&days[4..]).0 < 46.0, "{days:?}");
    }
}
