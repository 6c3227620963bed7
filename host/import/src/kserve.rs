//! A KServe InferenceService: a scaler for each component.
//!
//! A goal can be said in four places, of which KServe heeds some and drops the rest in silence.
//! Here all of them count.

use serde_json::{Value, json};

use crate::field::Field;
use crate::goal::{Goal, MetricTarget};
use crate::knative::{self, Annotations, Revision, counts_requests};
use crate::object::{Object, is_about_scaling};
use crate::reading::{Reading, Source};
use crate::workload::Workload;
use crate::{Result, hpa, keda};

pub const CLASS: &str = "serving.kserve.io/autoscalerClass";
const MODE: &str = "serving.kserve.io/deploymentMode";
const PERCENTAGE: &str = "serving.kserve.io/targetUtilizationPercentage";
/// KServe's own key, and the one that people write.
const METRIC: [&str; 2] = ["serving.kserve.io/metrics", "serving.kserve.io/metric"];

pub fn read<'a>(object: &Object<'a>) -> Result<Vec<Workload<'a>>> {
    let mut workloads = Vec::new();
    for name in ["predictor", "transformer", "explainer"] {
        let spec = object.spec.get(name).map()?;
        if !spec.is_set() && name == "predictor" {
            return Err(spec.absent());
        }
        if spec.is_set() {
            let own = spec.get("annotations").map()?;
            let annotations = Annotations(vec![own.clone(), object.annotations.clone()]);
            workloads
                .extend(Component { object, spec: &spec, annotations: &annotations }.read(name)?);
            own.report_keys(is_about_scaling);
            spec.get("autoScaling").report_rest();
            spec.report_keys(is_about_scaling);
            // A setting that is indented too far, as under `model`.
            let blocks = spec.keys().filter(|key| !matches!(*key, "labels" | "nodeSelector"));
            blocks.for_each(|key| spec.get(key).report_keys(is_about_scaling));
        }
    }
    object.spec.report_keys(|_| true);
    Ok(workloads)
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Percent,
    /// Percent for cpu and memory, and Knative's for the others.
    Standard,
    Knative,
}

/// A metric and its target, either of which may be absent.
struct Pair<'a> {
    metric: Option<String>,
    target: Field<'a>,
    unit: Unit,
}

struct Component<'c, 'a> {
    object: &'c Object<'a>,
    spec: &'c Field<'a>,
    annotations: &'c Annotations<'a>,
}

