//! The queue model against a simulation of every request, and that against theory.

use std::collections::VecDeque;

use proptest::prelude::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_core::Span;

use super::outcomes::Outcomes;
use super::queue::{Departure, Queue};
use super::service::Model;
use super::{Scorecard, Workload};

/// Seconds (a multiple of 5), arrivals a second, and slots. Service takes a second on average.
type Phase = (f64, f64, usize);

#[derive(Default)]
struct Requests {
    arrived: usize,
    timed_out: usize,
    still_waiting: usize,
    waits: Vec<f64>,
    /// Of the served and the timed out.
    latencies: Vec<f64>,
    slow: usize,
}

const OBJECTIVE: f64 = 5.0;

/// Poisson arrivals and exponential service, one event at a time.
fn each_request(phases: &[Phase], timeout: f64, seed: u64) -> Requests {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let mut exponential = |rate: f64| -(1.0 - random.random::<f64>()).ln() / rate;
    let (mut seen, mut queue) = (Requests::default(), VecDeque::<f64>::new());
    // When each slot is free, soonest first.
    let (mut now, mut free_at) = (0.0, VecDeque::<f64>::new());
    for &(seconds, rate, slots) in phases {
        let end = now + seconds;
        // The idlest slots go first, and finish what they hold.
        free_at.drain(..free_at.len().saturating_sub(slots));
        free_at.iter_mut().for_each(|at| *at = at.max(now));
        (free_at.len()..slots).for_each(|_| free_at.push_front(now));
        loop {
            now += exponential(rate);
            if now >= end {
                break;
            }
            seen.arrived += 1;
            queue.push_back(now);
        }
        now = end;
        while let Some(&arrived) = queue.front() {
            let start = free_at.front().map_or(f64::INFINITY, |free| free.max(arrived));
            if start.min(arrived + timeout) >= end {
                break;
            }
            queue.pop_front();
            if start > arrived + timeout {
                seen.timed_out += 1;
                seen.latencies.push(timeout);
                continue;
            }
            let done = start + exponential(1.0);
            free_at.pop_front();
            free_at.insert(free_at.partition_point(|at| *at < done), done);
            seen.waits.push(start - arrived);
            seen.latencies.push(done - arrived);
            seen.slow += usize::from(done - arrived > OBJECTIVE);
        }
    }
    seen.still_waiting = queue.len();
    seen.latencies.sort_by(f64::total_cmp);
    seen
}

struct Modelled {
    card: Scorecard,
    left: f64,
    still_waiting: f64,
    queued_seconds: f64,
}

fn model(phases: &[Phase], timeout: f64) -> Modelled {
    let [latency_objective, queue_timeout] =
        [OBJECTIVE, timeout].map(|it| Some(Span((it * 1e3) as u64)));
    let workload = Workload { latency_objective, queue_timeout, ..Workload::default() };
    let Model::Plain(regime) = Model::of(&workload) else { unreachable!() };
    let mut outcomes = Outcomes::new(&workload);
    let mut queue = Queue::new(1.0, timeout, 0.0, 0.0);
    let (mut now, mut left, mut queued_seconds) = (0.0, 0.0, 0.0);
    for &(seconds, rate, slots) in phases {
        for _ in 0..(seconds / 5.0) as usize {
            now += 5.0;
            let mut depart = |departure: Departure| {
                left += departure.count;
                outcomes.add(departure, &regime, departure.count > 0.0);
            };
            queued_seconds += queue.advance(now, rate, slots as f64, 1.0, &mut depart).queued;
        }
    }
    let still_waiting = queue.waiting().map(|waiting| waiting.count).sum();
    Modelled { card: outcomes.score(Scorecard::default()), left, still_waiting, queued_seconds }
}

#[track_caller]
fn assert_near(what: &str, actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{what}: {actual}, expected {expected}");
}

/// Shares agree within 0.02; percentiles within 10%, and the time spent queueing within 15%.
#[track_caller]
fn assert_agree(phases: &[Phase], timeout: f64) {
    let (real, modelled) = (each_request(phases, timeout, 7), model(phases, timeout));
    let finished = real.latencies.len() as f64;
    let missed = (real.slow + real.timed_out) as f64 / finished;
    assert_near("missed", modelled.card.missed, missed, 0.02);
    let timed_out = real.timed_out as f64 / finished;
    assert_near("timed out", modelled.card.timed_out, timed_out, 0.02);
    let Scorecard { p50_ms, p95_ms, p99_ms, .. } = modelled.card;
    for (quantile, millis) in [(0.5, p50_ms), (0.95, p95_ms), (0.99, p99_ms)] {
        let expected = real.latencies[(finished * quantile) as usize];
        let actual = millis.unwrap() / 1000.0;
        assert_near(&format!("quantile {quantile}"), actual, expected, 0.1 * expected);
    }
    let queued = real.waits.iter().sum::<f64>() + real.timed_out as f64 * timeout;
    assert_near("queueing", modelled.queued_seconds, queued, 0.15 * queued + 1e-3);
}

