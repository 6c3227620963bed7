//! The simulator as a whole, with native policies.
#![allow(clippy::unwrap_used)]

use std::sync::{Arc, Mutex};

use serde_json::json;
use trimtab_core::model::{Context, Decision, Proposal};
use trimtab_core::policy::{Call, FnPolicy};
use trimtab_core::query::{Answer, Query};
use trimtab_core::spec::Settings;
use trimtab_core::{Fault, FaultKind, Rule, Span, Timestamp};
use trimtab_harness::report;
use trimtab_harness::simulate::{
    Contender, MAX_COLUMNS, Options, Run, Simulation, SimulationError, Workload,
};
use trimtab_input::{Document, Trace};

/// A rate for each minute.
fn trace(rates: impl IntoIterator<Item = f64>) -> Trace {
    Trace::from_rates(0, 60_000, rates)
}

fn stretches(parts: &[(usize, f64)]) -> Trace {
    trace(parts.iter().flat_map(|&(minutes, rate)| vec![rate; minutes]))
}

fn workload(yaml: &str) -> Workload {
    Document::parse("workload", yaml).unwrap().deserialize().unwrap()
}

fn simulation(trace: &Trace, yaml: &str) -> Simulation {
    Simulation::new(trace, &workload(yaml)).unwrap()
}

fn propose(replicas: f64, reason: &str) -> Result<Decision, Fault> {
    let (target, reason) = ("service".into(), reason.into());
    let proposal = Proposal { target, replicas, reason, ..Proposal::default() };
    Ok(Decision::new(vec![proposal], Vec::new()))
}

fn contender(
    decide: impl Fn(Call<'_>) -> Result<Decision, Fault> + Send + Sync + 'static,
) -> Contender {
    Contender::new(FnPolicy::named("mine", decide), Settings::new())
}

fn metric(context: &Context, name: &str) -> f64 {
    let metric = context.targets[0].metrics.iter().find(|metric| metric.name == name);
    metric.unwrap().latest.unwrap().value
}

fn follow_load(call: Call<'_>) -> Result<Decision, Fault> {
    propose(metric(call.context, "load"), "following")
}

fn run(simulation: &Simulation, contender: &Contender) -> Run {
    simulation.run(contender, &Options { timeline: true, ..Options::default() }).unwrap()
}

/// What `look` makes of each call to a policy that follows the load.
fn watch<T: Send + 'static>(
    simulation: &Simulation,
    look: impl Fn(&Call<'_>) -> T + Send + Sync + 'static,
) -> Vec<T> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let shared = seen.clone();
    let watcher = contender(move |call| {
        shared.lock().unwrap().push(look(&call));
        follow_load(call)
    });
    run(simulation, &watcher);
    std::mem::take(&mut seen.lock().unwrap())
}

#[test]
fn the_future_changes_nothing_that_the_policy_sees() {
    for yaml in ["", "metric_delay: 0s", "{metric_delay: 22s, tick: 7s}"] {
        let [calm, stormy] = [0.3, 9000.0].map(|later| {
            let trace = stretches(&[(15, 0.3), (15, 0.9), (30, later)]);
            watch(&simulation(&trace, yaml), |call| (call.context.clone(), call.seed))
        });
        let parted = calm.iter().zip(&stormy).find(|(calm, stormy)| calm != stormy).unwrap();
        let Workload { metric_delay, tick, .. } = workload(yaml);
        let (now, known) = (parted.0.0.now, Timestamp(30 * 60_000) + metric_delay);
        assert!(known < now && now <= known + tick, "{yaml}: they part at {now}");
    }
}

#[test]
fn a_replica_is_billed_before_it_serves() {
    let yaml = "{concurrency: 10, initial: 1, start_up: 5m, price_per_hour: 2, carry_over: false}";
    let card = run(&simulation(&stretches(&[(60, 40.0)]), yaml), &contender(follow_load)).scorecard;
    // One replica until the first tick, then four, of which three serve from 315 s.
    assert!((card.cost - 2.0 * (15.0 + 4.0 * 3585.0) / 3600.0).abs() < 1e-9, "{card:?}");
    assert!((card.under_provisioned - 315.0 / 3600.0).abs() < 1e-9);
    assert!((card.above_capacity - 0.75 * 315.0 / 3600.0).abs() < 1e-9);
    assert!((card.timed_out - card.above_capacity).abs() < 1e-9);
    assert_eq!((card.requests.round(), card.ticks, card.scale_events), (144_000.0, 240, 1));
}

