//! The `prometheus` source against a real Prometheus, which scrapes an exporter of the test's.

mod backfill;

use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use serde_json::json;
use tokio::runtime::Runtime;
use trimtab_core::metric::MetricState;
use trimtab_core::spec::MetricSpec;
use trimtab_platforms::{Clock, Connect, SourceConfig};

use crate::namespace::isolated;
use crate::support::Scratch;
use crate::wait::wait_for;

struct Prometheus(Child);

impl Prometheus {
    fn start(scratch: &Scratch, address: &str, exporter: &str) -> Self {
        let job = json!({ "job_name": "shop", "static_configs": [{ "targets": [exporter] }] });
        let config = json!({ "global": { "scrape_interval": "1s" }, "scrape_configs": [job] });
        let program = std::env::var_os("TRIMTAB_E2E_PROMETHEUS").expect("run `cargo xtask e2e`");
        let mut command = Command::new(program);
        command.env_clear().stdin(Stdio::null());
        command.args(["--log.level=warn", "--web.listen-address", address]);
        command.args(["--config.file", &scratch.write("prometheus.yaml", config.to_string())]);
        Self(command.args(["--storage.tsdb.path", &scratch.path("data")]).spawn().unwrap())
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// Gives its address. The pod `c` is stuck: its one sample is three minutes old.
fn exporter(runtime: &Runtime, healthy: Arc<AtomicBool>) -> String {
    let clock = Clock::system();
    let page = async move || {
        let (now, old) = (clock.now().0, clock.origin().0 - 180_000);
        let page = format!(
            "load{{pod=\"a\"}} 2\nload{{pod=\"b\"}} 5\nload{{pod=\"c\"}} 90 {old}\ndone_total {now}\n"
        );
        healthy.load(Ordering::Relaxed).then_some(page).ok_or(StatusCode::SERVICE_UNAVAILABLE)
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    runtime.spawn(axum::serve(listener, axum::Router::new().fallback(page)).into_future());
    address
}

#[test]
#[ignore = "needs Prometheus: run `cargo xtask e2e prometheus`"]
fn only_a_sound_and_fresh_answer_is_a_value() {
    isolated("prometheus::only_a_sound_and_fresh_answer_is_a_value", |_| ask_everything());
}

fn ask_everything() {
    let (runtime, scratch) = (Runtime::new().unwrap(), Scratch::new());
    let healthy = Arc::new(AtomicBool::new(true));
    let exporter = exporter(&runtime, healthy.clone());
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let prometheus = Prometheus::start(&scratch, &address, &exporter);

    let clock = Clock::system();
    let config = json!({ "prometheus": { "address": format!("http://{address}") } });
    let config: SourceConfig = serde_json::from_value(config).unwrap();
    let source = config.connect(Connect { clock, folder: Path::new("") }).unwrap();
    let expect = |query: &str, label: Option<&str>, expected: &str| {
        let (query, replica_label) = (Some(query.into()), label.map(Into::into));
        let spec = MetricSpec { query, replica_label, ..MetricSpec::unwindowed("load") };
        wait_for(expected, || {
            let measured = runtime.block_on(source.probe("", &spec).unwrap().measure());
            let mut metric = MetricState::new(spec.clone());
            metric.record(clock.now(), measured);
            let seen = format!("{:?}", metric.latest(clock.now()).map(|sample| sample.value));
            assert!(!seen.contains("127.0.0.1"), "{seen}");
            seen.contains(expected).then_some(()).ok_or(seen)
        });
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
    expect(rate, None, "no longer written");
    expect(&format!("({rate}) * (sum(nothing) or vector(1))"), None, "no longer written");
    drop(prometheus);
    expect(rate, None, "cannot connect");
}
