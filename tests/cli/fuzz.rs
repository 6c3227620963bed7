//! Each parser of ours, on seeded mutations of good input: it accepts or refuses, and never panics.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{from_value, json};
use trimtab_control::Config;
use trimtab_core::quantity;
use trimtab_core::spec::MetricSpec;
use trimtab_core::units::Amount;
use trimtab_core::{Bytes, Span, Timestamp};
use trimtab_harness::scenario::Suite;
use trimtab_harness::simulate::Workload;
use trimtab_input::{Document, Trace, TraceOptions, decode};
use trimtab_platforms::{Clock, Connect, PlatformConfig, Source, SourceConfig, exposition};

use crate::support::in_repository;

#[rustfmt::skip]
const AWKWARD: &[&str] = &[
    "", " ", "\n", "\r", "\t", "\0", "\u{feff}", "é", "𝄞", "\u{202e}", "\"", "'", "\\", "`", "#", ",", ";", ":", ".",
    "/", "-", "%", "=", "~", "@", "{", "}", "[", "]", "(", ")", "&a ", "*a", "<<: ", "---\n", "- ", "null", "NaN",
    ".inf", "0", "-1", "1e999", "1e-999", "4294967296", "9223372036854775807", "18446744073709551616", "9999y",
];

fn mutate(text: &mut Vec<u8>, random: &mut ChaCha8Rng) {
    let from = random.random_range(0..=text.len());
    let longest = *[0, 1, 3, 40].choose(random).unwrap();
    let until = random.random_range(from..=text.len().min(from + longest));
    let replacement = match random.random_range(0..12) {
        0 => return text.truncate(from),
        1 => vec![random.random()],
        2 => text[from..until].repeat(random.random_range(2..200)),
        3 | 4 => text.iter().copied().skip(random.random_range(0..=text.len())).take(20).collect(),
        _ => AWKWARD.choose(random).unwrap().as_bytes().to_vec(),
    };
    text.splice(from..until, replacement);
}

/// `accepts` must take every example, and refuse some of what is made of them.
#[track_caller]
fn fuzz(examples: &[impl AsRef<str>], rounds: u64, accepts: impl Fn(&str) -> bool) {
    for example in examples {
        assert!(accepts(example.as_ref()), "a good example is refused:\n{}", example.as_ref());
    }
    let effort = std::env::var("TRIMTAB_FUZZ_EFFORT").map_or(1, |it| it.parse().unwrap());
    let mut refused = 0;
    for seed in 0..rounds * effort {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut bytes = examples.choose(random).unwrap().as_ref().as_bytes().to_vec();
        (0..random.random_range(1..=3)).for_each(|_| mutate(&mut bytes, random));
        let read = || decode("fuzzed", bytes.clone()).is_ok_and(|text| accepts(&text));
        match catch_unwind(AssertUnwindSafe(read)) {
            Ok(accepted) => refused += u64::from(!accepted),
            Err(_) => panic!("seed {seed} panics: {:?}", String::from_utf8_lossy(&bytes)),
        }
    }
    assert!(refused > 0);
}

fn files(paths: &[&str]) -> Vec<String> {
    paths.iter().map(|path| fs::read_to_string(in_repository(path)).unwrap()).collect()
}

/// Showing an error quotes the input, which is parsing too.
fn is_ok<T>(result: Result<T, impl ToString>) -> bool {
    result.map_err(|error| assert!(!error.to_string().is_empty())).is_ok()
}

#[test]
fn configs() {
    let examples = ["host/cli/src/commands/demo/config.yaml", "tests/released/0.1.0/trimtab.yaml"];
    fuzz(&files(&examples), 1000, |text| {
        match Document::parse("fuzzed", text).and_then(|it| it.deserialize::<Config>()) {
            Ok(config) => config.scalers.iter().all(|scaler| is_ok(scaler.validate())),
            refused => is_ok(refused),
        }
    });
}

#[test]
fn scenarios_and_workloads() {
    let examples = ["example-policies/steps/scenarios.yaml", "tests/released/0.1.0/scenarios.yaml"];
    fuzz(&files(&examples), 700, |text| {
        is_ok(Document::parse("fuzzed", text).and_then(|it| Suite::new(it, Path::new(""))))
    });
    fuzz(
        &["service_time: 200ms\nconcurrency: 4\nload: {mean_replicas: 30}\nmax: 90\n"],
        700,
        |text| is_ok(Document::parse("fuzzed", text).and_then(|it| Workload::from_document(&it))),
    );
}

