//! The model of an LLM server against a simulation of every request and every step.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_core::model::Decision;
use trimtab_core::policy::FnPolicy;
use trimtab_input::trace::Tokens as TraceTokens;
use trimtab_input::{Document, Trace, TraceOptions};

use super::*;
use crate::simulate::{Contender, Options, Scorecard, Simulation, Workload};

const TIMEOUT: f64 = 60.0;

#[derive(Clone, Copy, Default)]
struct Request {
    arrived: f64,
    input: f64,
    output: f64,
    generated: f64,
    first_token: Option<f64>,
}

impl Request {
    fn cached(&self) -> f64 {
        self.input + self.generated
    }
}

#[derive(Clone, Default)]
struct Replica {
    /// When what it is doing ends. None while it is idle.
    until: Option<f64>,
    prefilling: bool,
    prompts: VecDeque<Request>,
    running: Vec<Request>,
}

impl Replica {
    fn held(&self) -> usize {
        self.prompts.len() + self.running.len()
    }

    fn cached(&self) -> f64 {
        self.prompts.iter().chain(&self.running).map(Request::cached).sum()
    }

    fn begin(&mut self, now: f64, server: &Server) {
        self.prefilling = !self.prompts.is_empty();
        let took = match self.prompts.front() {
            Some(next) => server.prefill_overhead + server.prefill_per_token * next.cached(),
            None => {
                let by_request = server.step_per_request * self.running.len() as f64;
                server.step + by_request + server.step_per_cached * self.cached()
            }
        };
        self.until = (self.held() > 0).then_some(now + took);
    }
}

/// Each request's time to first token and between tokens. One that timed out has no second.
fn each_request(requests: &[Request], server: &Server, count: usize) -> Vec<(f64, Option<f64>)> {
    let (mut replicas, mut queue) = (vec![Replica::default(); count], VecDeque::<Request>::new());
    let (mut arrivals, mut seen) = (requests.iter().peekable(), Vec::new());
    loop {
        let ending = replicas
            .iter_mut()
            .filter_map(|it| Some((it.until?, it)))
            .min_by(|a, b| a.0.total_cmp(&b.0));
        let arrival = arrivals.next_if(|it| ending.as_ref().is_none_or(|(at, _)| it.arrived < *at));
        let now = match (arrival, ending) {
            (None, None) => return seen,
            (Some(request), _) => {
                queue.push_back(*request);
                request.arrived
            }
            (None, Some((now, replica))) => {
                replica.until = None;
                if replica.prefilling {
                    let mut request = replica.prompts.pop_front().unwrap();
                    request.first_token.get_or_insert(now);
                    replica.running.push(request);
                } else {
                    replica.running.iter_mut().for_each(|request| request.generated += 1.0);
                }
                for done in replica.running.extract_if(.., |it| it.generated >= it.output) {
                    let first = done.first_token.unwrap();
                    seen.push((first - done.arrived, Some((now - first) / done.output)));
                }
                // A full cache sends the newest back, to be computed again.
                while replica.cached() > server.cache && replica.running.len() > 1 {
                    queue.push_front(replica.running.pop().unwrap());
                }
                now
            }
        };
        while let Some(next) = queue.front().copied() {
            let has_room = |it: &&mut Replica| {
                it.held() == 0
                    || ((it.held() as f64) < server.max_batch
                        && it.cached() + next.cached() <= server.cache)
            };
            match replicas.iter_mut().filter(has_room).min_by_key(|it| it.held()) {
                _ if next.first_token.is_none() && now - next.arrived > TIMEOUT => {
                    seen.push((TIMEOUT, None))
                }
                Some(replica) => replica.prompts.push_back(next),
                None => break,
            }
            queue.pop_front();
        }
        replicas.iter_mut().filter(|it| it.until.is_none()).for_each(|it| it.begin(now, server));
    }
}

fn modelled(trace: &Trace, workload: &Workload) -> Scorecard {
    let holds = FnPolicy::named("holds", |_| Ok(Decision::new(Vec::new(), Vec::new())));
    let simulation = Simulation::new(trace, workload).unwrap();
    simulation
        .run(&Contender::new(holds, Default::default()), &Options::default())
        .unwrap()
        .scorecard
}

/// For each figure: its name, what every request gave, and what the model gave.
fn compared(
    requests: &[Request],
    trace: &Trace,
    llm: &str,
    count: usize,
) -> Vec<(&'static str, f64, f64)> {
    let yaml = format!("{{ llm: {llm}, min: {count}, max: {count}, queue_timeout: 60s }}");
    let workload = Workload::from_document(&Document::parse("", &yaml).unwrap()).unwrap();
    let llm = workload.llm.as_ref().unwrap();
    let seen = each_request(requests, &llm.server(TIMEOUT), count);
    assert_eq!(seen.len(), requests.len());
    let quantile = |mut values: Vec<f64>, quantile: f64| {
        values.sort_by(f64::total_cmp);
        1000.0 * values[(values.len() as f64 * quantile) as usize]
    };
    let first = |share| quantile(seen.iter().map(|it| it.0).collect(), share);
    let between = |share| quantile(seen.iter().filter_map(|it| it.1).collect(), share);
    let [ttft, tbt] = [llm.ttft_objective(), llm.tbt_objective()].map(Span::as_secs_f64);
    let missed = seen.iter().filter(|it| it.0 > ttft || it.1.is_none_or(|gap| gap > tbt)).count();
    let card = modelled(trace, &workload);
    let tokens = card.tokens.unwrap();
    vec![
        ("missed", missed as f64 / seen.len() as f64, card.missed),
        ("ttft p50", first(0.5), tokens.ttft_p50_ms.unwrap()),
        ("ttft p95", first(0.95), tokens.ttft_p95_ms.unwrap()),
        ("tbt p50", between(0.5), tokens.tbt_p50_ms.unwrap()),
        ("tbt p95", between(0.95), tokens.tbt_p95_ms.unwrap()),
    ]
}

