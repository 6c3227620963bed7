//! Traces as people export them.
#![cfg(test)]

use proptest::prelude::*;
use trimtab_input::{Document, ErrorKind, InputError, Trace, TraceOptions};

/// 2024-03-15 12:00:00 UTC.
const NOON_MS: i64 = 1_710_504_000_000;

fn read(text: &str, options: &str) -> Result<Trace, InputError> {
    let options: TraceOptions = Document::parse("options", options)?.deserialize()?;
    Trace::parse("t.csv", text, &options)
}

/// The rate in each bucket, rounded to hide the last bits.
fn rates(text: &str, options: &str) -> Vec<f64> {
    let trace = read(text, options).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    let offsets = (0..trace.duration_ms()).step_by(trace.bucket_ms() as usize);
    offsets.map(|ms| (trace.rate_at(ms) * 1e6).round() / 1e6).collect()
}

fn has_note(text: &str, words: &str) -> bool {
    read(text, "").unwrap().notes().iter().any(|note| note.contains(words))
}

/// Three minutes from noon. `@0` to `@2` stand for the times.
fn at_noon(template: &str) -> String {
    (0..3).fold(template.to_owned(), |text, minute| {
        text.replace(&format!("@{minute}"), &format!("2024-03-15 12:0{minute}:00"))
    })
}

#[test]
fn every_layout_gives_the_same_load() {
    for template in [
        "time,requests\n@0,60\n@1,1200\n@2,90",
        "@0,60\n@1,1200\n@2,90\n",
        "\u{feff}TIME;REQUESTS\r\n@0;60,0\r\n@1;1.200,0\r\n@2;90,0\r\n",
        "sep=;\nZeit;Anfragen\n@0;60\n@1;1 200\n@2;90",
        "requests\ttime\n60\t@0\n1'200\t@1\n90\t@2",
        "time | count\n-----+-----\n@0 | 60\n@1 | 1200\n@2 | 90\n(3 rows)",
        "2024-04-01\ntime,requests\n@0,60\n@1,1200\n@2,90",
        "From,@0\nTo,@2\n2024-04-01,10:00\nZone,@0\ntime,requests\n@0,60\n@1,1200\n@2,90",
        "Year,2024\n2024,11\ntime,requests\n1710504000,60\n1710504060,1200\n1710504120,90",
        "Load per minute\nUTC\n@0,60\n@1,1200\n@2,90",
        "Requests\ntime,requests\nUTC,count\n@0,60\ntime,requests\n@1,1200\n@2,90",
        "@0 60\n@1   1200\n@2 90",
        "Load, week 11\nExported,2024-04-01\n,\ntime,requests\n\n@0,60\n,\n@1,\"1,200\"\n@2,90\nTotal,1350",
        "2024\ntime,requests\nUTC,count\nTotal,1350\n@0,60\ntime,requests\n@1,1200\n# 1 more\n@2,90\n,1350",
        "time,requests\n@2,90\n@0,60\n@1,1200\n@0,60",
        ",time,web,\n0,@0,60,\n1,@1,1200,\n2,@2,90,",
        "time,status,error_count,RequestCount\n@0,200,1,60\n@1,200,2,1200\n@2,200,3,90",
        "time,assigned_mem,cpu_usage\n@0,5,60\n@1,5,1200\n@2,5,90",
        "time,requests,note\n@0,60,\"a; b\nc\"\n@1,1200\n@2,90,",
        "Date,Time,Hits\n15/03/2024,12:00,60\n15/03/2024,12:01,1200\n15/03/2024,12:02,90",
        "\"Time\",\"web\"\n@0,60\n@1,1.2 K\n@2,90",
        "\"Time\",\"200\"\n@0,1 req/s\n@1,0.02K req/s\n@2,1500 mreq/s",
        "Time,\"sum(rate(hits_total{path=\"\"/h\"\"}[5m]))\"\n@0,1\n@1,20\n@2,1.5",
        "time,requests per minute\n@0,60\n@1,1200\n@2,90",
        "1710504000 60\n1710504060 1200\n1710504120 90",
        "1710504000;60,0\n1710504060;1200,0\n1710504120;90,0",
        r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},
            "values":[[1710504000,"1"],[1710504060,"20"],[1710504120.0,"1.5"]]}]}}"#,
    ] {
        let text = at_noon(template);
        assert_eq!(rates(&text, ""), [1.0, 20.0, 1.5], "{text}");
        let trace = read(&text, "").unwrap();
        assert_eq!((trace.start_ms(), trace.bucket_ms()), (NOON_MS, 60_000), "{text}");
    }
}

