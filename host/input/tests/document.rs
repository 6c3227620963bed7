//! YAML and JSON as people write them.
#![cfg(test)]

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_input::{Document, ErrorKind, InputError};

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
struct Config {
    name: String,
    replicas: u32,
    ratio: f64,
    paused: bool,
    every: Option<Seconds>,
    platform: Option<Platform>,
    children: Vec<Config>,
    labels: BTreeMap<String, String>,
    settings: Value,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Platform {
    Simulated,
    Ray { url: String },
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
struct Seconds(u32);

impl TryFrom<String> for Seconds {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let seconds = text.strip_suffix('s').and_then(|n| n.parse().ok());
        seconds.map(Self).ok_or("not a duration")
    }
}

fn read(text: &str) -> Result<Config, InputError> {
    Document::parse("c.yaml", text)?.deserialize()
}

#[test]
fn the_field_decides_what_a_scalar_means() {
    for name in ["no", "on", "1.10", "007", "1e3", "true", "12:30", "a\u{a0}b", "it’s"] {
        assert_eq!(read(&format!("name: {name}")).unwrap().name, name);
    }
    for ten in ["10", "'10'", "010", "10.0", "1e1", "+10", "0xA"] {
        assert_eq!(read(&format!("replicas: {ten}")).unwrap().replicas, 10);
    }
    for yes in ["yes", "True", "\"true\"", "ON"] {
        assert!(read(&format!("paused: {yes}")).unwrap().paused);
    }
    assert_eq!(read("replicas: 1_000").unwrap().replicas, 1000);
    assert!(read("ratio: .nan").unwrap().ratio.is_nan());
    assert_eq!(read("ratio: -.inf").unwrap().ratio, f64::NEG_INFINITY);
    assert_eq!(read("every: 30s").unwrap().every, Some(Seconds(30)));
    assert_eq!(read("platform: Simulated").unwrap().platform, Some(Platform::Simulated));
}

#[test]
fn empty_values_are_empty() {
    for text in ["", "# nothing\n", "---\n", "children:\nlabels:\nevery: ~\n"] {
        assert_eq!(read(text).unwrap(), Config::default());
    }
}

#[test]
fn free_form_values_lose_nothing() {
    let text = "settings: {z: 0.30000000000000004, a: [1, -2, '3', no, 007, .inf, null], 5: 2.0}";
    let expected = r#"{"z":0.30000000000000004,"a":[1,-2,"3","no","007",".inf",null],"5":2.0}"#;
    assert_eq!(read(text).unwrap().settings.to_string(), expected);
    assert_eq!(Document::parse("c", text).unwrap().value()["settings"].to_string(), expected);
}

#[test]
fn json_is_read_with_tabs_and_escapes() {
    let config =
        read("\u{feff}{\r\n\t\"name\":\"\\ud83d\\ude00\\/\",\r\n\t\"replicas\":\t2\r\n}").unwrap();
    assert_eq!((config.name.as_str(), config.replicas), ("😀/", 2));
}

#[test]
fn merges_prefer_own_keys_then_the_first_source() {
    let text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n";
    let value = Document::parse("c", text).unwrap().value();
    assert_eq!(value["c"], json!({"x": 3, "y": 1, "z": 2}));
}

#[test]
fn errors_name_the_place_and_the_cause() {
    for (text, expected) in [
        ("children:\n  - replcas: 1", "2:5: unknown key `replcas`; did you mean `replicas`?"),
        ("platform: simulted", "1:11: unknown choice `simulted`; did you mean `simulated`?"),
        ("platform:\n  ray: {}", "2:3: missing key `url`"),
        ("platform:\n  ray:\n  url: x", "3:3: unknown key `url` beside `ray`"),
        ("platform:\n  ray:\n  simulated:", "3:3: `simulated` conflicts with `ray` on line 2"),
        ("name: a\nratio: 1\nname: b", "3:1: duplicate key `name`: set on line 1 and on line 3"),
        ("replicas: 1.5", "1:11: expected a whole number, found `1.5`"),
        ("replicas: -1", "1:11: expected a whole number, 0 or more, found `-1`"),
        ("ratio: 0,5", "1:8: expected a number"),
        ("name:\nratio: 1", "1:1: expected text, found no value"),
        ("children: x", "1:11: expected a list"),
        ("every: soon", "1:8: not a duration"),
        ("name: !env HOME", "1:12: the tag `!env` is not supported"),
        ("name: a\n---\nname: b", "3:1: a second document"),
        ("labels:\n\ta: b", "2:1: this line is indented with a tab"),
        ("labels:\n  a: b\n\tc: d", "3:1: this line is indented with a tab"),
        ("// exported\n{\n  \"name\": \"a\"\n}", "1:1: `//` starts no comment"),
        ("```yaml\nname: a\n```", "1:1: this line is a Markdown code fence"),
        ("name: “web”", "1:7: a curly quote"),
        ("labels:\n\u{a0}\u{a0}a: b", "2:1: a non-breaking"),
        ("settings:\n  a:\u{a0}1", "2:3: a non-breaking"),
        ("settings:\n  – a", "2:3: a long dash"),
        ("settings: &a [*a]", "1:15: this alias"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("c.yaml:{expected}")), "{text:?} gave {error}");
    }
}