#[test]
fn the_warm_up_is_not_scored() {
    let trace = stretches(&[(30, 500.0), (30, 10.0)]);
    let simulation = simulation(&trace, "{concurrency: 10, warm_up: 40m, initial: 1}");
    let card = run(&simulation, &contender(|_| propose(3.0, ""))).scorecard;
    assert_eq!((card.replica_hours, card.ticks, card.scale_events), (1.0, 80, 0));
    assert_eq!((card.above_capacity, card.over_provisioned), (0.0, 1.0));
    assert!(card.missed < 1e-4, "{card:?}");
    // With no waiting, latency is the exponential service alone.
    assert!((card.p95_ms.unwrap() - 1000.0 * 20_f64.ln()).abs() < 1.0, "{card:?}");
}

#[test]
fn the_guard_applies_and_reversals_are_counted() {
    let trace = stretches(&[(10, 10.0), (10, 50.0), (10, 10.0), (10, 20.0)]);
    let simulation =
        simulation(&trace, "{concurrency: 10, initial: 1, max: 4, guardrails: {up: {step: 2}}}");
    let card = run(&simulation, &contender(follow_load)).scorecard;
    assert_eq!(
        (card.scale_ups, card.scale_downs, card.reversals, card.peak_replicas),
        (3, 1, 2, 4)
    );
    assert_eq!(card.rules[&Rule::Step], 1);
}

#[test]
fn the_policy_sees_replicas_readings_history_and_the_offer() {
    let trace = stretches(&[(5, 15.0), (5, 30.0)]);
    let simulation = simulation(&trace, "{concurrency: 10, initial: 2, price_per_hour: 3}");
    let seen = watch(&simulation, |call| {
        let target = || "service".to_owned();
        let queries = [
            Query::Replicas { target: target() },
            Query::Containers { target: target() },
            Query::Readings { target: target(), metric: "cpu".into(), since: None },
            Query::History { target: target(), since: Timestamp::MIN },
            Query::NextReplica { target: target() },
        ];
        let answers = queries.map(|query| (*call.queries.answer(&query).unwrap()).clone());
        (call.context.now, answers)
    });
    let at = |seconds: i64| &seen.iter().rfind(|(now, _)| now.0 == seconds * 1000).unwrap().1;
    let [Answer::Replicas(replicas), Answer::Containers(containers), ..] = at(345) else {
        panic!()
    };
    assert_eq!(
        replicas.iter().map(|replica| replica.ready).collect::<Vec<_>>(),
        [true, true, false]
    );
    assert_eq!((containers.len(), containers[2].requests[0].amount), (3, 1.0));
    let [_, _, Answer::Readings(cpu), _, Answer::NextReplica(offer)] = at(15) else { panic!() };
    assert_eq!(cpu.iter().map(|reading| reading.value).collect::<Vec<_>>(), [0.75, 0.75]);
    assert_eq!((offer.start_up, offer.price_per_hour), (Some(Span::minutes(1)), Some(3.0)));
    let [.., Answer::History(events), _] = at(600) else { panic!() };
    assert_eq!((events[0].at.0, events[0].settled), (330_000, Some(Timestamp(390_000))));
}

#[test]
fn a_workload_maps_any_name_to_a_signal() {
    let yaml = "{concurrency: 10, initial: 2, metrics: [{name: busy, signal: cpu, across: mean, factor: 100}]}";
    let busy =
        watch(&simulation(&stretches(&[(5, 15.0)]), yaml), |call| metric(call.context, "busy"));
    assert_eq!(busy, [75.0; 20]);
}

#[test]
fn a_service_scales_to_zero_and_wakes() {
    let simulation =
        simulation(&stretches(&[(5, 5.0), (10, 0.0), (5, 5.0)]), "{concurrency: 10, min: 0}");
    let policy = contender(|call| propose(metric(call.context, "ongoing_requests").min(1.0), ""));
    let card = run(&simulation, &policy).scorecard;
    assert_eq!((card.scale_downs, card.scale_ups), (1, 1));
    // Capacity is back after 90 s, when the first 60 s of arrivals have timed out.
    assert!((card.timed_out - 0.1).abs() < 1e-6, "{card:?}");
}

#[test]
fn faults_are_counted_and_a_hopeless_policy_is_stopped() {
    let simulation = simulation(&stretches(&[(600, 15.0)]), "warm_up: 1h");
    let once = contender(|call| match call.context.now {
        Timestamp(60_000) => Err(Fault::new(FaultKind::Trap, "oops")),
        _ => propose(5.0, ""),
    });
    let faults = run(&simulation, &once).scorecard.faults;
    assert_eq!((faults.count, faults.first.unwrap().at), (1, Timestamp(60_000)));
    let always = simulation.run(&contender(|_| propose(f64::NAN, "")), &Options::default());
    assert!(matches!(always, Err(SimulationError::OnlyFaults { .. })));
}