#[test]
fn every_spelling_of_a_time_gives_the_same_instant() {
    let dates = [
        "2024-03-15T12:0?:00Z",
        "2024-03-15t12:0?:00.0000000z",
        "2024/3/15 12:0?",
        "2024-03-15 13:0?:00+01",
        "2024-03-15T17:3?:00+05:30",
        "2024-03-15 12:0?:00,000",
        "2024-03-15 12:0?:00 +0000 UTC",
        "2024-03-15 05:0? PDT",
        "2024-03-15T13:0?:00+01:00[Europe/Paris]",
        "15/03/2024 12:0?",
        "3/15/24 12:0? PM",
        "3/15/2024, 12:0?:00\u{202f}p.m.",
        "15.03.2024 12.0?.00",
        "15-MAR-24 12:0?",
        "March 15th, 2024 at 12:0?",
        "Mar 15, 2024 @ 12:0?:00.000",
        "Fri, 15 Mar 2024 12:0?:00 GMT",
        "Fri Mar 15 12:0?:00 UTC 2024",
        "[15/Mar/2024:08:0?:00 -0400]",
        "Fri Mar 15 2024 13:0?:00 GMT+0100 (Central European Standard Time)",
        "20240315T120?00Z",
        "20240315120?",
        "2024年3月15日 12:0?",
    ];
    let dates = dates.map(|date| ["0", "1"].map(|minute| date.replace('?', minute)));
    let epochs = ["", ".0", "000", "000000", "000000000"]
        .map(|tail| [format!("1710504000{tail}"), format!("1710504060{tail}")]);
    let spreadsheet = ["45366.5".to_owned(), "45366.50069444".to_owned()];
    for [first, second] in dates.into_iter().chain(epochs).chain([spreadsheet]) {
        let text = format!("time,n\n\"{first}\",1\n\"{second}\",2\n");
        let trace = read(&text, "").unwrap_or_else(|error| panic!("{error}"));
        assert_eq!((trace.start_ms(), trace.bucket_ms()), (NOON_MS, 60_000), "{first}");
    }
}

#[test]
fn offsets_take_their_unit_from_the_header() {
    for text in [
        "0,60\n60,120",
        "t,n\n0,60\n60,120",
        "minute,n\n0,60\n1,120",
        "time_ms,n\n0,60\n60000,120",
        "time,n\n23:59,60\n00:00,120",
    ] {
        assert_eq!(rates(text, ""), [1.0, 2.0], "{text}");
    }
}

#[test]
fn rows_that_run_through_midnight_settle_the_date_order() {
    for text in ["01/02/2024 23:00,1\n02/02/2024 00:00,1", "02/01/2024 23:00,1\n02/02/2024 00:00,1"]
    {
        assert_eq!(read(text, "").unwrap().duration_ms(), 7_200_000);
        assert!(has_note(text, "--date-order"));
    }
}

#[test]
fn one_row_a_request_is_counted_and_silence_is_zero() {
    let times = ["00.1", "00.25", "00.9", "03.7", "01.3"];
    for (header, tail) in [
        ("timestamp\n", ""),
        ("", ""),
        ("Export 7\ntimestamp\n", ""),
        ("TIMESTAMP,InputTokens,OutputTokens\n", ",374,44"),
        ("", ",374,44"),
        ("time,request,request_id,response_time\n", ",GET /,7,0.2"),
    ] {
        let rows = times.map(|second| format!("2024-03-15 12:00:{second}{tail}\n"));
        assert_eq!(rates(&(header.to_owned() + &rows.concat()), ""), [3.0, 1.0, 0.0, 1.0]);
    }
    assert_eq!(rates("t,status\n0,200\n0,200\n1,404\n2,200\n2,200", ""), [2.0, 1.0, 2.0]);
    assert_eq!(rates(&at_noon("@0\n@0\n@0\n@1\n@1\n@1"), ""), [0.05, 0.05]);
}