#[test]
fn errors_show_the_line_harmlessly() {
    let error = read("name: a\nreplicas: many # \u{202e}").unwrap_err();
    let expected = r"c.yaml:2:11: expected a whole number, found `many`
  |
2 | replicas: many # \u{202e}
  |           ^^^^";
    assert_eq!(error.to_string(), expected);
    let long = format!("{{name: {}, replicas: {0}}}", "é".repeat(10_000));
    assert!(read(&long).unwrap_err().to_string().len() < 1000);
}

#[test]
fn paths_find_their_line_or_an_ancestor() {
    let text = "# top\nlist:\n  - a: 1\n  - a: 2\n    b: 3\nnotes:\n  x: 0\n  x.io/min: 4\n";
    let document = Document::parse("c", text).unwrap();
    for (path, line) in [
        ("list[1].b", 5),
        ("list[1].absent.deeper", 4),
        ("list[7]", 2),
        ("notes.x.io/min", 8),
        ("notes[\"x.io/min\"]", 8),
        ("notes.x", 7),
        ("absent", 2),
    ] {
        assert_eq!(document.line(path), line, "{path}");
    }
    assert_eq!(document.error_at("list[1].b", "too low").summary(), "c:5:5: too low");
}

#[test]
fn later_documents_keep_the_lines_of_the_file() {
    let documents = Document::parse_all("c", "---\na: 1\n---\n---\na: 2\n---\n").unwrap();
    assert_eq!(documents.iter().map(|d| d.line("a")).collect::<Vec<_>>(), [2, 5]);
}

#[test]
fn limits_are_enforced() {
    let aliases = |first: &str, levels: usize, width: usize| {
        let level =
            |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(width));
        format!("a0: &a0 {first}\n") + &(1..=levels).map(level).collect::<String>()
    };
    for text in [
        "[".repeat(100_000),
        "- ".repeat(100_000),
        aliases("x", 12, 9),
        aliases("x", 100, 1),
        aliases(&"x".repeat(10_000), 4, 10),
        "#".repeat(17 << 20),
    ] {
        assert_eq!(read(&text).unwrap_err().kind(), ErrorKind::OverLimit);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_is_read_or_refused_printably(
        text in r#"(name|ratio|children|platform|ray|<<|: |- |\n|  |&a |\*a|---|[\[\]{},"'|#!?\t\r1é]|(?s:.)){0,24}"#
    ) {
        if let Err(error) = read(&text) {
            prop_assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'));
        }
    }
}