#[test]
fn no_run_that_serves_every_request_costs_less_than_the_floor() {
    // Single requests, as in a log: five in each fifth second, and none between.
    let bursts =
        Trace::from_rates(0, 1000, (0..3600).map(|it| if it % 5 == 0 { 100.0 } else { 0.0 }));
    for (yaml, replicas) in
        [("{concurrency: 10, initial: 3}", 3.0), ("{concurrency: 10, min: 3, initial: 3}", 3.0)]
    {
        let simulation = simulation(&bursts, yaml);
        let card = run(&simulation, &contender(move |_| propose(replicas, ""))).scorecard;
        assert!(card.timed_out < 1e-6 && simulation.floor().cost <= card.cost + 1e-9, "{card:?}");
    }
    let floor = |yaml| simulation(&stretches(&[(30, 5.0), (30, 45.0)]), yaml).floor();
    assert!((floor("{concurrency: 10, carry_over: false}").mean_replicas - 2.75).abs() < 1e-9);
    assert_eq!(floor("{concurrency: 10, max: 3}").above_capacity, 0.3);
}

#[test]
fn load_is_scaled_only_when_nothing_describes_the_service() {
    let scale = |rate, yaml| simulation(&stretches(&[(20, rate)]), yaml).workload().load.scale;
    assert_eq!([0.3, 50.0, 20_000.0].map(|rate| scale(rate, "")), [100.0, 1.0, 0.01].map(Some));
    assert_eq!(scale(0.3, "service_time: 2s"), Some(1.0));
    assert_eq!(scale(50.0, "load: {mean_replicas: 30}"), Some(3.0));
    assert_eq!(scale(0.0, ""), Some(1.0));
}

#[test]
fn a_bad_workload_names_its_key() {
    for (yaml, path) in [
        ("concurrency: 0", "concurrency"),
        ("{min: 5, max: 2}", "min"),
        ("tick: 0s", "tick"),
        ("warm_up: 1d", "warm_up"),
        ("price_per_hour: -1", "price_per_hour"),
        ("load: {scale: 2, mean_replicas: 3}", "load"),
        ("metrics: [{name: db_cpu}]", "metrics[0].name"),
        ("metrics: [{name: cpu, window: 7h}]", "metrics[0].window"),
    ] {
        let refused = Simulation::new(&stretches(&[(20, 1.0)]), &workload(yaml)).unwrap_err();
        assert_eq!(refused.path, path);
    }
}

#[test]
fn runs_in_parallel_equal_runs_alone() {
    let simulation = simulation(&trace((0..90).map(|minute| f64::from(10 + minute % 17))), "");
    let random = contender(|call| propose((call.seed % 9) as f64, ""));
    let contenders = [contender(follow_load), random];
    let cards = |seed| -> Vec<_> {
        let runs = simulation.run_all(&contenders, &Options { seed, ..Options::default() });
        runs.into_iter().map(|run| run.unwrap().scorecard).collect()
    };
    assert_eq!(
        cards(0),
        contenders.each_ref().map(|contender| run(&simulation, contender).scorecard)
    );
    assert_ne!(cards(0)[1], cards(1)[1]);
}

#[test]
fn a_long_timeline_is_bounded_and_keeps_its_peak() {
    let trace = stretches(&[(9000, 10.0), (1, 700.0), (9000, 10.0)]);
    let simulation = simulation(&trace, "{concurrency: 10, tick: 1m}");
    let columns =
        run(&simulation, &contender(follow_load)).targets[0].timeline.take().unwrap().columns;
    assert!(columns.len() as u64 <= MAX_COLUMNS);
    assert_eq!(columns.iter().map(|column| column.peak_load).fold(0.0, f64::max), 70.0);
    assert!(
        columns.iter().flat_map(|column| &column.decisions).any(|decision| decision.after > 40)
    );
}

#[test]
fn text_in_a_report_stays_text() {
    const HOSTILE: &str = "</script><!-- <img src=x onerror=alert(1)> {{data}}";
    let simulation = simulation(&stretches(&[(5, 15.0)]), "");
    let hostile = Contender { label: HOSTILE.into(), ..contender(|_| propose(2.0, HOSTILE)) };
    let html = report::html(HOSTILE, &simulation, &[run(&simulation, &hostile)]);
    assert!(!html.contains("<img"));
    let data = html.split_once(r#"id="data">"#).unwrap().1.split_once("</script>").unwrap().0;
    let data: serde_json::Value = serde_json::from_str(data).unwrap();
    assert_eq!([&data["title"], &data["runs"][0]["label"]], [HOSTILE; 2]);
    assert!(data["runs"][0]["reasons"].as_array().unwrap().contains(&json!(HOSTILE)));
}
