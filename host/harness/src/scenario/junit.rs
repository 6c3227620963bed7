//! Results as the JUnit XML that CI systems read.

use trimtab_core::text::printable;

use super::{Case, Outcome, Tally};

/// One `testsuite` for each file.
pub fn junit(cases: &[Case]) -> String {
    let mut xml = vec![
        r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned(),
        format!(r#"<testsuites name="trimtab" {}>"#, totals(cases)),
    ];
    for suite in cases.chunk_by(|a, b| a.file == b.file) {
        let file = escape(&suite[0].file);
        xml.push(format!(r#"  <testsuite name="{file}" {}>"#, totals(suite)));
        for case in suite {
            let (name, time) = (escape(&case.name), case.took.as_secs_f64());
            let open = format!(
                r#"    <testcase name="{name}" classname="{file}" file="{file}" time="{time:.3}""#
            );
            let (tag, message) = match &case.outcome {
                Outcome::Passed { .. } => {
                    xml.push(format!("{open}/>"));
                    continue;
                }
                Outcome::Failed { failure, .. } => {
                    let first = failure.mismatches.first();
                    let summary = first.map(|it| {
                        format!("{}: expected {}, actual {}", it.what, it.expected, it.actual)
                    });
                    ("failure", summary.unwrap_or_default())
                }
                Outcome::Broken(error) => ("error", error.summary()),
            };
            let details: Vec<_> = case.details().iter().map(|line| escape(line)).collect();
            let (message, details) = (escape(&message), details.join("\n"));
            xml.push(format!("{open}>"));
            xml.push(format!(r#"      <{tag} message="{message}">{details}</{tag}>"#));
            xml.push("    </testcase>".into());
        }
        xml.push("  </testsuite>".into());
    }
    xml.push("</testsuites>\n".into());
    xml.join("\n")
}

fn totals(cases: &[Case]) -> String {
    let (tests, Tally { failed, broken, .. }) = (cases.len(), Tally::of(cases));
    let time = cases.iter().map(|case| case.took).sum::<std::time::Duration>().as_secs_f64();
    format!(r#"tests="{tests}" failures="{failed}" errors="{broken}" time="{time:.3}""#)
}

/// XML 1.0 cannot hold control characters or U+FFFE and U+FFFF at all, even as references.
fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