impl<'a> Component<'_, 'a> {
    fn read(&self, name: &str) -> Result<Option<Workload<'a>>> {
        let Self { object, spec, annotations } = self;
        let Some(serverless) = self.is_serverless()? else {
            spec.lose("ModelMesh scales its runtimes, not its services");
            return Ok(None);
        };
        if spec.get("workerSpec").is_set() {
            spec.lose(format!(
                "`{}` is left out: KServe allows a multi-node service only `{CLASS}: none`, and sets its count itself",
                object.name
            ));
            return Ok(None);
        }
        let mut workload = object.workload(format!("inferenceservice/{}/{name}", object.name));
        workload.name = format!("{}-{name}", object.name);
        let stop = annotations.either(&["serving.kserve.io/stop"])?;
        stop.leave("while a service is stopped, it has no Deployment to scale");
        let class = annotations.either(&[CLASS])?;
        let class_name = class.text()?.unwrap_or_default();
        hand_over(&class, &class_name, &workload.name);

        let mut revision = Revision::new(annotations, spec);
        let listed = spec.get("autoScaling").map()?.get("metrics").items()?;
        listed.iter().try_for_each(|entry| listed_metric(entry, &mut workload))?;
        for Pair { metric, target, unit } in
            self.pairs(serverless, &workload, !listed.is_empty())?
        {
            let metric = metric.unwrap_or_default();
            let aim = match (&*metric, unit) {
                (_, Unit::Knative) | ("concurrency" | "rps", Unit::Standard) => {
                    revision.aim(&metric, &target, &mut workload)?;
                    continue;
                }
                ("cpu" | "memory", _) if !target.is_set() => {
                    target.note(format!(
                        "no goal is set for {metric}, so it is KServe's default, 80%"
                    ));
                    MetricTarget::percent(80)
                }
                ("cpu" | "memory", _) => MetricTarget::read("Utilization", &target, &target)?,
                _ => {
                    return Err(target.error(format!(
                        "`{}` cannot be a goal for `{metric}`, only for cpu or memory",
                        target.key()
                    )));
                }
            };
            workload.goals.add(Goal::resource(&metric, None, aim, &target), &target)?;
        }
        spec.get("scaleMetricType")
            .ignore("KServe does not read it, and takes `scaleTarget` in its metric's usual unit");
        workload.behavior = self.behavior(serverless, &class_name)?;
        revision.finish(&mut workload)?;
        self.bounds(&mut workload, serverless)?;
        Ok(Some(workload))
    }

    fn behavior(&self, serverless: bool, class: &str) -> Result<Option<Value>> {
        let field = self.spec.get("autoScaling").get("behavior");
        let Some(behavior) = hpa::behavior(&field)? else {
            // KServe gives its HPA an empty one, which is not the same as none.
            return Ok((!serverless).then(|| json!({})));
        };
        let directions = behavior.as_object().into_iter().flat_map(|it| it.values());
        let mut keys = directions.filter_map(Value::as_object).flat_map(|rules| rules.keys());
        if class != "keda" {
            field.change(
                "KServe ignores `behavior` without the class `keda`, but it is carried over",
            );
        } else if keys.any(|key| key != "stabilizationWindowSeconds") {
            field.change("KServe uses only the stabilization windows of `behavior`, but all of it is carried over");
        }
        Ok(Some(behavior))
    }

    fn bounds(&self, workload: &mut Workload<'a>, serverless: bool) -> Result<()> {
        for (name, key) in [("min-scale", "minReplicas"), ("max-scale", "maxReplicas")] {
            let annotation = self.annotations.knative(name)?;
            if annotation.is_set() && !self.spec.get(key).is_set() {
                annotation.change(format!(
                    "KServe ignores `{}` in this mode, and reads only `{key}`; the scaler has the bound as it is written",
                    annotation.key()
                ));
            }
        }
        let min = self.spec.get("minReplicas").or_same(self.annotations.knative("min-scale")?)?;
        let max = self.spec.get("maxReplicas").or_same(self.annotations.knative("max-scale")?)?;
        workload.min = min.count()?.unwrap_or(1);
        if workload.knative.is_none() {
            keda::idling(self.spec, &min, workload)?;
            workload.guardrails.return_to_min = false;
        }
        if serverless {
            return knative::bounds(workload, &min, &max);
        }
        workload.max = max.count()?.filter(|max| *max > 0).unwrap_or_else(|| {
            max.note(format!(
                "`{}` is not set, so as in KServe `max` is {}: raise it to let it grow",
                max.key(),
                workload.min.max(1)
            ));
            workload.min.max(1)
        });
        Ok(())
    }

    /// None for ModelMesh.
    fn is_serverless(&self) -> Result<Option<bool>> {
        let mode = self.annotations.either(&[MODE])?.or(self
            .object
            .root
            .get("status")
            .get("deploymentMode"));
        let serverless = match mode.text()?.as_deref() {
            Some("RawDeployment" | "Standard") => return Ok(Some(false)),
            Some("Serverless" | "Knative") => true,
            Some("ModelMesh") => return Ok(None),
            Some(_) => {
                return Err(
                    mode.expected("Standard, RawDeployment, Knative, Serverless or ModelMesh")
                );
            }
            None => {
                // Only Standard mode reads these, so a service that has them runs in that mode.
                let has_standard_keys = self
                    .annotations
                    .has(|key| [CLASS, PERCENTAGE].contains(&key) || METRIC.contains(&key))
                    || ["autoScaling", "workerSpec"]
                        .iter()
                        .any(|key| self.spec.value.get(key).is_some());
                let serverless = self.object.kserve_is_knative.unwrap_or(!has_standard_keys);
                if self.object.kserve_is_knative.is_none() {
                    let name = match serverless {
                        true => "Knative mode, which is KServe's default",
                        false => "Standard mode, whose settings it has",
                    };
                    mode.note(format!("`{MODE}` is not set, so it is read as in {name}; --kserve-mode gives your cluster's default"));
                }
                serverless
            }
        };
        if serverless {
            mode.step(format!("Trimtab refuses a Deployment that Knative owns: deploy it anew with `{MODE}: Standard` (RawDeployment before KServe 0.16)"));
        }
        Ok(Some(serverless))
    }

    /// Each with its metric. A lone target goes with the one metric that is named elsewhere.
    fn pairs(
        &self,
        serverless: bool,
        workload: &Workload<'_>,
        has_list: bool,
    ) -> Result<Vec<Pair<'a>>> {
        let Self { spec, annotations, .. } = self;
        let mut pairs = Vec::new();
        let mut add = |metric: Field<'a>, target, unit| {
            pairs.push(Pair { metric: metric.text()?.map(|it| it.to_lowercase()), target, unit });
            Ok(())
        };
        let percentage = annotations.either(&[PERCENTAGE])?;
        let named = [annotations.either(&METRIC[..1])?, annotations.either(&METRIC[1..])?];
        for metric in named.iter().filter(|it| it.is_set()) {
            add(metric.clone(), percentage.clone(), Unit::Percent)?;
        }
        if !named.iter().any(Field::is_set) {
            add(named[0].clone(), percentage, Unit::Percent)?;
        }
        add(
            spec.get("scaleMetric"),
            spec.get("scaleTarget"),
            if serverless { Unit::Knative } else { Unit::Standard },
        )?;
        let metric = annotations.knative("metric")?;
        let target = annotations.knative("target")?;
        pairs.push(Pair { metric: metric.text()?, target, unit: Unit::Knative });

        let is_hpa = annotations.is_hpa_class()?;
        let default = |unit| if unit == Unit::Knative && !is_hpa { "concurrency" } else { "cpu" };
        let (mut complete, lone): (Vec<_>, Vec<_>) =
            pairs.into_iter().partition(|it| it.metric.is_some());
        for mut pair in lone.into_iter().filter(|it| it.target.is_set()) {
            let fits = |it: &&Pair<'_>| {
                pair.unit != Unit::Percent || !it.metric.as_deref().is_some_and(counts_requests)
            };
            let wanting = complete.iter().filter(fits).any(|it| !it.target.is_set());
            let mut names: Vec<_> = complete
                .iter()
                .filter(fits)
                .filter(|it| it.target.is_set() != wanting)
                .filter_map(|it| it.metric.clone())
                .collect();
            names.dedup();
            let key = pair.target.key();
            let name = match &names[..] {
                [] => default(pair.unit).to_owned(),
                [name] => name.clone(),
                _ => {
                    return Err(pair.target.error(format!(
                        "`{key}` could be for {}; name its metric",
                        names.join(" or ")
                    )));
                }
            };
            pair.target
                .note(format!("`{key}` has no metric beside it, and is taken to be for {name}"));
            pair.metric = Some(name);
            complete.push(pair);
        }
        // A metric that is named twice needs only one goal.
        let aimed: Vec<_> = complete
            .iter()
            .filter(|it| it.target.is_set())
            .filter_map(|it| it.metric.clone())
            .chain(workload.goals.0.iter().map(|goal| goal.name.clone()))
            .collect();
        complete.retain(|it| {
            it.target.is_set() || it.metric.as_ref().is_some_and(|name| !aimed.contains(name))
        });
        if complete.is_empty() && !has_list {
            let unit = if serverless { Unit::Knative } else { Unit::Standard };
            spec.note(format!(
                "`{}` names no metric, so it is KServe's default, {}",
                spec.key(),
                default(unit)
            ));
            complete.push(Pair {
                metric: Some(default(unit).into()),
                target: spec.get("scaleTarget"),
                unit,
            });
        }
        Ok(complete)
    }
}

