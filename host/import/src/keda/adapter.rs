//! Triggers that KEDA goes on reading, as a metrics adapter, while Trimtab decides.

use trimtab_core::quantity;
use trimtab_core::spec::MetricSpec;

use super::trigger::Trigger;
use crate::Result;
use crate::goal::{Goal, MetricTarget};
use crate::object::Object;
use crate::reading::Reading;
use crate::workload::Workload;

const SELECTOR: &str = "scaledobject.keda.sh/name";

/// The key that holds the goal, and the kinds of trigger that have it.
const GOAL_KEYS: [(&str, &[&str]); 11] = [
    ("lagThreshold", &["kafka", "apache-kafka", "nats-jetstream", "stan", "liiklus"]),
    ("threshold", &["prometheus", "loki", "graphite", "new-relic", "dynatrace"]),
    ("targetValue", &["metrics-api", "mssql", "azure-monitor", "gcp-stackdriver", "elasticsearch"]),
    ("value", &["gcp-pubsub", "gcp-cloudtasks", "kubernetes-workload", "rabbitmq"]),
    ("queueLength", &["azure-queue", "aws-sqs-queue", "artemis-queue"]),
    ("listLength", &["redis", "redis-cluster", "redis-sentinel"]),
    ("queryValue", &["mysql", "mongodb", "datadog"]),
    ("targetQueryValue", &["postgresql", "cassandra"]),
    ("targetMetricValue", &["aws-cloudwatch"]),
    ("messageCount", &["azure-servicebus"]),
    ("unprocessedEventThreshold", &["azure-eventhub"]),
];

pub fn is_served(metric: &MetricSpec) -> bool {
    metric.source.is_none()
        && (metric.query().starts_with("keda/") || metric.query().contains(SELECTOR))
}

pub fn composite(object: &Object<'_>) -> Reading {
    Reading::cluster(format!("external/composite-metric?{SELECTOR}={}", object.name))
}

/// The goal that KEDA gave its HPA for the trigger, if the input has that HPA.
fn goal_in_hpa(trigger: &Trigger<'_>, object: &Object<'_>) -> Option<f64> {
    let prefix = format!("s{}-", trigger.index);
    let metrics = object.hpa?["spec"]["metrics"].as_array()?.iter().map(|it| &it["external"]);
    let mut own = metrics
        .filter(|it| it["metric"]["name"].as_str().is_some_and(|it| it.starts_with(&prefix)));
    let target = &own.next()?["target"];
    let amount = target.get("averageValue").or(target.get("value"))?;
    amount.as_f64().or_else(|| quantity::parse(amount.as_str()?).ok())
}

pub fn add(trigger: &Trigger<'_>, object: &Object<'_>, workload: &mut Workload<'_>) -> Result<()> {
    let Trigger { field, index, kind, name, metadata } = trigger;
    let key = GOAL_KEYS.iter().find(|(_, kinds)| kinds.contains(&&**kind));
    let written = key.map(|(key, _)| metadata.get(key).number()).transpose()?.flatten();
    let threshold =
        metadata.keys().find(|key| key.starts_with("activation")).map(|key| metadata.get(key));
    let mut activation =
        threshold.as_ref().map(|it| it.number()).transpose()?.flatten().unwrap_or(0.0);
    let mut query = format!("keda/{}/{index}", object.name);
    let amount = goal_in_hpa(trigger, object).or(written).unwrap_or_else(|| {
        // The controller finds the goal in KEDA's HPA, and gives the value as a multiple of it.
        query += "/ratio";
        if let Some(threshold) = threshold.filter(|_| std::mem::take(&mut activation) > 0.0) {
            threshold.leave(
                "any value above 0 wakes the target; import KEDA's HPA too, which has the goal",
            );
        }
        1.0
    });
    field.note(format!("the `{kind}` trigger is read through KEDA"));
    let aim = MetricTarget::external(&field.get("metricType"), amount, field)?;
    let goal = Goal::custom(
        "External",
        name.as_ref().unwrap_or(kind),
        Reading::cluster(query),
        aim,
        field,
    );
    // All of its keys stay in force, in KEDA.
    field.skip();
    workload.goals.add(Goal { activation, ..goal }, field)
}
