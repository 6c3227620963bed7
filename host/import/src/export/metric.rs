//! An entry of the `hpa` policy's `metrics`, with what its query selects written back into it.

use serde_json::{Value, json};
use trimtab_core::Span;
use trimtab_core::spec::{Across, MetricSpec, TargetSpec};
use trimtab_platforms::kubernetes::{Query, QueryKind, Series};

use super::{inexpressible, reference};
use crate::field::Field;
use crate::goal::lower_first;

/// One that an HPA cannot read is kept all the same: while it fails, the HPA does not scale down.
pub fn entry(field: &Field<'_>, target: &TargetSpec, namespace: &str) -> Value {
    let kind = field.value["type"].as_str().unwrap_or_default();
    let key = lower_first(kind);
    let mut block = field.value[&key].clone();
    inexpressible(&field.get("activation"));

    let names = [&field.value["from"], &block["name"], &block["metric"]["name"]];
    let reads = names.into_iter().find_map(Value::as_str).unwrap_or_default().to_owned();
    let default = MetricSpec::unwindowed(&reads);
    let metric = target.metrics().iter().find(|it| it.name == reads).unwrap_or(&default);
    let query = Query::parse(metric.query()).ok().filter(|query| {
        metric.source.is_none() && query.namespace.as_ref().is_none_or(|it| it == namespace)
    });
    match (kind, query.map(|query| query.asked)) {
        _ if !block.is_object() || reads.is_empty() => field.lose(format!("`{}` is not a metric of an HPA", field.key())),
        _ if crate::keda::is_served(metric) => field.lose(format!(
            "`{reads}` is read through KEDA: in place of this HPA, take the pause annotations off the ScaledObject"
        )),
        ("Resource" | "ContainerResource", Some(QueryKind::Usage(_))) => {}
        ("Pods", Some(QueryKind::Pods(series))) | ("External", Some(QueryKind::External(series))) => {
            identify(&mut block, series);
        }
        ("Object", Some(QueryKind::Object { kind, name, series })) => {
            if block["describedObject"]["name"] != *name {
                block["describedObject"] = reference(&kind, &name, field);
            }
            identify(&mut block, series);
        }
        _ => field.lose(format!(
            "an HPA cannot read `{reads}` from where the scaler does: a metrics adapter must serve it under that name"
        )),
    }
    let differences = [
        ("window", metric.window != Span::ZERO),
        ("across", metric.across.is_some_and(|it| it != Across::Sum)),
        ("if_empty", metric.if_empty.is_some()),
        ("if_nan", metric.if_nan.is_some()),
    ];
    for (key, _) in differences.into_iter().filter(|(_, differs)| *differs) {
        field.change(format!("an HPA cannot express the `{key}` of the metric `{reads}`"));
    }
    json!({ "type": kind, key: block })
}

fn identify(block: &mut Value, Series { metric, selector }: Series) {
    let written = block["metric"]["name"].as_str().filter(|it| it.eq_ignore_ascii_case(&metric));
    block["metric"] = json!({ "name": written.unwrap_or(&metric) });
    if let Some(selector) = selector {
        block["metric"]["selector"] = json!(selector.to_object());
    }
}
