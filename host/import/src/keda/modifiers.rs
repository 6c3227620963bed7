//! A ScaledObject's `scalingModifiers`, which make one metric of its triggers.

use std::sync::LazyLock;

use regex::Regex;

use super::adapter;
use super::trigger::Trigger;
use crate::Result;
use crate::field::Field;
use crate::goal::{Goal, MetricTarget};
use crate::members::{Composite, Term};
use crate::object::Object;
use crate::workload::Workload;

/// Our formula repeats KEDA's, and has a limit on its length.
const MAX_TOKENS: usize = 24;
const MAX_METRIC_USES: usize = 6;

pub fn read(
    object: &Object<'_>,
    modifiers: &Field<'_>,
    triggers: &[Trigger<'_>],
    workload: &mut Workload<'_>,
) -> Result<()> {
    let (formula, target, named) =
        (modifiers.get("formula"), modifiers.get("target"), modifiers.get("metricType"));
    let goal = target.number()?.ok_or_else(|| target.absent())?;
    let aim = MetricTarget::external(&named, goal, &target)?;
    let activation = modifiers.get("activationTarget").number()?.unwrap_or(0.0);

    let readable = triggers.iter().filter(|it| it.has_own_source(object));
    let names: Vec<_> = readable
        .filter_map(|it| it.name.as_deref())
        .filter(|it| !matches!(*it, "cpu" | "memory"))
        .collect();
    // A formula has no rate policies, and no tolerance, without which a `Value` never settles.
    let fits =
        named.text()?.is_none_or(|kind| kind == "AverageValue") && !workload.has_rate_rules();
    let Some(terms) = translate(&formula.required()?, &names).filter(|_| fits) else {
        formula.note("KEDA goes on computing the formula, and the scaler reads the result");
        triggers.iter().for_each(|trigger| trigger.field.skip());
        let goal = Goal::custom("External", "composite", adapter::composite(object), aim, &target);
        return workload.goals.add(Goal { activation, ..goal }, &target);
    };

    let mut inputs = Vec::new();
    for trigger in triggers {
        let is_used =
            |name: &String| terms.iter().any(|it| matches!(it, Term::Metric(used) if used == name));
        match trigger.name.clone().filter(is_used) {
            Some(name) => {
                trigger.field.get("metricType").skip();
                inputs.push((name, trigger.measured()?.reading));
            }
            None => trigger.field.ignore("the formula does not use it"),
        }
    }
    formula.change(
        "the formula is carried over with no tolerance, and is \
         stabilized by its metrics' peaks; with --through-keda it stays exactly as it is",
    );
    workload.composite = Some(Composite { terms, inputs, goal, activation });
    Ok(())
}

/// None unless it is arithmetic over `names` that rises with each of them. Only then do their
/// peaks bound its own, and only a constant divisor is never 0.
fn translate(formula: &str, names: &[&str]) -> Option<Vec<Term>> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[-/]?\s*\d+(\.\d+)?\b|\w+|\*\*|\S").expect("a pattern"));
    let mut follows_operand = false;
    let mut term = |token: &str| {
        let number = |text: &str| text.trim().parse::<f64>().ok().filter(|it| it.is_finite());
        let ends_operand = token.ends_with(|c: char| c == ')' || c.is_alphanumeric() || c == '_');
        let is_after_operand = std::mem::replace(&mut follows_operand, ends_operand);
        Some(Term::Text(match token {
            _ if names.contains(&token) => return Some(Term::Metric(token.into())),
            "float" => "double".into(),
            "," => ", ".into(),
            "+" | "*" => format!(" {token} "),
            "(" | ")" | "min" | "max" | "ceil" | "floor" | "round" | "int" => token.into(),
            _ => match token.split_at_checked(1)? {
                ("/", divisor) => format!(" / {}", number(divisor).filter(|it| *it > 0.0)?),
                ("-", amount) if is_after_operand => format!(" - {}", number(amount)?),
                _ => number(token).filter(|it| *it >= 0.0)?.to_string(),
            },
        }))
    };
    let terms: Vec<_> =
        TOKEN.find_iter(formula).map(|it| term(it.as_str())).collect::<Option<_>>()?;
    let uses = terms.iter().filter(|term| matches!(term, Term::Metric(_))).count();
    // In `a - 2 * b`, the minus reaches past its number.
    let subtracts_product = formula.split_once('-').is_some_and(|(_, rest)| rest.contains('*'));
    (terms.len() <= MAX_TOKENS && (1..=MAX_METRIC_USES).contains(&uses) && !subtracts_product)
        .then_some(terms)
}
