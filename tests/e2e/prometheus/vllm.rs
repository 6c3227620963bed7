//! The guide docs/vllm.md, on a Prometheus that has two days of a model's past.

use std::fmt::Write;

use trimtab_core::Span;
use trimtab_platforms::Clock;

use super::{Prometheus, write_past};
use crate::namespace::isolated;
use crate::support::server::{Server, eventually};
use crate::support::{Scratch, run, yaml_blocks};

/// The namespace has no other user.
const ADDRESS: &str = "127.0.0.1:9090";
/// More than one page of a query.
const HOURS: u64 = 48;

/// 6 requests a second in four hours of every six, on 5 replicas all the time. It ends busy.
fn past() -> String {
    let start = Clock::system().now().floor(Span::seconds(30)) - Span::hours(HOURS);
    let model = r#"model_name="chat""#;
    let mut text = String::new();
    for (series, for_each_request, constant) in [
        (r#"http_requests_total{route="chat"}"#.to_owned(), 1.0, 0.0),
        (format!("vllm:request_success_total{{{model}}}"), 1.0, 0.0),
        (format!("vllm:prompt_tokens_total{{{model}}}"), 1000.0, 0.0),
        (format!("vllm:generation_tokens_total{{{model}}}"), 200.0, 0.0),
        (format!("vllm:time_to_first_token_seconds_count{{{model}}}"), 1.0, 0.0),
        (format!(r#"vllm:time_to_first_token_seconds_bucket{{{model},le="5.0"}}"#), 0.999, 0.0),
        (format!("vllm:num_requests_running{{{model}}}"), 0.0, 45.0),
        (format!("vllm:num_requests_waiting{{{model}}}"), 0.0, 0.0),
        (format!("vllm:kv_cache_usage_perc{{{model}}}"), 0.0, 0.1),
        (r#"kube_deployment_spec_replicas{namespace="llm",deployment="chat"}"#.into(), 0.0, 5.0),
    ] {
        let mut requests = 0.0;
        // The last samples are ahead, so that they are fresh while the test runs.
        for step in 0..HOURS * 120 + 20 {
            let is_busy = step / 120 % 6 >= 2 || step >= HOURS * 120;
            requests += if is_busy { 6.0 * 30.0 } else { 0.0 };
            let (value, at) =
                (constant + for_each_request * requests, start + Span::seconds(30 * step));
            writeln!(text, "{series} {value} {}", at.0 / 1000).unwrap();
        }
    }
    text
}

#[test]
#[ignore = "needs Prometheus: run `cargo xtask e2e prometheus`"]
fn the_guide_goes_from_prometheus_to_a_report_and_a_scaler() {
    let name = "prometheus::vllm::the_guide_goes_from_prometheus_to_a_report_and_a_scaler";
    isolated(name, |_| follow_the_guide());
}

fn follow_the_guide() {
    let (scratch, url) = (Scratch::new(), format!("http://{ADDRESS}"));
    let [config, workload, _] = &yaml_blocks("docs/vllm.md")[..] else { panic!("three files") };
    let config =
        config.replace("http://prometheus:9090", &url).replace("kubernetes: {}", "simulated: {}");
    let config = config.replace("        resource: llm/deployment/chat\n", "");
    let config = scratch.write("trimtab.yaml", config.replace("dry_run: true", "tick: 15s"));
    let (workload, report) = (scratch.write("workload.yaml", workload), scratch.path("week.html"));
    let compare = |more: &[&str]| {
        let words = ["compare", "--scaler", &config, "--workload", &workload, "--prometheus", &url];
        run(&[&words, more].concat())
    };
    compare(&[]).exits(2).says("refused");

    write_past(&scratch, past());
    let _prometheus = Prometheus::start(&scratch, ADDRESS, "127.0.0.1:9091");
    eventually("Prometheus", || (compare(&["--since", "20m"]).code == Some(0)).then_some(()));
    compare(&["--query", "nothing"]).exits(2).says("has no value");
    compare(&["--query", r#"{model_name="chat"}"#]).exits(2).says("add them up with sum()");
    let result = compare(&["--json", "--report", &report]).exits(0).json();
    let (actual, chat) = (&result["actual"], &result["runs"][0]);
    let figure = |run: &serde_json::Value, key: &str| run["scorecard"][key].as_f64().unwrap();
    let near = |value: f64, expected: f64| (value / expected - 1.0).abs() < 0.01;
    assert!(near(figure(actual, "requests"), 6.0 * 3600.0 * 32.0), "{result}");
    assert!(near(figure(actual, "cost"), 5.0 * 16.0 * HOURS as f64), "{result}");
    assert!(figure(chat, "cost") < 0.7 * figure(actual, "cost"), "{result}");
    assert!(figure(chat, "missed") < 0.03 && figure(chat, "ttft_p95_ms") < 5000.0, "{result}");
    assert!(std::fs::read_to_string(&report).unwrap().contains(r#""actual""#));

    let data = scratch.path("journal");
    let live = std::fs::read_to_string(&config).unwrap().replace("tick: 15s", "tick: 1s");
    let _server = Server::serve(&scratch.write("live.yaml", live), &data, &[]);
    let status = || run(&["status", "chat", "--data-dir", &data, "--json"]).json();
    eventually("every metric", || (status()["health"] == "ok").then_some(()));
    run(&["explain", "chat", "--data-dir", &data]).says("learning what a replica can do");
}
