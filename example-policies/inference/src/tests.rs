use std::collections::VecDeque;
use std::time::Duration;

use trimtab_sdk::testing::{Outcome, TestScaler};

use super::*;

/// A server whose step takes 30 ms and 0.3 ms for each request, and which reads 10,000 tokens a second.
#[derive(Clone, Copy)]
struct Server {
    input: f64,
    output: f64,
    max_batch: f64,
    cache_tokens: f64,
    step: f64,
}

const CHAT: Server =
    Server { input: 1000.0, output: 200.0, max_batch: 32.0, cache_tokens: 1e6, step: 0.03 };

impl Server {
    fn work(self) -> f64 {
        self.input / 1e4 + 0.0003 * self.output
    }

    fn most(self) -> f64 {
        let batch = self.max_batch.min(self.cache_tokens / (self.input + self.output));
        1.0 / (self.work() + self.step * self.output / batch)
    }

    /// Sets the metrics, and returns the time between tokens.
    fn serve(self, scaler: &mut TestScaler<Inference>, name: &str, rate: f64) -> f64 {
        let target = scaler.target(name);
        let ready = f64::from(target.get().ready);
        if ready == 0.0 {
            METRICS.iter().for_each(|metric| _ = target.missing_metric(metric));
            return 0.0;
        }
        let served = rate.min(ready * self.most());
        let between = self.step / (1.0 - self.work() * served / ready);
        let running = served * self.output * between;
        let cache = running * (self.input + self.output) / self.cache_tokens;
        let values = [
            running,
            60.0 * (rate - served),
            cache,
            served * self.input,
            served * self.output,
            served,
        ];
        METRICS.iter().zip(values).for_each(|(metric, value)| _ = target.metric(metric, value));
        between
    }

    fn run(self, scaler: &mut TestScaler<Inference>, rate: f64, minutes: u32) -> Outcome {
        // Replicas take three minutes to start.
        let mut asked = VecDeque::from([scaler.target("model").get().ready; 12]);
        let tick = |_| {
            asked.pop_front();
            asked.push_back(scaler.target("model").get().desired);
            scaler.target("model").ready(*asked.iter().min().unwrap());
            self.serve(scaler, "model", rate);
            if scaler.target("model").get().has_metric("arrivals") {
                scaler.target("model").metric("arrivals", rate);
            }
            scaler.tick().unwrap()
        };
        (0..4 * minutes).map(tick).reduce(|_, last| last).unwrap()
    }

    /// How many times the replicas that the rate needs it has after half a day.
    fn settles_at(self, scaler: &mut TestScaler<Inference>, rate: f64) -> (f64, String) {
        let outcome = self.run(scaler, rate, 720);
        (f64::from(outcome.replicas("model")) * self.most() / rate, outcome.reason("model").into())
    }
}

fn scaler(settings: &str, replicas: u32) -> TestScaler<Inference> {
    let mut settings: serde_json::Value = settings.parse().unwrap();
    settings["start_up_s"] = 180.into();
    let mut scaler = TestScaler::new(settings).unwrap();
    scaler.set_tick(Duration::from_secs(15)).target("model").replicas(replicas);
    scaler
}

#[test]
fn it_finds_what_the_load_needs_from_too_few_replicas_or_too_many() {
    for replicas in [2, 300] {
        let (margin, reason) = CHAT.settles_at(&mut scaler("{}", replicas), 100.0);
        assert!((1.0..1.2).contains(&margin), "from {replicas}: {margin}, {reason}");
        assert!(reason.contains("1000 tokens in and 200 out"), "{reason}");
    }
}

#[test]
fn a_light_load_ends_on_two_replicas_at_most_and_never_grows_the_fleet() {
    for (rate, replicas) in [(0.02, 1), (0.5, 20), (1.5, 3)] {
        let mut scaler = scaler("{}", replicas);
        assert!(CHAT.run(&mut scaler, rate, 5).replicas("model") <= replicas, "{rate}");
        let outcome = CHAT.run(&mut scaler, rate, 360);
        assert!(outcome.replicas("model") <= replicas.min(2), "{outcome:?}");
    }
}

#[test]
fn it_follows_the_mix_to_a_limit_that_it_has_not_met() {
    let (server, mut scaler) = (Server { cache_tokens: 60_000.0, ..CHAT }, scaler("{}", 50));
    server.settles_at(&mut scaler, 100.0);
    let documents = Server { input: 6000.0, ..server };
    let outcome = documents.run(&mut scaler, 100.0, 60);
    let margin = f64::from(outcome.replicas("model")) * documents.most() / 100.0;
    assert!((1.0..1.6).contains(&margin), "{margin}, {outcome:?}");
}