fn hand_over(class: &Field<'_>, class_name: &str, deployment: &str) {
    let why = match class_name {
        "external" => return,
        "none" => "`none` resets the count, and would fight Trimtab",
        _ => "KServe then makes no autoscaler",
    };
    class.step(format!(
        "to hand over, set `{CLASS}: external`: {why}. That change restarts the pods"
    ));
    if class_name == "keda" {
        class.step(format!(
            "KServe leaves its ScaledObject `{deployment}` behind: delete that afterwards"
        ));
    }
}

/// One entry of `autoScaling.metrics`.
fn listed_metric(entry: &Field<'_>, workload: &mut Workload<'_>) -> Result<()> {
    let resource = entry.get("resource");
    let has_number = resource.get("target").keys().any(|key| key != "type");
    if resource.get("name").value == "cpu" && !has_number {
        resource.note("no goal is set for cpu, so it is KServe's default, 80%");
        entry.skip();
        return workload
            .goals
            .add(Goal::resource("cpu", None, MetricTarget::percent(80), entry), entry);
    }
    if entry.get("type").text()?.as_deref() != Some("External") {
        return hpa::metric(entry, workload);
    }
    let block = entry.get("external").map()?;
    let metric = block.get("metric").map()?;
    let backend = metric.get("backend").required()?;
    if backend != "prometheus" {
        workload.lose(entry, &format!("the backend `{backend}` is not imported"));
        return Ok(());
    }
    let query = metric.get("query");
    let mut reading =
        Reading::prometheus(&metric.get("serverAddress"), &query)?.with_kedas_zeros(&query);
    if let Some(namespace) = metric.get("namespace").text()? {
        reading.source.get_or_insert_with(Source::unknown_prometheus).config["params"]["namespace"] =
            namespace.into();
    }
    block.get("authenticationRef").leave(keda::CREDENTIALS);
    let target = block.get("target").map()?;
    let (named, at) = (target.get("type"), target.either(&["value", "averageValue"])?);
    if named.text()?.is_some_and(|it| it != "AverageValue") {
        named.ignore("KServe hands the number to KEDA as an average for each pod, and so it stays");
    }
    let aim = MetricTarget::read("AverageValue", &named, &at)?;
    workload.goals.add(Goal::custom("External", &backend, reading, aim, &at), &at)
}
