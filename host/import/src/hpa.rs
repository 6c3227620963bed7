//! A HorizontalPodAutoscaler, of any version.

use serde_json::{Value, json};

use crate::field::Field;
use crate::goal::{Goal, MetricTarget, lower_first};
use crate::object::{Object, reference};
use crate::reading::Reading;
use crate::workload::Workload;
use crate::{Result, keda, kserve};

/// Where `autoscaling/v1` keeps what it has no field for.
const ALPHA: &str = "autoscaling.alpha.kubernetes.io";
const ADAPTER: &str = "metric-config.";
const DIRECTIONS: [&str; 2] = ["scaleUp", "scaleDown"];
const TYPES: [&str; 5] = ["Resource", "ContainerResource", "Pods", "Object", "External"];

pub fn read<'a>(object: &Object<'a>) -> Result<Vec<Workload<'a>>> {
    let spec = &object.spec;
    let mut workload = object.workload(reference(&spec.get("scaleTargetRef").map()?, None)?);
    let max = spec.get("maxReplicas");
    workload.min = spec.get("minReplicas").count()?.unwrap_or(1);
    workload.max = max.count()?.ok_or_else(|| max.absent())?;

    let (cpu, listed) = (spec.get("targetCPUUtilizationPercentage"), spec.get("metrics").items()?);
    if cpu.is_set() {
        let aim = MetricTarget::read("Utilization", &cpu, &cpu)?;
        workload.goals.add(Goal::resource("cpu", None, aim, &cpu), &cpu)?;
    }
    listed.iter().try_for_each(|entry| metric(entry, &mut workload))?;
    workload.behavior = behavior(&spec.get("behavior"))?;

    let alpha = |name: &str| object.annotations.get(&format!("{ALPHA}/{name}"));
    let mut named = listed.len() + usize::from(cpu.is_set());
    if object
        .root
        .get("apiVersion")
        .text()?
        .is_some_and(|it| it.ends_with("/v1") || it.ends_with("beta1"))
    {
        named += alpha("metrics").embedded(|list| {
            let entries = list.items()?;
            entries.iter().try_for_each(|entry| metric(entry, &mut workload))?;
            list.report_rest();
            Ok(entries.len())
        })?;
        let annotated =
            alpha("behavior").embedded(|it| behavior(&it).inspect(|_| it.report_rest()))?;
        if annotated.is_some() && workload.behavior.is_some() {
            let (first, second) = (alpha("behavior").place(), spec.get("behavior").place());
            return Err(spec.get("behavior").error(format!("two behaviors: {first} and {second}")));
        }
        workload.behavior = workload.behavior.or(annotated);
    }
    // These two are status.
    _ = (alpha("conditions"), alpha("current-metrics"));
    if named == 0 {
        spec.note("no metric is set, so the goal is the HPA's default: cpu at 80%");
        workload.goals.add(Goal::resource("cpu", None, MetricTarget::percent(80), spec), spec)?;
    }
    spec.report_rest();
    enable_if_handed_over(spec, &mut workload);
    let needs_hpa = adapter_annotations(object, &mut workload)?;
    hand_over(object, needs_hpa, &mut workload);
    Ok(vec![workload])
}

fn hand_over(object: &Object<'_>, needs_hpa: bool, workload: &mut Workload<'_>) {
    let Object { root, name, .. } = object;
    let has_adapter = needs_hpa || !workload.goals.0.iter().all(Goal::is_resource);
    match object.owner {
        Some(("ScaledObject", owner)) => {
            root.change(format!(
                "KEDA made this HPA, which does not tell whether the workload goes to 0: import the ScaledObject `{owner}` with it"
            ));
            // KEDA may have taken it to 0, and would no longer wake it.
            workload.guardrails.return_to_min = true;
            return keda::hand_over(object, owner, has_adapter);
        }
        Some(("InferenceService", owner)) => {
            return root.step(format!(
                "to hand over, set `{}: external` on the InferenceService `{owner}`",
                kserve::CLASS
            ));
        }
        _ if !has_adapter => {
            root.step(format!("to hand over: {} delete hpa {name}", object.kubectl()))
        }
        _ => {
            let off = json!({ "selectPolicy": "Disabled" });
            let patch = json!({ "spec": { "behavior": { "scaleUp": off, "scaleDown": off } } });
            root.step(format!("to hand over: {} patch hpa {name} -p '{patch}'", object.kubectl()));
            root.step(match needs_hpa {
                true => "keep the HPA: its adapter serves the metric only while the HPA exists",
                false => "keep the HPA, unless you know that your metrics adapter serves its metrics without it",
            });
        }
    }
    object.report_owner();
}

