//! The exports of named tools, requests with weights, and tokens.
#![cfg(test)]

use std::path::{Path, PathBuf};

use trimtab_input::trace::Tokens;
use trimtab_input::{Document, ErrorKind, InputError, Trace, TraceOptions};

/// 2026-01-05 08:00:00 UTC.
const EIGHT_MS: i64 = 1_767_600_000_000;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traces").join(name)
}

fn fixture(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

fn try_read(text: &str, options: &str) -> Result<Trace, InputError> {
    let options: TraceOptions = Document::parse("options", options)?.deserialize()?;
    Trace::parse("trace", text, &options)
}

fn read(text: &str, options: &str) -> Trace {
    try_read(text, options).unwrap_or_else(|error| panic!("{error}"))
}

fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

fn total(trace: &Trace) -> f64 {
    rounded(trace.arrivals(0, i64::MAX))
}

fn rates(text: &str, options: &str) -> Vec<f64> {
    let trace = read(text, options);
    (0..trace.buckets() as i64).map(|i| rounded(trace.rate_at(i * trace.bucket_ms()))).collect()
}

fn has_note(trace: &Trace, words: &str) -> bool {
    trace.notes().iter().any(|note| note.contains(words))
}

#[track_caller]
fn assert_refused(text: &str, options: &str, kind: ErrorKind, words: &str) {
    let error = try_read(text, options).unwrap_err();
    assert!(error.kind() == kind && error.message().contains(words), "{error}");
}

#[test]
fn each_export_is_read_with_no_flag_however_it_was_saved() {
    let dir = tempfile::tempdir().unwrap();
    for (name, start_ms, first_rate, requests) in [
        ("access.log", EIGHT_MS, 4.0, 20.0),
        ("access-zone.log", EIGHT_MS + 5 * 3_600_000, 4.0, 20.0),
        ("access-cut-line.log", EIGHT_MS, 3.0, 19.0),
        ("k6.csv", EIGHT_MS, 1.0, 16.0),
        ("locust.csv", EIGHT_MS, 10.0, 160.0),
        ("datadog.csv", EIGHT_MS, 20.0, 56_400.0),
        ("grafana-increase.csv", EIGHT_MS, 20.0, 2400.0),
        ("requests.jsonl", 0, 2.0, 8.0),
        ("cloudwatch.json", EIGHT_MS - 240_000, 610.0 / 60.0, 3230.0),
        ("datadog.json", EIGHT_MS, 10.0, 3010.0),
    ] {
        let trace = Trace::read(path(name), &TraceOptions::default()).unwrap();
        let found = (trace.start_ms(), trace.rate_at(0), total(&trace));
        assert_eq!(found, (start_ms, first_rate, requests), "{name}");

        let windows = format!("\u{feff}{}\n\n", fixture(name)).replace('\n', "\r\n");
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [windows.into_bytes(), utf16] {
            std::fs::write(dir.path().join(name), bytes).unwrap();
            let saved = Trace::read(dir.path().join(name), &TraceOptions::default());
            assert_eq!(saved.unwrap(), trace, "{name}");
        }
    }
}

#[test]
fn access_logs_may_have_more_fields_and_other_lines() {
    let cut = read(&fixture("access-cut-line.log"), "");
    assert!(has_note(&cut, "skipped 1 line cut short or not of a request, the first on line 3"));
    let log = r#"2026/01/05 08:00:00 [notice] 1#1: start worker processes
shop.example:443 2001:db8::1 - ann [05/Jan/2026:09:00:00 +0100] "GET /a\"b HTTP/1.1" 200 70 "-" "x \"y\\"
192.0.2.1, 192.0.2.2 - - [05/Jan/2026:08:00:00 +0000] "-" 400 - "-" "-" 0.003 [web-80] []
192.0.2.1 - - [05/Jan/2026:08:00:02 +0000] "GET /a,b;c HTTP/2.0" 200 5
192.0.2.1 - - [05/Jan/2026:08:00:09 +0000] "GET /"#;
    assert_eq!(rates(log, ""), [2.0, 0.0, 1.0]);
    assert_eq!(rates(log, "value_column: bytes"), [70.0, 0.0, 5.0]);
    assert_refused(log, "value_column: status", ErrorKind::Invalid, "`bytes`");
}

#[test]
fn k6_counts_one_metric() {
    let csv = fixture("k6.csv");
    assert_eq!(total(&read(&csv, "{value_column: metric_value, duplicates: sum}")), 16.0);
    assert_eq!(total(&read(&csv, "value_column: data_received")), 16.0 * 5120.0);
    assert_refused(&csv, "value_column: hits", ErrorKind::Invalid, "no row has `hits`");
    let json = r#"{"type":"Metric","data":{"name":"http_reqs","type":"counter"},"metric":"http_reqs"}
{"metric":"http_reqs","type":"Point","data":{"time":"2026-01-05T09:00:00.625742514+01:00","value":1,"tags":{"status":"200"}}}
{"metric":"vus","type":"Point","data":{"time":"2026-01-05T09:00:01+01:00","value":50,"tags":null}}
{"metric":"http_reqs","type":"Point","data":{"time":"2026-01-05T09:00:02.1+01:00","value":1}}"#;
    assert_eq!(rates(json, ""), [1.0, 0.0, 1.0]);
    assert!(!has_note(&read(json, ""), "skipped"));
}

#[test]
fn locust_counts_its_aggregated_rows() {
    assert_eq!(rates(&fixture("locust.csv"), "duplicates: sum"), [10.0; 16]);
    assert_eq!(rates(&fixture("locust.csv"), "value_column: Total Request Count"), [10.0; 15]);
    let history = "Timestamp,User Count,Type,Name,Requests/s,Failures/s,50%,99.9%,Total Request Count\n\
        1767600000,0,,Aggregated,0.000000,0.000000,N/A,N/A,0\n\
        1767600001,5,,Aggregated,2.500000,0.000000,12,40,3\n";
    assert_eq!(rates(history, ""), [0.0, 2.5]);
}

#[test]
fn a_query_in_the_header_gives_the_unit() {
    let table = |query: &str| format!("Time,\"{query}\"\n0,600\n30,1200");
    for (query, first) in [
        ("sum(increase(hits_total{path=~'/a.*'}[5m]))", 2.0),
        ("INCREASE(HITS_TOTAL[1M40S])", 6.0),
        ("sum(count_over_time({app='web'}[1m]))", 10.0),
        ("sum(rate(hits_total[5m]))", 600.0),
        ("per_minute(sum:hits{*}.as_count())", 10.0),
    ] {
        assert_eq!(rates(&table(query), "")[0], first, "{query}");
    }
    for query in ["increase(hits_total[$__interval])", "rate(hits_total[5m]) * 60"] {
        assert_refused(&table(query), "", ErrorKind::Ambiguous, "--values counts");
        assert_eq!(rates(&table(query), "values: counts"), [20.0, 40.0]);
    }
}

#[test]
fn columns_and_series_can_be_added_up() {
    let pods = fixture("grafana-pods.csv");
    assert_refused(&pods, "", ErrorKind::Ambiguous, "--value-column '*'");
    assert_eq!(rates(&pods, "value_column: '*'")[..2], [42.0, 44.0]);
    assert_eq!(rates("t,web-1,web-2,db\n0,1,,9\n1,2,3,9", "value_column: web*"), [1.0, 5.0]);
    assert_refused("t,rps,rpm\n0,1,1\n1,1,1", "value_column: '*'", ErrorKind::Invalid, "units");
    let series = r#"[{"metric":{"pod":"a"},"values":[[0,"1"],[1,"2"]]},
        {"metric":{"pod":"b"},"values":[[0,"1"],[1,"4"]]}]"#;
    assert_eq!(rates(series, "value_column: '*'"), [2.0, 6.0]);
    for text in [series, &pods] {
        let options = "{value_column: '*', values: cumulative}";
        assert_refused(text, options, ErrorKind::Invalid, "running totals");
    }
}

