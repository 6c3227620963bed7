//! JSON pointers, and the part of JSONPath whose cost is one walk over the document.

use serde_json::Value;

use super::selector::quoted;

const MAX_STEPS: usize = 64;
const FORM: &str = "a query here is a JSON pointer such as /queues/0/depth, or a path such as \
                    queues[0].depth, queues[*].depth or queues[?(@.name=='jobs')].depth";

pub struct Path(Vec<Step>);

enum Step {
    /// A key, or an index.
    Child(String),
    Each,
    Where {
        field: String,
        equals: String,
    },
}

/// A place that a path leads to.
#[derive(Clone, Copy)]
pub struct Found<'a> {
    pub value: &'a Value,
    /// The last item that a `*` or a filter chose on the way.
    pub item: &'a Value,
    /// That item's key, if it is in a map.
    pub key: Option<&'a str>,
}

/// A string, number or boolean, as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, String> {
        let steps = match text.trim().strip_prefix('/') {
            Some(pointer) => {
                let step = |key: &str| Step::Child(key.replace("~1", "/").replace("~0", "~"));
                pointer.split('/').map(step).collect()
            }
            None => steps(text.trim()).ok_or(FORM)?,
        };
        if steps.len() > MAX_STEPS {
            return Err(format!("a path has at most {MAX_STEPS} steps"));
        }
        Ok(Self(steps))
    }

    /// A list at the end stands for its items. What is not there is found as null, so that an item
    /// which lacks the field is not quietly left out of a sum.
    pub fn find<'a>(&self, root: &'a Value) -> Vec<Found<'a>> {
        let mut found = vec![Found { value: root, item: root, key: None }];
        for step in &self.0 {
            found = found.into_iter().flat_map(|from| step.follow(from)).collect();
        }
        let spread = |found: Found<'a>| match found.value {
            Value::Array(items) => items.iter().map(|value| Found { value, ..found }).collect(),
            _ => vec![found],
        };
        found.into_iter().flat_map(spread).collect()
    }
}

impl Step {
    fn follow<'a>(&self, from: Found<'a>) -> Vec<Found<'a>> {
        let item = |key, value| Found { value, item: value, key };
        let mut items: Vec<_> = match (self, from.value) {
            (Self::Child(key), value) => {
                let child = value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?));
                return vec![Found { value: child.unwrap_or(&Value::Null), ..from }];
            }
            (_, Value::Array(items)) => items.iter().map(|value| item(None, value)).collect(),
            (_, Value::Object(map)) => map.iter().map(|(k, value)| item(Some(k), value)).collect(),
            _ => return vec![Found { value: &Value::Null, ..from }],
        };
        if let Self::Where { field, equals } = self {
            items.retain(|it| it.value.get(field).and_then(scalar).as_ref() == Some(equals));
        }
        items
    }
}

fn steps(text: &str) -> Option<Vec<Step>> {
    let dotted = format!(".{text}");
    let mut rest = match text.strip_prefix('$') {
        Some(rest) => rest,
        None if text.starts_with(['.', '[']) => text,
        None => &dotted,
    };
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = match rest.strip_prefix('[') {
            Some(inside) => bracketed(inside.trim_start())?,
            None => {
                let rest = rest.strip_prefix('.')?;
                let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                match key {
                    "" => return None,
                    "*" => (Step::Each, after),
                    _ => (Step::Child(key.into()), after),
                }
            }
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

fn bracketed(text: &str) -> Option<(Step, &str)> {
    let (step, rest) = if let Some(rest) = text.strip_prefix('*') {
        (Step::Each, rest)
    } else if let Some(filter) = text.strip_prefix('?') {
        let (field, rest) =
            filter.trim_start_matches(['(', ' ']).strip_prefix("@.")?.split_once("==")?;
        let field = Some(field.trim()).filter(|it| !it.contains(['.', '[', ' ']))?.into();
        let (equals, rest) = quoted(rest.trim_start()).or_else(|| bare(rest.trim_start()))?;
        (Step::Where { field, equals }, rest.trim_start_matches([')', ' ']))
    } else {
        let index = || bare(text).filter(|(index, _)| index.parse::<usize>().is_ok());
        let (key, rest) = quoted(text).or_else(index)?;
        (Step::Child(key), rest)
    };
    Some((step, rest.trim_start().strip_prefix(']')?))
}

fn bare(text: &str) -> Option<(String, &str)> {
    let (word, rest) = text.split_at(text.find([')', ']', ' '])?);
    Some((word.into(), rest))
}