/// An autoscaler that is disabled in both directions has been handed over already, or frozen.
pub fn enable_if_handed_over(at: &Field<'_>, workload: &mut Workload<'_>) {
    let is_off =
        |it: &&mut Value| DIRECTIONS.iter().all(|key| it[key]["selectPolicy"] == "Disabled");
    if let Some(behavior) = workload.behavior.as_mut().filter(is_off) {
        for direction in DIRECTIONS {
            behavior[direction].as_object_mut().map(|rules| rules.shift_remove("selectPolicy"));
        }
        workload.dry_run = true;
        at.change("it is disabled in both directions, so the scaler is a `dry_run`: remove that to let it scale");
    }
}

/// Zalando's kube-metrics-adapter reads a metric's definition from the HPA that uses it. Returns
/// whether one is left that only the adapter can read.
fn adapter_annotations(object: &Object<'_>, workload: &mut Workload<'_>) -> Result<bool> {
    let mut carried = Vec::new();
    for goal in workload.goals.0.iter_mut().filter(|goal| goal.kind == "External") {
        let prefix = format!("{ADAPTER}external.{}.prometheus/", goal.name);
        let setting = |key: &str| object.annotations.get(&format!("{prefix}{key}"));
        if setting("query").is_set() {
            goal.reading = Reading::prometheus(&setting("prometheus-server"), &setting("query"))?;
            setting("interval").skip();
            carried.push(prefix);
        }
    }
    let keys = object.annotations.keys().filter(|key| key.starts_with(ADAPTER));
    let left: Vec<_> = keys.filter(|key| !carried.iter().any(|it| key.starts_with(it))).collect();
    left.iter().for_each(|key| object.annotations.get(key).skip());
    Ok(!left.is_empty())
}

/// One entry of `metrics`, as `v2` writes it or as `v1` and `v2beta1` did.
pub fn metric(entry: &Field<'_>, workload: &mut Workload<'_>) -> Result<()> {
    let written = entry.clone().map()?.get("type").required()?;
    let Some(kind) = TYPES.into_iter().find(|it| *it == written) else {
        workload.lose(entry, &format!("metrics of the type `{written}` are not imported"));
        return Ok(());
    };
    let block = entry.get(&lower_first(kind)).map()?;
    if !block.is_set() {
        return Err(block.absent());
    }
    let (aim, at) = aim(&block)?;
    if kind.ends_with("Resource") {
        let name = block.get("name").required()?;
        if !matches!(&*name, "cpu" | "memory") {
            workload.lose(entry, &format!("the metrics API has cpu and memory, but no `{name}`"));
            return Ok(());
        }
        let container = (kind != "Resource").then(|| block.get("container").required());
        return workload.goals.add(Goal::resource(&name, container.transpose()?, aim, &at), &at);
    }
    let named = block.get("metric").map()?;
    let name = named.get("name").or_same(block.get("metricName"))?.required()?;
    let labels = named.get("selector").or_same(block.either(&["selector", "metricSelector"])?)?;
    let mut query = format!("{}/", kind.to_lowercase());
    let described = block.get("describedObject").or(block.get("target"));
    if kind == "Object" {
        query += &reference(&described, None)?;
        query += "/";
    }
    // The HPA's client asks for an external metric in lower case, so adapters expect that.
    query += &if kind == "External" { name.to_lowercase() } else { name.clone() };
    let selector = selector(&labels.map()?)?;
    if !selector.is_empty() {
        query = format!("{query}?{selector}");
    }
    let mut goal = Goal::custom(kind, &name, Reading::cluster(query), aim, &at);
    if kind == "Object" {
        // The query does not have its `apiVersion`, which an export needs.
        goal.block["describedObject"] = described.value.clone();
    }
    workload.goals.add(goal, &at)
}

