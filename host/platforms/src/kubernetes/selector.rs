//! Label selectors, as a Scale and a query write them.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// None asks only whether the label is there.
    values: Option<Vec<String>>,
    negated: bool,
}

/// Never empty: a target with no selector has no pods, rather than all of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

/// What a pod with this label is indexed under.
pub fn term(key: &str, value: &str) -> String {
    [key, "=", value].concat()
}

fn has_label(selector: &LabelSelector, key: &str) -> bool {
    selector.match_labels.as_ref().is_some_and(|labels| labels.contains_key(key))
}

impl Selector {
    pub fn parse(text: &str) -> Option<Self> {
        let mut in_set = false;
        let between_requirements = |c: char| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        };
        text.split(between_requirements).map(Requirement::parse).collect::<Option<_>>().map(Self)
    }

    pub fn of(selector: LabelSelector) -> Option<Self> {
        let labels = selector.match_labels.into_iter().flatten().map(|(key, value)| {
            Some(Requirement { key, values: Some(vec![value]), negated: false })
        });
        let expressions = selector.match_expressions.into_iter().flatten().map(|it| {
            let (values, negated) = match it.operator.as_str() {
                "In" => (Some(it.values?), false),
                "NotIn" => (Some(it.values?), true),
                "Exists" => (None, false),
                "DoesNotExist" => (None, true),
                _ => return None,
            };
            Some(Requirement { key: it.key, values, negated })
        });
        let all: Vec<_> = labels.chain(expressions).collect::<Option<_>>()?;
        (!all.is_empty()).then_some(Self(all))
    }

    /// As a manifest writes it.
    pub fn to_object(&self) -> LabelSelector {
        let mut object = LabelSelector::default();
        for Requirement { key, values, negated } in self.0.iter().cloned() {
            let operator = match (values.as_deref(), negated) {
                (Some([value]), false) if !has_label(&object, &key) => {
                    object.match_labels.get_or_insert_default().insert(key, value.clone());
                    continue;
                }
                (Some(_), false) => "In",
                (Some(_), true) => "NotIn",
                (None, false) => "Exists",
                (None, true) => "DoesNotExist",
            };
            let expression = LabelSelectorRequirement { key, operator: operator.into(), values };
            object.match_expressions.get_or_insert_default().push(expression);
        }
        object
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            let listed = |value| values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(key).is_some_and(listed) != *negated
        })
    }

    /// Terms under each of which every match is indexed.
    pub fn terms(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter(|it| !it.negated).filter_map(|it| match it.values.as_deref()? {
            [value] => Some(term(&it.key, value)),
            _ => None,
        })
    }
}

impl Requirement {
    fn parse(text: &str) -> Option<Self> {
        let word = |text: &str| {
            let plain = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
            text.trim().chars().all(plain).then(|| text.trim().to_owned())
        };
        let text = text.trim();
        let (key, values, negated) = if let Some((head, set)) = text.split_once('(') {
            let (key, operator) = head.trim().rsplit_once(' ')?;
            let negated = ["in", "notin"].iter().position(|it| *it == operator)? == 1;
            let values = set.strip_suffix(')')?.split(',').map(word).collect::<Option<_>>()?;
            (key, Some(values), negated)
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Some(vec![word(value)?]), true)
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Some(vec![word(value)?]), false)
        } else {
            (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!'))
        };
        Some(Self { key: word(key).filter(|key| !key.is_empty())?, values, negated })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = self.0.iter().map(|it| match (&it.key, it.values.as_deref(), it.negated) {
            (key, None, false) => key.clone(),
            (key, None, true) => format!("!{key}"),
            (key, Some([value]), false) => format!("{key}={value}"),
            (key, Some([value]), true) => format!("{key}!={value}"),
            (key, Some(values), false) => format!("{key} in ({})", values.join(",")),
            (key, Some(values), true) => format!("{key} notin ({})", values.join(",")),
        });
        out.write_str(&written.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_selects_as_kubernetes_does() {
        let labels = Labels::from([("app".into(), "web".into()), ("tier".into(), "".into())]);
        for (text, matches) in [
            ("app=web", true),
            ("app == web, tier=", true),
            ("app=web,zone", false),
            ("app!=web", false),
            ("zone!=a", true),
            ("app in (db, web),!zone", true),
            ("app notin (db,web)", false),
            ("zone notin (a,b),tier", true),
        ] {
            let selector = Selector::parse(text).unwrap();
            assert_eq!(selector.matches(&labels), matches, "{text}");
            assert_eq!(Selector::parse(&selector.to_string()), Some(selector));
        }
    }

    #[test]
    fn what_is_empty_or_malformed_selects_nothing() {
        for text in ["", "app=web,", "app in (a", "app near (a)", "=web", "app=\"web\""] {
            assert_eq!(Selector::parse(text), None, "{text}");
        }
        assert_eq!(Selector::of(LabelSelector::default()), None);
    }
}
