//! As much of PromQL as it takes to find the series that a query reads.
//!
//! Nothing is refused here: the server judges the query, in whichever dialect it speaks.

/// The selectors that look at the present, each once.
pub fn selectors(query: &str) -> Vec<&str> {
    let mut found = Vec::new();
    is_founded(query, |selector| {
        if !found.contains(&selector) {
            found.push(selector);
        }
        true
    });
    found
}

/// What has been read so far of the query, or of the inside of one pair of parentheses.
#[derive(Default)]
struct Level {
    /// It is what `absent` asks about.
    excused: bool,
    /// An earlier argument was not founded.
    spoilt: bool,
    /// An earlier side of an `or` was.
    has_alternative: bool,
    /// The present side is not.
    lacking: bool,
    /// It is to the right of an `unless`.
    excluding: bool,
}

impl Level {
    fn take(&mut self, founded: bool) {
        self.lacking |= !founded && !self.excluding;
    }

    fn is_founded(&self) -> bool {
        self.excused || (!self.spoilt && (self.has_alternative || !self.lacking))
    }
}

/// Whether every selector that the answer needs `is_written`. An `or` needs only one of its sides,
/// and neither what follows `unless` nor what is inside `absent` is needed.
pub fn is_founded<'a>(query: &'a str, mut is_written: impl FnMut(&'a str) -> bool) -> bool {
    let (mut level, mut outer, mut in_absent) = (Level::default(), Vec::new(), false);
    let (mut rest, mut after_operand) = (blank(query), false);
    while let Some(first) = rest.chars().next() {
        let start = rest;
        let (word, after) = rest.split_at(rest.find(|c| !is_name(c)).unwrap_or(rest.len()));
        let (word, next) = (word.to_ascii_lowercase(), blank(after));
        (rest, after_operand) = match word.as_str() {
            "" if "[\"'`".contains(first) => (skip(rest), true),
            "" if first != '{' => {
                let fresh = Level { excused: std::mem::take(&mut in_absent), ..Level::default() };
                match first {
                    '(' => outer.push(std::mem::replace(&mut level, fresh)),
                    ')' => {
                        let inner = std::mem::replace(&mut level, outer.pop().unwrap_or(fresh));
                        level.take(inner.is_founded());
                    }
                    ',' => level = Level { spoilt: !level.is_founded(), ..fresh },
                    _ => {}
                }
                (&rest[first.len_utf8()..], first == ')')
            }
            "by" | "without" | "on" | "ignoring" | "group_left" | "group_right" | "bool" => {
                let labels = word != "bool" && next.starts_with('(');
                (if labels { skip(next) } else { next }, after_operand)
            }
            "inf" | "nan" => (next, true),
            _ if first.is_ascii_digit() || first == '.' => (next, true),
            // An operator. `default` is VictoriaMetrics's.
            _ if after_operand && !word.is_empty() => {
                if word == "or" || word == "default" {
                    level.has_alternative |= !std::mem::take(&mut level.lacking);
                }
                if matches!(word.as_str(), "or" | "default" | "and" | "unless") {
                    level.excluding = word == "unless";
                }
                (next, false)
            }
            _ if next.starts_with('(') || begins(next, "by") || begins(next, "without") => {
                in_absent = word.starts_with("absent");
                (next, false)
            }
            _ => {
                let end = if next.starts_with('{') { skip(next) } else { after };
                let selector = &start[..start.len() - end.len()];
                let next = blank(end);
                let next = if next.starts_with('[') { blank(skip(next)) } else { next };
                let in_the_past = begins(next, "offset") || next.starts_with('@');
                level.take(in_the_past || is_written(selector));
                (next, true)
            }
        };
        rest = blank(rest);
    }
    outer.iter().chain([&level]).all(Level::is_founded)
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_:.".contains(c)
}

fn begins(text: &str, keyword: &str) -> bool {
    text.split(|c| !is_name(c)).next().is_some_and(|word| word.eq_ignore_ascii_case(keyword))
}

/// What follows any spaces and comments.
fn blank(mut text: &str) -> &str {
    while let Some(comment) = text.trim_start().strip_prefix('#') {
        text = comment.split_once('\n').map_or("", |(_, rest)| rest);
    }
    text.trim_start()
}

/// What follows the string, or the brackets, at the start of `text`.
fn skip(text: &str) -> &str {
    let (mut chars, mut depth, mut quote) = (text.chars(), 0_usize, None);
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some('"' | '\''), '\\') => _ = chars.next(),
            (Some(open), _) => quote = (c != open).then_some(open),
            (None, '"' | '\'' | '`') => quote = Some(c),
            (None, '#') => _ = chars.find(|&c| c == '\n'),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
        if depth == 0 && quote.is_none() {
            break;
        }
    }
    chars.as_str()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_told_from_functions_labels_and_keywords() {
        for (query, expected) in [
            ("job:load:sum", &["job:load:sum"][..]),
            (r#"SUM BY (pod) (rate(a{b="}\"c", d='e'}[5m])) # f"#, &[r#"a{b="}\"c", d='e'}"#]),
            ("sum(a) without (b) / on(c) group_left(d) e > bool 1e-3", &["a", "e"]),
            (
                r#"label_replace({__name__="a"}, "b", "é", "c", `d\`) * -Inf"#,
                &[r#"{__name__="a"}"#],
            ),
            ("a - b[1m] offset 1w + c @ end() and a", &["a"]),
            ("max_over_time(rate(a[1m])[1h:5m]) + time()", &["a"]),
            ("vector(1) é {", &["{"]),
        ] {
            assert_eq!(selectors(query), expected);
        }
    }

    #[test]
    fn a_query_provides_for_absence_only_where_it_says_so() {
        for (query, founded) in [
            ("sum(dead) or vector(0)", true),
            ("dead * live OR on() live", true),
            ("live or dead", true),
            ("live / (sum(dead) or vector(1))", true),
            ("live unless on(a) dead > 0", true),
            ("absent(dead{a='or'}) * live", true),
            ("clamp_min(dead or live, 1) + dead offset 1w", true),
            ("dead default 0", true),
            ("sum(rate(dead[5m])) / (sum(live) or vector(1))", false),
            ("(live or vector(0)) + sum by (a) (dead)", false),
            ("dead or dead * live", false),
            ("dead unless live", false),
            ("live unless live and dead", false),
            ("absent(live) + (dead)", false),
            ("clamp_min(dead, scalar(live) or live)", false),
            ("sum((dead", false),
        ] {
            assert_eq!(is_founded(query, |it| it.starts_with("live")), founded, "{query}");
        }
    }
}