/// Also the field that holds the number.
pub fn aim<'a>(block: &Field<'a>) -> Result<(MetricTarget, Field<'a>)> {
    let target = block.get("target").map()?;
    let places = [
        ("Utilization", &target, "averageUtilization"),
        ("AverageValue", &target, "averageValue"),
        ("Value", &target, "value"),
        ("Utilization", block, "targetAverageUtilization"),
        ("AverageValue", block, "targetAverageValue"),
        ("AverageValue", block, "averageValue"),
        ("Value", block, "targetValue"),
    ];
    let mut given = Vec::new();
    for (kind, parent, key) in places {
        let field = parent.get(key);
        // Kubernetes itself writes a value of 0 beside an Object's average.
        if field.is_set() && !(kind == "Value" && field.quantity()?.0 == 0.0) {
            given.push((kind, field));
        }
    }
    let named = target.get("type");
    match &given[..] {
        [] => Err(block.error(format!("`{}` has no goal above 0 in `target`", block.key()))),
        [(kind, field)] => {
            if named.text()?.is_some_and(|named| named != *kind) {
                named.ignore(&format!("the number given is that of `{kind}`, which is used"));
            }
            Ok((MetricTarget::read(kind, &named, field)?, field.clone()))
        }
        [(_, first), (_, second), ..] => {
            let [a, b] = [first, second].map(|it| format!("{} ({})", it.value, it.place()));
            Err(second.error(format!("two goals for one metric: {a} and {b}; keep one")))
        }
    }
}

/// A label selector, as kubectl takes it.
fn selector(field: &Field<'_>) -> Result<String> {
    let labels = field.get("matchLabels").map()?;
    let mut terms = Vec::new();
    for key in labels.keys() {
        terms.push(format!("{key}={}", labels.get(key).text()?.unwrap_or_default()));
    }
    for expression in field.get("matchExpressions").items()? {
        let (key, operator) = (expression.get("key").required()?, expression.get("operator"));
        let values = expression.get("values").items()?;
        let values = values.iter().map(Field::required).collect::<Result<Vec<_>>>()?.join(",");
        terms.push(match &*operator.required()? {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "Exists" => key,
            "DoesNotExist" => format!("!{key}"),
            _ => return Err(operator.expected("In, NotIn, Exists or DoesNotExist")),
        });
    }
    terms.sort();
    Ok(terms.join(","))
}

/// The annotation's keys begin with a capital.
fn get<'a>(parent: &Field<'a>, capitalized: &str) -> Result<Field<'a>> {
    parent.clone().map()?.either(&[&lower_first(capitalized), capitalized])
}

pub fn behavior(field: &Field<'_>) -> Result<Option<Value>> {
    let mut behavior = json!({});
    for direction in ["ScaleUp", "ScaleDown"] {
        let written = get(field, direction)?;
        if written.is_set() {
            behavior[lower_first(direction)] = rules(&written)?;
        }
    }
    Ok(field.is_set().then_some(behavior))
}

fn rules(field: &Field<'_>) -> Result<Value> {
    let policy = |it: &Field<'_>| {
        let (kind, value) = (get(it, "Type")?.required()?, get(it, "Value")?.count()?);
        Ok(
            json!({ "type": kind, "value": value, "periodSeconds": get(it, "PeriodSeconds")?.count()? }),
        )
    };
    let policies =
        get(field, "Policies")?.items()?.iter().map(policy).collect::<Result<Vec<_>>>()?;
    let tolerance = get(field, "Tolerance")?;
    let rules = [
        (
            "stabilizationWindowSeconds",
            get(field, "StabilizationWindowSeconds")?.count()?.map(Value::from),
        ),
        ("selectPolicy", get(field, "SelectPolicy")?.text()?.map(Value::from)),
        ("policies", (!policies.is_empty()).then(|| policies.into())),
        ("tolerance", tolerance.is_set().then(|| tolerance.quantity()).transpose()?.map(|it| it.1)),
    ];
    Ok(rules.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}