/// The bounds that docs/simulate-llm.md states. Returns the figures that are outside them.
fn disagreements(figures: &[(&'static str, f64, f64)]) -> Vec<String> {
    let is_off = |(name, real, model): &&(&str, f64, f64)| match *name {
        "missed" => (model - real).abs() > 0.02 && !(0.6..1.6).contains(&(model / real)),
        // At the edge of overload, a few percent of capacity decide how long a backlog gets.
        "ttft p95" if *real > 5000.0 => !(0.25..1.6).contains(&(model / real)),
        "ttft p50" | "ttft p95" => !(0.67..1.6).contains(&(model / real)),
        _ => (model / real - 1.0).abs() > 0.2,
    };
    figures.iter().filter(is_off).map(|figure| format!("{figure:?}")).collect()
}

/// Poisson arrivals at each minute's rate, with exponential prompts and outputs of a gamma shape.
fn generated(rates: &[f64], mix: Mix) -> (Vec<Request>, Trace) {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut exponential = |mean: f64| -(1.0 - random.random::<f64>()).ln() * mean;
    let (mut requests, mut arrived) = (Vec::new(), 0.0);
    while let Some(rate) = rates.get((arrived / 60.0) as usize) {
        arrived += exponential(1.0 / rate);
        let output = (exponential(mix.output / 2.0) + exponential(mix.output / 2.0)).ceil();
        requests.push(Request {
            arrived,
            input: exponential(mix.input),
            output,
            ..Request::default()
        });
    }
    let mut trace = Trace::from_rates(0, 60_000, rates.iter().copied());
    let [input, output] = [mix.input, mix.output].map(|mean| vec![mean; rates.len()]);
    trace.tokens = Some(TraceTokens { input, output });
    (requests, trace)
}

#[test]
fn agrees_from_light_load_to_overload() {
    let (chat, summaries) =
        (Mix { input: 1000.0, output: 200.0 }, Mix { input: 4000.0, output: 100.0 });
    let surge = [[6.0; 6], [16.0, 16.0, 6.0, 6.0, 6.0, 6.0]].concat().repeat(2);
    let mut found = Vec::new();
    for (profile, count, rates, mix) in [
        ("llama2-70b-h100x4", 3, vec![3.0; 20], chat),
        ("llama2-70b-h100x4", 3, vec![9.0; 20], chat),
        ("llama2-70b-h100x4", 3, vec![20.0; 20], chat),
        ("llama2-70b-h100x4", 3, surge, chat),
        ("llama2-70b-h100x8", 4, vec![5.0; 20], summaries),
        // Here the cache fills before the batch does.
        ("llama2-70b-h100x2", 2, vec![1.0; 30], Mix { input: 2000.0, output: 400.0 }),
        ("llama2-70b-h100x2", 2, vec![3.0; 20], Mix { input: 2000.0, output: 400.0 }),
    ] {
        let (requests, trace) = generated(&rates, mix);
        let figures = compared(&requests, &trace, &format!("{{ profile: {profile} }}"), count);
        eprintln!("{profile} {count} {} {figures:.3?}", rates[0]);
        found.extend(disagreements(&figures));
    }
    assert_eq!(found, [""; 0]);
}

#[test]
#[ignore = "needs Azure's LLM trace of 2023 (conversations): set TRIMTAB_AZURE_TRACE to that file"]
fn agrees_on_azures_trace() {
    let path = std::env::var("TRIMTAB_AZURE_TRACE").unwrap();
    let text = std::fs::read_to_string(&path).unwrap();
    let request = |line: &str| {
        let fields: Vec<f64> =
            line[11..].split([':', ',']).map(|it| it.trim().parse().unwrap()).collect();
        let arrived = 3600.0 * fields[0] + 60.0 * fields[1] + fields[2];
        Request { arrived, input: fields[3], output: fields[4].max(1.0), ..Request::default() }
    };
    let requests: Vec<_> = text.lines().skip(1).map(request).collect();
    let trace = Trace::read(&path, &TraceOptions::default()).unwrap();
    let mut found = Vec::new();
    for (profile, count) in [
        ("h100x4", 1),
        ("h100x4", 2),
        ("h100x4", 3),
        ("h100x4", 6),
        ("a100x4", 4),
        ("h100x2", 3),
        ("h100x2", 4),
        ("a100x2", 7),
        ("a100x2", 8),
    ] {
        let figures =
            compared(&requests, &trace, &format!("{{ profile: llama2-70b-{profile} }}"), count);
        eprintln!("{profile} {count} {figures:.3?}");
        found.extend(disagreements(&figures));
    }
    assert_eq!(found, [""; 0]);
}