#[test]
fn it_follows_a_change_to_a_slower_model() {
    let mut scaler = scaler("{}", 50);
    CHAT.settles_at(&mut scaler, 100.0);
    let slower = Server { step: 0.06, ..CHAT };
    let outcome = slower.run(&mut scaler, 100.0, 30);
    assert!(f64::from(outcome.replicas("model")) * slower.most() > 100.0, "{outcome:?}");
    let (margin, reason) = slower.settles_at(&mut scaler, 100.0);
    assert!((1.0..1.25).contains(&margin), "{margin}, {reason}");
}

#[test]
fn a_strict_time_between_tokens_keeps_batches_short() {
    let (server, mut scaler) =
        (Server { max_batch: 256.0, ..CHAT }, scaler(r#"{"tbt_s": 0.06}"#, 20));
    let (_, reason) = server.settles_at(&mut scaler, 100.0);
    let between = server.serve(&mut scaler, "model", 100.0);
    assert!((0.038..0.05).contains(&between) && reason.ends_with("tbt_s"), "{between}, {reason}");
}

#[test]
fn it_goes_to_zero_and_wakes_at_the_size_that_it_learned() {
    let mut scaler = scaler(r#"{"idle_s": 600}"#, 50);
    scaler.target("model").metric("arrivals", 100.0);
    CHAT.settles_at(&mut scaler, 100.0);
    assert!(CHAT.run(&mut scaler, 0.0, 9).replicas("model") > 0);
    let asleep = CHAT.run(&mut scaler, 0.0, 120);
    assert_eq!((asleep.replicas("model"), asleep.unable("model")), (0, None));
    scaler.target("model").metric("arrivals", 30.0);
    assert!(f64::from(scaler.tick().unwrap().replicas("model")) * CHAT.most() > 30.0);
}

#[test]
fn without_arrivals_it_keeps_a_replica_and_says_so_at_zero() {
    assert_eq!(CHAT.run(&mut scaler("{}", 3), 0.0, 120).replicas("model"), 1);
    let outcome = CHAT.run(&mut scaler("{}", 0), 5.0, 1);
    assert!(outcome.unable("model").unwrap().contains("nothing can wake it"));
}

#[test]
fn a_missing_or_wrong_metric_degrades_the_scaler() {
    let mut scaler = scaler("{}", 50);
    scaler.target("model").bounds(50, 50);
    CHAT.run(&mut scaler, 100.0, 10);
    scaler.target("model").missing_metric("waiting");
    assert_eq!(scaler.tick().unwrap().unable("model"), Some("holding: waiting is missing"));
    scaler.target("model").metric("waiting", 0.0).metric("kv_cache", 900.0);
    assert!(scaler.tick().unwrap().unable("model").unwrap().contains("one share from 0 to 1"));
}

#[test]
fn the_decode_pool_grows_with_the_prefill_pool_before_its_own_load_does() {
    let mut scaler = TestScaler::<Inference>::new("{}").unwrap();
    scaler.set_tick(Duration::from_secs(15)).target("prefill").replicas(10);
    scaler.target("decode").replicas(30);
    let mut tick = |offered: f64| {
        let prefill = [5.0, 0.0, 0.01, 50_000.0, 50.0, 50.0];
        let target = scaler.target("prefill").metric("arrivals", offered);
        METRICS.iter().zip(prefill).for_each(|(metric, value)| _ = target.metric(metric, value));
        Server { input: 1.0, ..CHAT }.serve(&mut scaler, "decode", 50.0);
        let outcome = scaler.tick().unwrap();
        ["prefill", "decode"].map(|name| outcome.replicas(name))
    };
    let before = (0..2000).map(|_| tick(50.0)).reduce(|_, last| last).unwrap();
    let after = tick(150.0);
    assert!(
        before[0] <= 7 && after[0] >= 15 && after[1] >= 5 * before[1] / 2,
        "{before:?}, {after:?}"
    );
}

#[test]
fn the_state_of_the_most_targets_fits_its_limit() {
    let mut scaler = TestScaler::<Inference>::new("{}").unwrap();
    let name = |index: usize| format!("{index:0>200}");
    for index in 0..=REMEMBERED {
        scaler.target(&name(index)).replicas(5);
        CHAT.serve(&mut scaler, &name(index), 10.0);
    }
    assert!(scaler.tick().unwrap().unable(&name(REMEMBERED)).unwrap().contains("split the scaler"));
    let size: usize = scaler.state().iter().map(|(name, text)| name.len() + text.len() + 6).sum();
    assert!(size < 65_000, "{size}");
}