#[test]
fn datadog_takes_its_unit_from_the_query_or_asks() {
    let csv = fixture("datadog.csv");
    assert_eq!(total(&read(&csv.replace("as_rate", "as_count"), "")), 188.0);
    let bare = csv.replace(".as_rate()", "");
    assert_refused(&bare, "", ErrorKind::Ambiguous, "--values rates");
    assert_eq!(rates(&bare, "{values: rates, value_column: value}")[0], 20.0);
    let groups = "query,group,time,value\nx.as_rate(),pod:a,0,1\nx.as_rate(),pod:a,1,2\n\
        x.as_rate(),pod:b,0,1\nx.as_rate(),pod:b,1,5";
    assert_refused(groups, "", ErrorKind::Ambiguous, "2 series");
    assert_eq!(rates(groups, "value_column: 'pod:b'"), [1.0, 5.0]);
    assert_eq!(rates(groups, "duplicates: sum"), [2.0, 7.0]);

    let v1 = |fields: &str| {
        fixture("datadog.json").replace("\"interval\"", &format!("{fields}, \"interval\""))
    };
    assert_eq!(rates(&v1(r#""expression": "sum:x{*}.as_rate()", "unit": null"#), "")[0], 600.0);
    assert_refused(&v1(r#""expression": "sum:x{*}""#), "", ErrorKind::Ambiguous, "--values");
    let v2 = r#"{"data":{"type":"timeseries_response","attributes":{"times":[0,60,120],"values":[[1,null,3]],
        "series":[{"group_tags":[],"query_index":0,"unit":[{"name":"request"},{"name":"second"}]}]}}}"#;
    assert_eq!(rates(v2, ""), [1.0, 1.0, 3.0]);
    assert_refused(r#"{"errors":["Forbidden"]}"#, "", ErrorKind::Invalid, "Forbidden");
}

#[test]
fn cloudwatch_joins_pages_and_picks_the_statistic() {
    let pages = r#"{"MetricDataResults":[
        {"Id":"m1","Label":"RequestCount","Timestamps":[1767600060],"Values":[120],"StatusCode":"PartialData"},
        {"Id":"m1","Label":"RequestCount","Timestamps":[1767600000],"Values":[60],"StatusCode":"Complete"}]}"#;
    assert_eq!(rates(pages, ""), [1.0, 2.0]);
    assert_refused(&pages.replace("RequestCount", "e1"), "", ErrorKind::Ambiguous, "--values");
    assert_refused(&pages.replace("Complete", "Forbidden"), "", ErrorKind::Invalid, "Forbidden");
    assert_refused(&pages.replace("[60]", "[]"), "", ErrorKind::Invalid, "1 times but 0 values");

    let statistics = r#"{"Label":"RequestCount","Datapoints":[
        {"Timestamp":"2026-01-05T08:01:00Z","Average":3.0,"Sum":120.0,"Unit":"Count"},
        {"Timestamp":"2026-01-05T08:00:00Z","Average":4.0,"Sum":60.0,"Unit":"Count"}]}"#;
    assert_eq!(rates(statistics, ""), [1.0, 2.0]);
    assert_eq!(rates(&statistics.replace("\"Count\"", "\"Count/Second\""), ""), [4.0, 3.0]);
    assert_refused(statistics, "value_column: Average", ErrorKind::Ambiguous, "--values");
}