#[test]
fn a_gap_holds_the_last_rate_and_is_noted() {
    for text in [
        "t,n\n0,10\n10,20\n40,0\n50,30",
        "t,n\n0,10\n10,20\n20,\n30,N/A\n40,0\n50,30",
        r#"[{"values":[[0,"1"],[10,"2"],[20,"NaN"],[40,"0"],[50,"3"]]}]"#,
    ] {
        assert_eq!(rates(text, ""), [1.0, 2.0, 2.0, 2.0, 0.0, 3.0]);
        assert!(has_note(text, "1 gap without data (20s in all"));
    }
}

#[test]
fn jitter_loses_no_request() {
    let trace = read("t,n\n0,5\n59.5,7\n120.2,9\n180,11", "").unwrap();
    assert!((trace.arrivals(0, i64::MAX) - 32.0).abs() < 1e-9);
}

#[test]
fn an_ambiguous_file_names_the_flag_that_settles_it() {
    let two_series = r#"{"data":{"result":[{"metric":{"pod":"a"},"values":[[0,"1"],[1,"2"]]},
        {"metric":{"pod":"b"},"values":[[0,"3"],[1,"4"]]}]}}"#;
    let repeated = "t,pod,n\n0,a,1\n0,b,3\n1,a,2\n1,b,4";
    let cases: &[(&str, &str, &[f64])] = &[
        ("t,web,api\n0,1,3\n1,2,4", "value_column: API", &[3.0, 4.0]),
        ("0,1,3\n1,2,4", "value_column: 2", &[1.0, 2.0]),
        (two_series, "value_column: pod=b", &[3.0, 4.0]),
        (two_series, "value_column: a", &[1.0, 2.0]),
        ("x,n\n1,5\n0,4\n2,6", "time_column: x", &[4.0, 5.0, 6.0]),
        ("1/2/2024 0:00,60\n1/2/2024 0:01,120", "date_order: mdy", &[1.0, 2.0]),
        ("t;n\n0;1.234\n1;2.345", "decimal: comma", &[1234.0, 2345.0]),
        ("t;n\n0;1,234\n1;2,345", "decimal: comma", &[1.234, 2.345]),
        (repeated, "duplicates: sum", &[4.0, 6.0]),
        (repeated, "duplicates: mean", &[2.0, 3.0]),
        (repeated, "duplicates: last", &[3.0, 4.0]),
        ("t,size\n0,9\n1,9", "values: requests", &[1.0, 1.0]),
        ("t,x\n0,9\n0.1,9\n0.4,9\n1.1,9", "values: requests", &[3.0, 1.0]),
        ("t,hits_total\n0,100\n1,103\n2,108", "values: cumulative", &[3.0, 5.0]),
    ];
    for (text, option, expected) in cases {
        let error = read(text, "").unwrap_err();
        let flag = format!("--{}", option.split(':').next().unwrap().replace('_', "-"));
        assert_eq!(error.kind(), ErrorKind::Ambiguous, "{error}");
        assert!(error.message().contains(&flag), "{error}");
        assert_eq!(rates(text, option), *expected, "{text}");
    }
}

#[test]
fn options_outrank_what_the_file_suggests() {
    assert_eq!(rates("t,n\n0,10\n10,20", "values: rates"), [10.0, 20.0]);
    assert_eq!(rates("t,rps\n0,10\n10,20", "values: counts"), [1.0, 2.0]);
    assert_eq!(rates("t,n\n0,7\n1,9\n2,4", "values: cumulative"), [2.0, 4.0]);
    let text = "1/2/1970 0:00,1\n1/2/1970 0:01,1";
    assert_eq!(read(text, "date_order: mdy").unwrap().start_ms(), 86_400_000);
    assert_eq!(read(text, "date_order: dmy").unwrap().start_ms(), 31 * 86_400_000);
    let error = read("t,requests\n0,1\n1,1", "value_column: reqests").unwrap_err();
    assert!(error.message().ends_with("did you mean `requests`?"), "{error}");
}

