//! PromQL's series selectors: `name{a="b", c!~"d.*"}`, or with any names `{"a.b", "c.d"="e"}`.

use regex::{Regex, RegexBuilder};

const MAX_MATCHERS: usize = 32;
const MAX_COMPILED_BYTES: usize = 256 * 1024;
/// The compiler recurses, and at its own limit of 250 can overflow a thread's stack.
const MAX_NESTING: u32 = 32;
const FORM: &str = r#"a query here is NAME, NAME{label="value", ...} or rate(...) of one, with dotted names as {"a.b", "c.d"="value"}, not PromQL; `across` and `window` aggregate"#;

pub struct Selector {
    pub name: String,
    matchers: Vec<Matcher>,
}

struct Matcher {
    label: String,
    test: Test,
    negated: bool,
}

enum Test {
    Equals(String),
    Matches(Regex),
}

fn is_label_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, mut rest) = match text.trim().split_once('{') {
            Some((name, rest)) => (name.trim(), rest.strip_suffix('}').ok_or(FORM)?.trim()),
            None => (text.trim(), ""),
        };
        let name = match quoted(rest).filter(|_| name.is_empty()) {
            Some((name, after)) => {
                rest = after_comma(after)?;
                name
            }
            None if is_label_name(&name.replace(':', "_")) => name.into(),
            None => return Err(FORM.into()),
        };
        let mut matchers = Vec::new();
        while !rest.is_empty() {
            if matchers.len() == MAX_MATCHERS {
                return Err(format!("a selector tests at most {MAX_MATCHERS} labels"));
            }
            let (matcher, after) = Matcher::parse(rest)?;
            matchers.push(matcher);
            rest = after_comma(after)?;
        }
        Ok(Self { name, matchers })
    }

    /// The value that `label` must equal, if the selector says so.
    pub fn exact(&self, label: &str) -> Option<&str> {
        self.matchers.iter().find_map(|matcher| match &matcher.test {
            Test::Equals(value) if matcher.label == label && !matcher.negated => Some(&**value),
            _ => None,
        })
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.matchers.iter().map(|matcher| &*matcher.label)
    }

    /// The values of these labels, if it tests just those, and each for equality.
    pub fn exactly<const N: usize>(&self, labels: [&str; N]) -> Option<[String; N]> {
        let values = labels.iter().map(|label| self.exact(label).filter(|it| !it.is_empty()));
        let values: Vec<String> = values.map(|it| it.map(Into::into)).collect::<Option<_>>()?;
        values.try_into().ok().filter(|_| self.matchers.len() == N)
    }

    /// As in Prometheus, an absent label is an empty one.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.matchers.iter().all(|matcher| {
            let value = label(&matcher.label).unwrap_or_default();
            let passes = match &matcher.test {
                Test::Equals(wanted) => value == wanted,
                Test::Matches(pattern) => pattern.is_match(value),
            };
            passes != matcher.negated
        })
    }
}

fn after_comma(text: &str) -> Result<&str, &'static str> {
    match text.trim_start() {
        "" => Ok(""),
        more => more.strip_prefix(',').map(str::trim_start).ok_or(FORM),
    }
}

impl Matcher {
    fn parse(text: &str) -> Result<(Self, &str), String> {
        let plain = || {
            let (label, rest) = text.split_at(text.find(['=', '!'])?);
            is_label_name(label.trim()).then(|| (label.trim().into(), rest))
        };
        let (label, rest) = quoted(text).or_else(plain).ok_or(FORM)?;
        let rest = rest.trim_start();
        let operator = ["=~", "!~", "!=", "="].into_iter().find(|it| rest.starts_with(it));
        let operator = operator.ok_or(FORM)?;
        let (value, rest) = quoted(rest[operator.len()..].trim_start()).ok_or(FORM)?;
        let test = if operator.ends_with('~') {
            let pattern = RegexBuilder::new(&format!("^(?s:{value})$"))
                .size_limit(MAX_COMPILED_BYTES)
                .nest_limit(MAX_NESTING)
                .build();
            Test::Matches(pattern.map_err(|_| {
                format!("the pattern for `{label}` is not a regular expression, or is too large or too deeply nested")
            })?)
        } else {
            Test::Equals(value)
        };
        Ok((Self { label, test, negated: operator.starts_with('!') }, rest))
    }
}

/// The string in any of PromQL's quotes at the start of `text`, and what follows it.
pub fn quoted(text: &str) -> Option<(String, &str)> {
    let mut chars = text.chars();
    let quote = chars.next().filter(|c| "\"'`".contains(*c))?;
    let mut value = String::new();
    loop {
        match chars.next()? {
            c if c == quote => return Some((value, chars.as_str())),
            '\\' if quote != '`' => match chars.next()? {
                'n' => value.push('\n'),
                c if c == quote || c == '\\' => value.push(c),
                c => value.extend(['\\', c]),
            },
            c => value.push(c),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deeply_nested_pattern_is_refused() {
        let parse = |depth| Selector::parse(&format!("load{{zone=~\"a{}\"}}", "*".repeat(depth)));
        assert!(parse(20).is_ok());
        assert!(parse(200).is_err_and(|why| why.contains("too deeply nested")));
    }
}
