//! The `prometheus` source against a real Prometheus, which scrapes an exporter of the test's.

mod backfill;
mod dialects;
mod vllm;

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use serde_json::json;
use tokio::runtime::Runtime;
use trimtab_core::metric::MetricState;
use trimtab_core::spec::MetricSpec;
use trimtab_platforms::{Clock, Connect, Source, SourceConfig};

use crate::namespace::isolated;
use crate::support::{Ran, Scratch};
use crate::wait::wait_for;

struct Prometheus(Child);

/// The program that this variable names.
fn program(variable: &str) -> Command {
    let mut command = Command::new(std::env::var_os(variable).expect("run `cargo xtask e2e`"));
    command.env_clear().stdin(Stdio::null());
    command
}

/// Gives the file's path.
fn scrape_config(scratch: &Scratch, exporter: &str) -> String {
    let targets = json!([{ "targets": [exporter] }]);
    let job = json!({ "job_name": "shop", "honor_timestamps": true, "static_configs": targets });
    let config = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] });
    scratch.write("prometheus.yaml", config.to_string())
}

impl Prometheus {
    fn start(scratch: &Scratch, address: &str, exporter: &str) -> Self {
        Self::run(program("TRIMTAB_E2E_PROMETHEUS"), scratch, address, exporter)
    }

    fn run(mut command: Command, scratch: &Scratch, address: &str, exporter: &str) -> Self {
        command.args(["--log.level=warn", "--web.listen-address", address]);
        command.args(["--config.file", &scrape_config(scratch, exporter)]);
        Self(command.args(["--storage.tsdb.path", &scratch.path("data")]).spawn().unwrap())
    }
}

/// Gives the Prometheus that starts in `scratch` this past, which is in OpenMetrics' text.
fn write_past(scratch: &Scratch, text: String) {
    let mut command = program("TRIMTAB_E2E_PROMTOOL");
    command.args(["tsdb", "create-blocks-from", "--max-block-duration=54h", "openmetrics"]);
    Ran::of(command.args([scratch.write("past.txt", text + "# EOF\n"), scratch.path("data")]))
        .exits(0);
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Gives its address. The pod `c` is stuck: its one sample is three minutes old. Each line of
/// `more` is served too, with that sample's time in place of `OLD`.
fn exporter(runtime: &Runtime, healthy: Arc<AtomicBool>, more: &str) -> String {
    let clock = Clock::system();
    let gauges =
        format!("load{{pod=\"a\"}} 2\nload{{pod=\"b\"}} 5\nload{{pod=\"c\"}} 90 OLD\n{more}");
    let gauges = gauges.replace("OLD", &(clock.origin().0 - 180_000).to_string());
    let page = async move || {
        let page = format!("{gauges}done_total {}\n", clock.now().0);
        let page = ([(CONTENT_TYPE, "text/plain; version=0.0.4")], page);
        healthy.load(Ordering::Relaxed).then_some(page).ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
    address
}

fn source(address: &str) -> Arc<dyn Source> {
    let config = json!({ "prometheus": { "address": format!("http://{address}") } });
    let config: SourceConfig = serde_json::from_value(config).unwrap();
    config.connect(Connect { clock: Clock::system(), folder: Path::new("") }).unwrap()
}

fn metric(query: &str, label: Option<&str>) -> MetricSpec {
    let (query, replica_label) = (Some(query.into()), label.map(Into::into));
    MetricSpec { query, replica_label, ..MetricSpec::unwindowed("load") }
}

/// Whether what a policy would see now, or why it would see nothing, has `expected` in it.
async fn gives(source: &dyn Source, spec: MetricSpec, expected: &str) -> Result<(), String> {
    let measured = source.probe("", &spec).map_err(|it| it.to_string())?.measure().await;
    let (mut metric, now) = (MetricState::new(spec), Clock::system().now());
    metric.record(now, measured);
    let seen = format!("{:?}", metric.latest(now).map(|sample| sample.value));
    assert!(!seen.contains("127.0.0.1"), "{seen}");
    seen.contains(expected).then_some(()).ok_or(seen)
}

#[test]
#[ignore = "needs Prometheus: run `cargo xtask e2e prometheus`"]
fn only_a_sound_and_fresh_answer_is_a_value() {
    isolated("prometheus::only_a_sound_and_fresh_answer_is_a_value", |_| ask_everything());
}

fn ask_everything() {
    let (runtime, scratch) = (Runtime::new().unwrap(), Scratch::new());
    let healthy = Arc::new(AtomicBool::new(true));
    let exporter = exporter(&runtime, healthy.clone(), "");
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let prometheus = Prometheus::start(&scratch, &address, &exporter);

    let source = source(&address);
    let expect = |query: &str, label: Option<&str>, expected: &str| {
        wait_for(expected, || runtime.block_on(gives(&*source, metric(query, label), expected)));
    };
    let long = format!("sum(load{{pod=~'a|{}'}})", "z".repeat(4000));
    let rate = "sum(rate(done_total[10m])) > bool 0";
    for (query, expected) in [
        ("sum by (job) (load{pod!='c'}) # a comment", "Ok(7.0)"),
        ("scalar(load{pod='b'}) * 2", "Ok(10.0)"),
        (&long, "Ok(2.0)"),
        (rate, "Ok(1.0)"),
        ("sum(nothing) or vector(0)", "Ok(0.0)"),
        ("nothing", "Empty"),
        ("load{pod='a'} / 0", "NotFinite"),
        ("load{pod='a'} * 0 / 0", "NotFinite"),
        ("load", "Ambiguous(3)"),
        ("sum(load{pod='a'}) + sum(load{pod='c'})", "Stale"),
        ("load[1m]", "gives a range"),
        ("sum(load", "does not parse: unclosed left parenthesis"),
        ("load + on (job) load", "the query failed"),
    ] {
        expect(query, None, expected);
    }
    expect("sum by (pod) (load)", Some("pod"), "Ok(7.0)");

    healthy.store(false, Ordering::Relaxed);
    expect(rate, None, "no recent samples");
    expect(&format!("({rate}) * (sum(nothing) or vector(1))"), None, "no recent samples");
    drop(prometheus);
    expect(rate, None, "cannot connect");
}