#[test]
fn other_autoscalers_settings() {
    let names = ["hpa-list", "keda", "knative", "kserve-components", "ray-serve-old-keys"];
    let options = trimtab_import::Options {
        dry_run: false,
        through_keda: false,
        kserve_is_knative: None,
        check: &|_| Ok(()),
    };
    let paths = names.map(|name| format!("tests/inputs/import/{name}.yaml"));
    fuzz(&files(&paths.each_ref().map(String::as_str)), 1000, |text| {
        let imported =
            Document::parse_all("fuzzed", text).and_then(|it| trimtab_import::import(&it, options));
        is_ok(imported.map(|imported| (imported.config(), imported.objects())))
    });
}

#[test]
fn traces() {
    let examples = [
        "time,requests\n2026-01-01 00:00,5\n2026-01-01 00:01,7\n2026-01-01 00:03,2\n",
        "Shop\r\nZeit;Anfragen\r\n13.01.2026 10:00;1.200,5\r\n13.01.2026 10:05;980,0\r\n",
        "timestamp,requests\n2026-01-01T00:00:00.0Z,4\n2026-01-01T01:01:00+01:00,6\n2026-01-01T00:02:00Z,5\n",
        "\"Time\"\t\"rate\"\n1767225600000\t1.5 req/s\n1767225660000\t2 req/s\n",
        r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},"values":[[1767225600,"1"],[1767225660,"2"]]}]}}"#,
    ];
    fuzz(&examples, 3000, |text| is_ok(Trace::parse("fuzzed", text, &TraceOptions::default())));
}

#[test]
fn amounts_and_times() {
    fuzz(&["1h 30m", "500ms"], 3000, |text| is_ok(text.parse::<Span>()));
    fuzz(&["64MiB", "1000"], 3000, |text| is_ok(text.parse::<Bytes>()));
    fuzz(&["25%", "4"], 3000, |text| is_ok(text.parse::<Amount>()));
    fuzz(&["2026-01-01T00:00:00Z"], 3000, |text| is_ok(text.parse::<Timestamp>()));
    fuzz(&["250m", "1.5Gi", "12e6"], 3000, |text| is_ok(quantity::parse(text)));
}

#[test]
fn metrics_pages() {
    let page = "# HELP a b\nqueue{name=\"a \\\"b\\\"\\n\",zone=\"x\"} 1.5e3 1767225600000\nup 1\n";
    fuzz(&[page], 5000, |text| exposition::lines(text).all(|line| line.series().is_ok()));
}

/// Making a probe does no I/O.
#[tokio::test]
async fn queries_and_resources() {
    let connect = Connect { clock: Clock::system(), folder: Path::new("") };
    let asks = |source: &dyn Source, query: &str| {
        let metric = MetricSpec { query: Some(query.into()), ..MetricSpec::new("load") };
        is_ok(source.probe("shop/deployment/web", &metric))
    };
    for (kind, examples) in [
        (
            "prometheus",
            ["sum by (a) (rate(x{b=~\"c}\"}[5m] offset 1h)) or vector(0)", "a / on(b) {c='d'} # e"],
        ),
        ("scrape", ["rate(requests_total{code!=\"429\"})", "depth{zone=~\"eu-.*\", a!~'b'}"]),
        ("json", ["queues[?(@.name=='orders')].depth", "$['a.b'].workers[*].load"]),
    ] {
        let config: SourceConfig =
            from_value(json!({ kind: { "address": "http://127.0.0.1:1" } })).unwrap();
        let source = config.connect(connect).unwrap();
        fuzz(&examples, 2000, |query| asks(&*source, query));
    }
    let config: PlatformConfig = from_value(json!({ "kubernetes": {} })).unwrap();
    let cluster = config.connect(connect, None).unwrap();
    fuzz(&["shop/deployment/web", "shop/inferenceservice/model/predictor"], 2000, |resource| {
        is_ok(cluster.target(resource))
    });
    let queries = ["cpu", "object/service/web/hits", "external/depth?queue=mail,zone in (a,b)"];
    fuzz(&queries, 2000, |query| asks(&*cluster, query));
}
