//! Whether a pod's selectors and tolerations let it run on a new node of a pool.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Toleration};

use crate::kubernetes::selector::Labels;
use crate::pool::{Shape, Taint, TaintEffect};

pub const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Debug)]
pub struct Placement {
    selector: Labels,
    /// Required node affinity: any one term will do.
    terms: Option<Vec<NodeSelectorTerm>>,
    tolerations: Vec<Toleration>,
}

impl Placement {
    pub fn of(spec: &PodSpec) -> Self {
        let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
        let required =
            affinity.and_then(|it| it.required_during_scheduling_ignored_during_execution.clone());
        Self {
            selector: spec.node_selector.clone().unwrap_or_default(),
            terms: required.map(|it| it.node_selector_terms),
            tolerations: spec.tolerations.clone().unwrap_or_default(),
        }
    }

    pub fn allows(&self, shape: &Shape) -> bool {
        let tolerated = |taint| self.tolerations.iter().any(|it| tolerates(it, taint));
        self.selector.iter().all(|(key, value)| label(shape, key) == Some(value))
            && self.terms.as_ref().is_none_or(|terms| terms.iter().any(|it| matches(it, shape)))
            && shape
                .taints
                .iter()
                .all(|it| it.effect == TaintEffect::PreferNoSchedule || tolerated(it))
    }
}

/// With the labels that a kubelet adds, as far as they can be foreseen.
fn label<'a>(shape: &'a Shape, key: &str) -> Option<&'a str> {
    shape.labels.get(key).map(String::as_str).or(match key {
        "kubernetes.io/os" => Some("linux"),
        HOSTNAME => Some("(a new node)"),
        _ => None,
    })
}

/// An empty term matches nothing. The only field is the node's name, which no pod knows yet.
fn matches(term: &NodeSelectorTerm, shape: &Shape) -> bool {
    let [labels, fields] =
        [&term.match_expressions, &term.match_fields].map(|it| it.as_deref().unwrap_or_default());
    labels.len() + fields.len() > 0
        && labels.iter().all(|it| holds(it, label(shape, &it.key)))
        && fields.iter().all(|it| it.operator == "NotIn")
}

fn holds(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let listed = value.is_some_and(|value| values.iter().any(|it| it == value));
    let order = || Some(value?.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
    match requirement.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => order().is_some_and(|it| it.is_gt()),
        "Lt" => order().is_some_and(|it| it.is_lt()),
        _ => false,
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let Toleration { key, operator, value, effect, .. } = toleration;
    let [key, operator, value, effect] =
        [key, operator, value, effect].map(|it| it.as_deref().unwrap_or_default());
    let same_effect = matches!(
        (effect, taint.effect),
        ("", _) | ("NoSchedule", TaintEffect::NoSchedule) | ("NoExecute", TaintEffect::NoExecute)
    );
    let same_value = match operator {
        "" | "Equal" => value == taint.value,
        other => other == "Exists",
    };
    same_effect && same_value && (key.is_empty() || key == taint.key)
}
