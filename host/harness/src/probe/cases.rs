//! The awkward contexts that every policy meets sooner or later, one trouble in each.

use serde_json::{Value, json};
use trimtab_core::spec::MAX_REPLICAS;

use super::Probe;
use crate::scenario::format::Scenario;

const MANY_TARGETS: usize = 50;
/// The default tick is too fine to get past a policy's delays in a few calls.
const SLOW_TICK: &str = "5m";

/// Parts of a scenario in its own format.
#[derive(Clone)]
pub(super) struct Draft {
    pub name: String,
    /// The start, without the targets.
    pub given: Value,
    pub targets: Vec<Value>,
    pub steps: Vec<Value>,
}

impl Draft {
    pub fn finish(mut self) -> Scenario {
        self.given["targets"] = self.targets.into();
        for step in &mut self.steps {
            step["expect"] = json!({ "fault": "none" });
        }
        let scenario = json!({ "name": self.name, "given": self.given, "steps": self.steps });
        serde_json::from_value(scenario).expect("the probe writes the scenario format")
    }
}

impl Probe {
    /// A map from each metric's name to what `metric` gives.
    pub(super) fn each_metric(&self, mut metric: impl FnMut() -> Value) -> Value {
        self.metrics.iter().map(|name| (name.clone(), metric())).collect()
    }

    /// `keys` over an ordinary target, whose every metric is `metric`.
    fn draft(&self, name: &str, keys: &Value, metric: &Value) -> Draft {
        let target = |name: &String| {
            let metrics = self.each_metric(|| metric.clone());
            let ordinary = json!({ "name": name, "desired": 3, "max": 100, "metrics": metrics });
            merged(ordinary, keys)
        };
        Draft {
            name: name.into(),
            given: json!({}),
            targets: self.targets.iter().map(target).collect(),
            steps: vec![json!({}), json!({ "set": { "tick": SLOW_TICK }, "for": "20m" })],
        }
    }
}

pub(super) fn merged(mut map: Value, keys: &Value) -> Value {
    for (key, value) in keys.as_object().into_iter().flatten() {
        map[key] = value.clone();
    }
    map
}

pub(super) fn all(probe: &Probe) -> Vec<Scenario> {
    let (plain, usual) = (json!({}), json!({ "value": 12, "shared": 12 }));
    let ordinary = |name: &str| probe.draft(name, &plain, &usual);
    let mut drafts = vec![ordinary("an ordinary context, with an empty history")];
    drafts.extend(targets().map(|(name, keys)| probe.draft(name, &keys, &usual)));
    drafts.extend(metrics().map(|(name, metric)| probe.draft(name, &plain, &metric)));
    drafts.extend(starts().map(|(name, given)| Draft { given, ..ordinary(name) }));
    drafts.extend(timelines(probe).map(|(name, steps)| Draft { steps, ..ordinary(name) }));
    let idle = json!({ "desired": 0, "min": 0 });
    drafts.push(probe.draft("zero replicas and no load", &idle, &json!(0)));

    let mut many = ordinary("many targets, some with odd names");
    let odd = ["a b/c.d", "\"quoted\" \\ {x}", "модель-😀", "0"].map(String::from);
    let names = odd.into_iter().chain((1..).map(|number| format!("extra-{number}")));
    let room = MANY_TARGETS.saturating_sub(many.targets.len());
    for name in names.filter(|name| !probe.targets.contains(name)).take(room) {
        many.targets.push(merged(many.targets[0].clone(), &json!({ "name": name })));
    }
    drafts.push(many);
    drafts.into_iter().map(Draft::finish).collect()
}