#[test]
fn damage_is_reported_with_its_line() {
    for (template, line, cause) in [
        ("time,n\n@0,1\n@1,lots\n@2,1", Some(3), "expected a number, found `lots`"),
        ("time,n\n@0,1\n\n@1,-4", Some(4), "negative"),
        ("time,n\nsoon,1\n@1,1\n@2,1", Some(2), "found `soon`"),
        ("time,n\n@0,1\n,5\n@2,1", Some(3), "no time"),
        ("time,n\n@0,1\n@1,1\n2024-02-30 12:00,1", Some(4), "expected a time"),
        ("time,n\n@0,1\n@1,1\n2024-03-15 12:0", Some(4), "expected a time"),
        ("time,n\n@0,1\n@1,1,200\n@2,1", Some(3), "more cells"),
        ("time;n\n@0;1,5\n@1;2.5", Some(3), "decimal mark"),
        ("time,n,note\n@0,1,\"oops\n@1,1,\n@2,1,", Some(2), "quote"),
        ("time,n\n@0,1\n9999-12-31 00:00:00,1\n@1,1", Some(3), "over the limit"),
        ("time,n\n@0,1\n@1,1e300", Some(3), "over the limit"),
        ("time,n\n@0,1", None, "two or more"),
        ("time,n\n", None, "no rows"),
        ("42\n61\n70", None, "--time-column"),
        ("\n", None, "empty"),
        (r#"{"status":"error","error":"timed out"}"#, None, "the query failed: timed out"),
        (r#"{"data":{"result":[{"value":[1,"2"]}]}}"#, Some(1), "query_range"),
    ] {
        let error = read(&at_noon(template), "").unwrap_err();
        assert!(error.line() == line && error.message().contains(cause), "{template:?}: {error}");
    }
    assert_eq!(read(&"1,".repeat(40_000), "").unwrap_err().kind(), ErrorKind::OverLimit);
}

#[test]
fn a_trace_is_constant_within_each_bucket() {
    let trace = Trace::from_rates(500, 10_000, [1.0, 3.0, f64::NAN, 2.0]);
    let rates = [-1, 0, 9_999, 10_000, 29_999, 39_999, 40_000].map(|ms| trace.rate_at(ms));
    assert_eq!(rates, [0.0, 1.0, 1.0, 3.0, 3.0, 2.0, 0.0]);
    assert_eq!(trace.arrivals(5_000, 35_000), 75.0);
    assert_eq!(trace.arrivals(i64::MIN, i64::MAX), 90.0);
    assert_eq!(trace.arrivals(9, 1), 0.0);
    assert_eq!((trace.mean_rate(), trace.peak_rate()), (2.25, 3.0));
    assert_eq!(trace.scaled(2.0).arrivals(5_000, 35_000), 150.0);

    let slice = trace.slice(5_000, 12_000);
    assert_eq!((slice.start_ms(), slice.duration_ms()), (5_500, 7_000));
    assert_eq!(slice.arrivals(0, i64::MAX), 11.0);
    assert_eq!(trace.slice(0, 10_000).peak_rate(), 1.0);
    assert_eq!(trace.slice(50_000, 60_000).mean_rate(), 0.0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_a_sound_trace_or_an_error(
        head in r#"(time,n\n|sep=.\n|t;rps\n0;1\n|\[\{"values":\[\[|)"#,
        body in r#"(([0-9]{1,3}|[0-9]{4,20}|2024-03-15|20240315|1/2/24|12:00|Jan|pm|1e308| K|/s|[-+ .,;:"\t\]é]|(?s:.)){1,4}[,;\n]){0,10}"#,
        values in "(|values: (counts|rates|requests|cumulative))",
    ) {
        if let Ok(trace) = read(&(head + &body), &values) {
            prop_assert!(trace.bucket_ms() > 0 && trace.duration_ms() >= 0);
            prop_assert!(trace.peak_rate().is_finite());
            prop_assert!((0.0..=trace.peak_rate() * 1.000_001).contains(&trace.mean_rate()));
        }
    }
}