#[test]
fn the_per_request_simulation_matches_erlang_c() {
    for (slots, load) in [(1, 0.5), (4, 3.0), (20, 16.0)] {
        let term = |n: usize| (1..=n).map(|k| load / k as f64).product::<f64>();
        let full = term(slots) * slots as f64 / (slots as f64 - load);
        let erlang_c = full / (full + (0..slots).map(term).sum::<f64>());
        let waits = each_request(&[(300_000.0 / load, load, slots)], 1e9, 1).waits;
        let count = waits.len() as f64;
        let waited = waits.iter().filter(|wait| **wait > 0.0).count() as f64;
        assert_near("chance of waiting", waited / count, erlang_c, 0.015);
        let mean = erlang_c / (slots as f64 - load);
        assert_near("mean wait", waits.iter().sum::<f64>() / count, mean, 0.1 * mean);
    }
}

#[test]
fn the_per_request_simulation_loses_no_request() {
    let seen = each_request(&[(100.0, 50.0, 20), (50.0, 10.0, 60), (20.0, 30.0, 0)], 10.0, 1);
    assert!(seen.timed_out > 0 && seen.still_waiting > 0);
    assert_eq!(seen.arrived, seen.waits.len() + seen.timed_out + seen.still_waiting);
    assert_near("arrivals", seen.arrived as f64, 6100.0, 300.0);
}

#[test]
fn agrees_below_saturation() {
    assert_agree(&[(200_000.0, 0.7, 1)], 30.0);
    assert_agree(&[(30_000.0, 8.0, 10)], 30.0);
    assert_agree(&[(6000.0, 90.0, 100)], 30.0);
}

#[test]
fn agrees_when_chance_alone_causes_time_outs() {
    assert_agree(&[(40_000.0, 3.6, 4)], 3.0);
    assert_agree(&[(10_000.0, 10.0, 10)], 4.0);
}

#[test]
fn agrees_in_overload() {
    assert_agree(&[(1000.0, 150.0, 100)], 10.0);
    assert_agree(&[(5000.0, 20.0, 10)], 10.0);
    // Just above capacity, with few slots and little or no patience.
    assert_agree(&[(40_000.0, 4.4, 4)], 3.0);
    assert_agree(&[(20_000.0, 5.1, 5)], 0.0);
}

#[test]
fn agrees_when_a_backlog_builds_and_drains() {
    assert_agree(&[(120.0, 60.0, 100), (60.0, 130.0, 100), (120.0, 60.0, 100)].repeat(10), 30.0);
}

#[test]
fn agrees_when_capacity_changes() {
    assert_agree(&[(60.0, 100.0, 50), (60.0, 100.0, 200), (120.0, 100.0, 120)].repeat(10), 20.0);
    // From no replica at all.
    assert_agree(&[(40.0, 20.0, 0), (80.0, 20.0, 50)].repeat(40), 30.0);
}

proptest! {
    #[test]
    fn the_model_loses_no_request(
        phases in prop::collection::vec((1..6_u8, prop_oneof![Just(0.0), Just(10.0), 0.0..1e6], 0..30_usize), 1..20),
        timeout in prop_oneof![Just(0.0), Just(5.0), 0.0..100.0],
        light in any::<bool>(),
    ) {
        let phase = |&(steps, rate, slots): &(u8, f64, usize)| {
            (f64::from(steps) * 5.0, if light { rate % 40.0 } else { rate }, slots)
        };
        let phases: Vec<Phase> = phases.iter().map(phase).collect();
        let arrived: f64 = phases.iter().map(|(seconds, rate, _)| seconds * rate).sum();
        let modelled = model(&phases, timeout);
        let found = modelled.left + modelled.still_waiting;
        prop_assert!((found - arrived).abs() <= 1e-6 * arrived.max(1.0), "{found} of {arrived}");
        prop_assert!(modelled.queued_seconds >= 0.0 && modelled.card.missed >= 0.0);
    }
}