pub(super) fn targets() -> [(&'static str, Value); 13] {
    let flapping = (0..200).rev().map(|age: u32| {
        json!({ "at": format!("{}s ago", age * 10), "before": 4 - age % 2, "after": 3 + age % 2 })
    });
    let node = json!({ "cpu": 4, "memory": "16Gi" });
    let nothing = json!({ "cpu": 0, "memory": 0 });
    [
        ("no metrics", json!({ "metrics": {} })),
        ("zero replicas", json!({ "desired": 0, "min": 0 })),
        ("no replica is ready", json!({ "ready": 0 })),
        ("the replicas do not exist yet", json!({ "current": 0 })),
        ("more replicas than are desired", json!({ "desired": 0, "min": 0, "current": 5 })),
        ("min and max are 0", json!({ "min": 0, "max": 0 })),
        ("a count below min", json!({ "min": 50 })),
        ("the largest count", json!({ "desired": MAX_REPLICAS, "max": MAX_REPLICAS })),
        ("a long history", json!({ "history": flapping.collect::<Vec<_>>() })),
        (
            "replicas in every phase",
            json!({
                "replicas": [
                    { "started": null, "protected": true },
                    { "ready": false, "started": "in 1m", "idle_since": "in 1m" },
                    { "phase": "pending" },
                    { "phase": "stopping", "ready": true },
                    { "phase": "failed" },
                ],
                "containers": [{ "name": "app" }],
            }),
        ),
        (
            "idle replicas with requests",
            json!({
                "replicas": [{ "count": 3, "idle_since": "1d ago" }],
                "containers": [{ "name": "app", "requests": node }],
                "offer": { "capacity": node, "price_per_hour": 0.2, "start_up": "2m" },
            }),
        ),
        (
            "no capacity, at no price",
            json!({
                "containers": [{ "name": "app", "requests": nothing }],
                "offer": { "capacity": nothing, "price_per_hour": 0, "start_up": "0s" },
            }),
        ),
        (
            "a platform that does not report its replicas",
            json!({ "current": 3, "replicas": [], "chooses_replicas": false }),
        ),
    ]
}

pub(super) fn metrics() -> [(&'static str, Value); 10] {
    let level = |value: f64| json!({ "value": value, "each": value, "past": [{ "for": "1h", "value": value }] });
    [
        ("missing metrics", Value::Null),
        ("zero values", level(0.0)),
        ("huge values", level(1e300)),
        ("the largest values", level(f64::MAX)),
        ("tiny values", level(5e-324)),
        ("negative values", level(-12.5)),
        ("values without readings", json!(12)),
        (
            "a reading from a replica that is gone",
            json!({ "readings": [{ "replica": "gone", "value": 3, "age": "90s" }] }),
        ),
        (
            "a series with gaps",
            json!({ "values": [5, null], "past": [{ "for": "2d", "every": "7m", "values": [0, null, 1e9] }] }),
        ),
        ("values that swing", json!({ "values": [1e12, 0, -1e12] })),
    ]
}

pub(super) fn starts() -> [(&'static str, Value); 10] {
    let pending = json!([
        { "needs": {} },
        { "needs": { "cpu": 1 }, "count": 0, "targets": [] },
        { "needs": { "cpu": 1e15, "example.com/unheard-of": 1 }, "gang": "big", "count": 2 },
        { "needs": { "cpu": "1m" }, "count": 1000, "spread": true, "since": "in 1m" },
    ]);
    [
        ("foreign state: bytes", json!({ "state_base64": "/wD+gAE=" })),
        ("foreign state: text", json!({ "state": "{\"cut\": [1, 2" })),
        ("foreign state: a map", json!({ "state": { "version": 99, "seen": [null] } })),
        ("foreign state: a list", json!({ "state": [1, "two", {}] })),
        ("foreign state: a number", json!({ "state": -1 })),
        ("a clock at 1970", json!({ "now": 0 })),
        ("a clock far ahead", json!({ "now": "2300-01-01T00:00:00Z" })),
        ("the shortest tick", json!({ "tick": "100ms", "seed": u64::MAX })),
        ("work that fits nowhere", json!({ "pending": pending })),
        ("a dry run", json!({ "dry_run": true })),
    ]
}

pub(super) fn timelines(probe: &Probe) -> [(&'static str, Vec<Value>); 7] {
    let then = |step: Value| vec![json!({ "for": "40s" }), merged(json!({ "for": "20s" }), &step)];
    [
        ("a clock that steps back", then(json!({ "set": { "now": "1h ago" } }))),
        ("a clock that stands still", then(json!({ "set": { "now": "10s ago" } }))),
        ("a clock that leaps ahead", then(json!({ "set": { "now": "in 400d" } }))),
        ("a restart", then(json!({ "restart": "10m" }))),
        ("someone else sets the count to 0", then(json!({ "outside": 0 }))),
        ("a failed launch", then(json!({ "fail_launch": "5m" }))),
        ("the metrics vanish", then(json!({ "metrics": probe.each_metric(|| Value::Null) }))),
    ]
}