#[test]
fn json_lines_are_requests_or_buckets() {
    let log = r#"{"level":30,"ts":1767600000.25,"request":{"uri":"/"},"status":200,"duration":0.2}
{"level":30,"ts":1767600000.5,"request":{"uri":"/"},"status":200,"duration":0.1}
{"level":30,"ts":17676
{"level":30,"ts":1767600000.6,"request":{"uri":"/"},"status":200,"duration":0.1}
{"level":30,"ts":1767600002.1,"request":{"uri":"/"},"status":404,"duration":0.1}"#;
    assert_eq!(rates(log, ""), [3.0, 0.0, 1.0]);
    assert_eq!(rates(&format!("starting\n{log}"), ""), [3.0, 0.0, 1.0]);
    assert!(has_note(&read(log, ""), "the first on line 3"));
    assert_eq!(rates("{\"t\":0,\"requests\":60}\n{\"t\":60,\"requests\":120}", ""), [1.0, 2.0]);
    let long = format!("{{}}\n{{\"prompt\":\"{}\"}}", "a".repeat(16 << 20));
    assert_refused(&long, "", ErrorKind::OverLimit, "16 MiB");
}

#[test]
fn spreadsheet_days_may_be_seconds_apart() {
    let trace = read("Time,rps\n46027.33333333,1\n46027.33350694,2", "");
    assert_eq!((trace.start_ms(), trace.bucket_ms()), (EIGHT_MS, 15_000));
}

#[test]
fn months_are_too_coarse() {
    assert_refused(&fixture("monthly.csv"), "", ErrorKind::Invalid, "too coarse");
    assert_refused(&fixture("monthly.csv"), "time_column: Date", ErrorKind::Invalid, "too coarse");
    for text in ["month,web\nJan 2025,1\nFeb 2025,2", "month,web\n01/2025,1\n02/2025,2"] {
        assert_refused(text, "", ErrorKind::Invalid, "too coarse");
    }
}

#[test]
fn weighted_requests_give_the_true_total() {
    let log = "t,ContextTokens\n0.1,100\n0.1,100\n0.15,30\n0.4,7\n0.52,3\n3.3,60";
    for options in ["", "values: requests", "values: counts", "values: counts\nduplicates: sum"] {
        let options = format!("value_column: ContextTokens\n{options}");
        assert_eq!(rates(log, &options), [240.0, 0.0, 0.0, 60.0], "{options}");
    }
    let uneven = read("t,n\n0,5\n10,7\n33,9\n100,11\n400,1", "values: counts");
    assert_eq!(total(&uneven), 33.0);
}

fn tokens(input: &[f64], output: &[f64]) -> Option<Tokens> {
    Some(Tokens { input: input.to_vec(), output: output.to_vec() })
}

#[test]
fn tokens_of_requests_are_averaged_in_each_bucket() {
    let requests = [(0.1, 100, 10), (0.2, 300, 30), (0.7, 200, 20), (2.6, 50, 5)];
    let lines = |template: &str| {
        let line = |(time, input, output): (f64, u32, u32)| {
            let line = template.replace("@t", &time.to_string());
            line.replace("@i", &input.to_string()).replace("@o", &output.to_string()) + "\n"
        };
        requests.map(line).concat()
    };
    let csv = lines("@t,@i,@o");
    for (text, options) in [
        (format!("TIMESTAMP,ContextTokens,GeneratedTokens\n{csv}"), ""),
        (format!("t,a,b\n{csv}"), "{input_tokens: a, output_tokens: b}"),
        (lines(r#"{"ts":@t,"max_output_tokens":9,"input_tokens":@i,"output_tokens":@o}"#), ""),
        (
            lines(
                r#"{"ts":@t,"usage":{"prompt_tokens_details":{"cached_tokens":1},"prompt_tokens":@i,"completion_tokens":@o}}"#,
            ),
            "",
        ),
    ] {
        assert_eq!(rates(&text, options), [3.0, 0.0, 1.0], "{text}");
        let expected = tokens(&[200.0, 200.0, 50.0], &[20.0, 20.0, 5.0]);
        assert_eq!(read(&text, options).tokens, expected, "{text}");
    }
    assert_eq!(read(&fixture("requests.jsonl"), "").tokens_at(0), Some((100.5, 50.0)));
    let unnamed = format!("t,a,b\n{csv}");
    assert_eq!(read(&unnamed, "").tokens, None);
    assert_refused(&unnamed, "input_tokens: a", ErrorKind::Ambiguous, "--output-tokens");
    let negative = format!("t,input_tokens,output_tokens\n{csv}3,-1,1");
    assert_refused(&negative, "", ErrorKind::Invalid, "tokens must be");
}

#[test]
fn tokens_of_buckets_follow_the_load() {
    let rows = "0,0,0,0\n10,2,400,40\n20,,,\n30,1,100,10";
    let trace = read(&format!("seconds,rps,mean_input_tokens,mean_output_tokens\n{rows}"), "");
    assert_eq!(trace.tokens, tokens(&[400.0, 400.0, 400.0, 100.0], &[40.0, 40.0, 40.0, 10.0]));
    assert_eq!(trace.scaled(3.0).tokens, trace.tokens);
    assert_eq!(trace.slice(20_000, 35_000).tokens, tokens(&[400.0, 100.0], &[40.0, 10.0]));
    assert_eq!(trace.tokens_at(i64::MAX), Some((100.0, 10.0)));

    let totals = read(&format!("t,rps,total_input_tokens,output_tokens_per_second\n{rows}"), "");
    assert_eq!(totals.tokens_at(10_000), Some((20.0, 20.0)));
    let unclear = format!("t,rps,input_tokens,output_tokens\n{rows}");
    let unread = read(&unclear, "");
    assert!(unread.tokens.is_none() && has_note(&unread, "--input-tokens"));
    assert_eq!(read(&unclear, "input_tokens: input_tokens").tokens, trace.tokens);
}

#[test]
fn tokens_are_left_out_beyond_their_limit() {
    let trace = read("t,input_tokens,output_tokens\n0.5,1,1\n20000000.5,1,1", "values: requests");
    assert!(trace.tokens.is_none() && has_note(&trace, "limit"));
}

#[test]
fn samples_may_come_in_overlapping_pages() {
    let samples = [(120.0, 9.0), (180.0, f64::NAN), (240.0, 4.0), (60.0, 1.0), (120.0, 2.0)];
    let trace = Trace::from_samples("query", samples).unwrap();
    assert_eq!((trace.start_ms(), trace.bucket_ms(), total(&trace)), (60_000, 60_000, 540.0));
    assert!(has_note(&trace, "1 gap") && !has_note(&trace, "--"));
    let error = Trace::from_samples("query", [(0.0, 1.0), (1.0, -1.0)]).unwrap_err();
    assert_eq!(error.to_string(), "query: a load cannot be negative, found -1");
}
