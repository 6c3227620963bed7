//! A controller on its first day, beside a Prometheus that has three days of the past.

use std::fmt::Write;

use serde_json::{Value, json};
use trimtab_core::{Span, Timestamp};
use trimtab_platforms::Clock;

use super::{Prometheus, write_past};
use crate::namespace::isolated;
use crate::support::Scratch;
use crate::support::server::Server;
use crate::wait::wait_for;

/// The namespace has no other user.
const ADDRESS: &str = "127.0.0.1:9090";
const HOURS: u64 = 72;
/// The exporter was down.
const OUTAGE: u64 = 10;
/// The pod `b` reported NaN.
const NAN: u64 = 60;

/// In each hour from `start`, the pod `a` has the hour's number and the pod `b` has 100.
fn write_blocks(scratch: &Scratch, start: Timestamp) {
    let mut text = String::from("# TYPE load gauge\n");
    for pod in ["a", "b"] {
        for minute in (0..HOURS * 60).filter(|minute| minute / 60 != OUTAGE) {
            let value = match (pod, minute / 60) {
                ("a", hour) => hour as f64,
                (_, NAN) => f64::NAN,
                _ => 100.0,
            };
            let at = (start + Span::minutes(minute)).0 / 1000;
            writeln!(text, "load{{pod=\"{pod}\"}} {value} {at}").unwrap();
        }
    }
    write_past(scratch, text);
}

/// Each metric's means by 5 minutes, from `start` for three days.
fn series(server: &Server, scratch: &Scratch, start: Timestamp) -> Result<Vec<Value>, String> {
    let token = std::fs::read_to_string(scratch.path("journal/admin-token")).unwrap();
    let (address, until) = (&server.address, start + Span::hours(HOURS));
    let url =
        format!("http://{address}/v1/scalers/shop/series?points=2000&since={start}&until={until}");
    trimtab_platforms::http::use_ring();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let get =
        async { client.get(url).bearer_auth(token.trim()).send().await?.json::<Value>().await };
    let reply = tokio::runtime::Runtime::new().unwrap().block_on(get).unwrap();
    let metrics = reply["metrics"].as_array().ok_or_else(|| reply.to_string())?;
    Ok(metrics.iter().map(|metric| metric["values"].clone()).collect())
}

#[test]
#[ignore = "needs Prometheus: run `cargo xtask e2e prometheus`"]
fn the_past_is_filled_in_by_the_rules_of_a_live_read_and_kept() {
    let name = "prometheus::backfill::the_past_is_filled_in_by_the_rules_of_a_live_read_and_kept";
    isolated(name, |_| fill_and_restart());
}

fn fill_and_restart() {
    let scratch = Scratch::new();
    let start = Clock::system().now().floor(Span::hours(1)) - Span::hours(HOURS + 1);
    write_blocks(&scratch, start);
    let metrics = json!([
        { "name": "total", "source": "past", "depth": "9d", "query": "sum(load)" },
        { "name": "by_pod", "source": "past", "depth": "9d", "query": "load", "replica_label": "pod" },
        { "name": "ambiguous", "source": "past", "depth": "9d", "query": "load" },
    ]);
    let config = json!({
        "platforms": { "lab": { "simulated": {} } },
        "sources": { "past": { "prometheus": { "address": format!("http://{ADDRESS}") } } },
        "scalers": [{ "name": "shop", "policy": "ray-serve", "platform": "lab", "tick": "1s",
            "targets": [{ "name": "web", "max": 20, "metrics": metrics }] }],
    });
    let config = scratch.write("config.json", config.to_string());

    let mut server = Server::serve(&config, &scratch.path("journal"), &[]);
    server.wait_for_log("cannot backfill the metric `total` yet");
    let prometheus = Prometheus::start(&scratch, ADDRESS, "127.0.0.1:9091");
    server.wait_for_log("of the metric `total`");
    server.wait_for_log("of the metric `by_pod`");

    // Prometheus answers for 5 minutes into the outage, but only the first 2 are within `max_age`.
    let column = |during_nan: Option<f64>| -> Value {
        let value = |bucket: u64| match bucket / 12 {
            OUTAGE => bucket.is_multiple_of(12).then_some(99.0 + OUTAGE as f64),
            NAN => during_nan,
            hour => Some(100.0 + hour as f64),
        };
        (0..HOURS * 12).map(value).collect()
    };
    let expected = [column(None), column(Some(NAN as f64)), json!(vec![(); HOURS as usize * 12])];
    let rounded = |mut columns: Vec<Value>| {
        for value in columns.iter_mut().flat_map(|column| column.as_array_mut().unwrap()) {
            *value = json!(value.as_f64().map(|value| (value * 1e6).round() / 1e6));
        }
        columns
    };
    assert_eq!(rounded(series(&server, &scratch, start).unwrap()), expected);

    drop(prometheus);
    assert_eq!(server.stop(), Some(0));
    let server = Server::serve(&config, &scratch.path("journal"), &[]);
    assert_eq!(
        rounded(wait_for("the scaler to start", || series(&server, &scratch, start))),
        expected
    );
}
