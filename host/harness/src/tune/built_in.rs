//! What is worth searching in each built-in policy. The goal comes first, since it is the lever.

use serde_json::{Value, json};
use trimtab_core::spec::Settings;

use super::space::MAX_DIMENSIONS;
use super::{Dimension, Key};
use crate::simulate::{Contender, Workload};

/// A key, its values, and the policy's own default, from which the search starts.
type Row = (String, String, Value);

fn row(key: &str, values: impl Into<String>, default: impl Into<Value>) -> Row {
    (key.into(), values.into(), default.into())
}

/// From a tenth of what a replica can do, to a little more than all of it.
fn goal(capacity: f64) -> String {
    format!("{:?}..{:?}", short(capacity / 10.0), short(capacity * 1.2))
}

fn short(value: f64) -> f64 {
    format!("{value:.2e}").parse().unwrap_or(value)
}

/// None for a policy that is not built in, or has nothing to search.
fn rows(policy: &str, workload: &Workload, settings: &mut Settings) -> Option<Vec<Row>> {
    let concurrency = f64::from(workload.concurrency());
    Some(match policy {
        "forecast" | "inference" => vec![row("objective", "0.0001..0.2", 0.01)],
        "hpa" => hpa(settings),
        "knative" => vec![
            row("target_utilization_percentage", "10.0..100.0", 70),
            row("stable_window_s", "10s..1h:5s", 60),
            row("scale_down_delay_s", "0s..1h:5s", 0),
            row("panic_window_percentage", "1..100", 10),
            row("panic_threshold_percentage", "110..1000", 200),
        ],
        "ray-serve" => vec![
            row("target_ongoing_requests", goal(concurrency), 2),
            row("upscale_delay_s", "0s..10m:5s", 30),
            row("downscale_delay_s", "0s..1h:5s", 600),
            row("upscaling_factor", "0.2..2.0:0.05", 1),
            row("downscaling_factor", "0.05..1.0:0.05", 1),
        ],
        "steps" => steps(settings),
        _ => return None,
    })
}

/// The dimensions of a built-in, or of the first member that has some, which `fixed` leaves free.
/// Their starting values, and whatever else they need, are added to `settings`.
pub fn default_dimensions(
    given: &Contender,
    workload: &Workload,
    settings: &mut Settings,
    fixed: &[Key],
) -> Option<Vec<Dimension>> {
    let (prefix, rows) = given.policies.iter().find_map(|(member, policy)| {
        let (prefix, own) = match member.name_if_any() {
            None => (String::new(), &mut *settings),
            Some(name) => (format!("{name}."), settings.get_mut(&name)?.as_object_mut()?),
        };
        Some((prefix, rows(&policy.id().name, workload, own)?))
    })?;
    let mut dimensions = Vec::new();
    for (key, values, default) in rows {
        // A key of the user's own, such as a metric's name with a dot, may not be one to search.
        let Ok(dimension) = format!("{prefix}{key}={values}").parse::<Dimension>() else {
            continue;
        };
        let key = &dimension.key;
        let placed = |settings: &mut Settings| {
            key.get(settings).is_some()
                || (!default.is_null() && key.set(settings, default).is_ok())
        };
        if !fixed.iter().any(|other| other.overlaps(key)) && placed(settings) {
            dimensions.push(dimension);
        }
    }
    dimensions.truncate(MAX_DIMENSIONS);
    Some(dimensions)
}

fn hpa(settings: &mut Settings) -> Vec<Row> {
    let cpu =
        json!({ "name": "cpu", "target": { "type": "Utilization", "averageUtilization": 80 } });
    let metrics =
        settings.entry("metrics").or_insert(json!([{ "type": "Resource", "resource": cpu }]));
    let mut rows = Vec::new();
    for (index, metric) in metrics.as_array().into_iter().flatten().enumerate() {
        for (block, content) in metric.as_object().into_iter().flatten() {
            for (name, value) in content["target"].as_object().into_iter().flatten() {
                let key = format!("metrics[{index}].{block}.target.{name}");
                match amount(value) {
                    Some(_) if name == "averageUtilization" => rows.push(row(&key, "10..120", ())),
                    Some(amount) => rows.push(row(&key, around(amount), ())),
                    None => {}
                }
            }
        }
    }
    let given = |key, default: Value| settings.get(key).cloned().unwrap_or(default);
    let (window, tolerance) =
        (given("downscale_stabilization_s", json!(300)), given("tolerance", json!(0.1)));
    rows.extend([
        row("behavior.scaleDown.stabilizationWindowSeconds", "0s..1h:5s", window),
        row("behavior.scaleUp.stabilizationWindowSeconds", "0s..10m:5s", 0),
        row("behavior.scaleUp.tolerance", "0..0.3:0.01", tolerance.clone()),
        row("behavior.scaleDown.tolerance", "0..0.3:0.01", tolerance),
    ]);
    rows
}

/// A number above 0, which Kubernetes may write as text, or in thousandths.
fn amount(value: &Value) -> Option<f64> {
    let written = || value.as_str()?.replace('m', "e-3").parse().ok();
    value.as_f64().or_else(written).filter(|amount| *amount > 0.0)
}

fn around(value: f64) -> String {
    format!("{:?}..{:?}", short(value / 4.0), short(value * 2.0))
}

fn steps(settings: &Settings) -> Vec<Row> {
    let mut rows = Vec::new();
    let rules = settings.get("rules").and_then(Value::as_array).into_iter().flatten();
    for (index, rule) in rules.enumerate() {
        for (metric, bounds) in rule["when"].as_object().into_iter().flatten() {
            for (side, bound) in bounds.as_object().into_iter().flatten() {
                let key = format!("rules[{index}].when.{metric}.{side}");
                rows.extend(amount(bound).map(|bound| row(&key, around(bound), ())));
            }
        }
        for action in ["add", "remove"] {
            let most = rule[action].as_u64().map(|count| count.saturating_mul(4).max(10));
            let key = format!("rules[{index}].{action}");
            rows.extend(most.map(|most| row(&key, format!("1..{most}"), ())));
        }
        rows.push(row(&format!("rules[{index}].wait_s"), "0s..1h:5s", ()));
    }
    rows
}
