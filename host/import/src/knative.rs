//! Knative's annotations, on a Service of its own or on an InferenceService.

use trimtab_core::Span;
use trimtab_core::spec::Settings;

use crate::field::{Field, number};
use crate::goal::{Goal, Goals, MetricTarget};
use crate::object::{Object, is_about_scaling};
use crate::reading::{Reading, Source};
use crate::workload::{KNATIVE_TICK, Knative, Workload};
use crate::{PLACEHOLDER, Result};

pub const PREFIX: &str = "autoscaling.knative.dev/";
/// Stands in for Knative's "no limit".
const ASSUMED_MAX: u32 = 100;
const MIB: f64 = 1024.0 * 1024.0;

/// A component's own annotations, then those that it inherits.
pub struct Annotations<'a>(pub Vec<Field<'a>>);

impl<'a> Annotations<'a> {
    pub fn either(&self, keys: &[&str]) -> Result<Field<'a>> {
        let has = |layer: &&Field<'a>| layer.keys().any(|key| keys.contains(&key));
        self.0.iter().find(has).unwrap_or(&self.0[0]).either(keys)
    }

    /// Knative takes `min-scale` and the older `minScale` alike.
    pub fn knative(&self, name: &str) -> Result<Field<'a>> {
        let mut words = name.split('-');
        let first = words.next().unwrap_or_default().to_owned();
        let camel =
            words.fold(first, |so_far, word| so_far + &word[..1].to_uppercase() + &word[1..]);
        self.either(&[&format!("{PREFIX}{name}"), &format!("{PREFIX}{camel}")])
    }

    pub fn has(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.0.iter().flat_map(Field::keys).any(wanted)
    }

    pub fn is_hpa_class(&self) -> Result<bool> {
        let class = self.knative("class")?;
        let name = class.text()?;
        let name = name.as_deref().map(|it| it.trim_end_matches(".autoscaling.knative.dev"));
        if !matches!(name, None | Some("kpa" | "hpa")) {
            class.leave("it is read as Knative's own autoscaler");
        }
        Ok(name == Some("hpa"))
    }
}

pub fn counts_requests(metric: &str) -> bool {
    matches!(metric, "concurrency" | "rps")
}

pub fn read<'a>(object: &Object<'a>) -> Result<Vec<Workload<'a>>> {
    let template = object.spec.get("template").map()?;
    let annotations = Annotations(vec![template.get("metadata").get("annotations").map()?]);
    let pod = template.get("spec").map()?;
    let mut workload = object.workload(format!("deployment/{}", object.name));
    object.root.step(format!(
        "Knative would undo any change to its own Deployments, so Trimtab refuses them: run `{}` \
         as a plain Deployment of that name",
        object.name
    ));
    let is_hpa = annotations.is_hpa_class()?;
    let (metric, target) = (annotations.knative("metric")?, annotations.knative("target")?);
    let default = if is_hpa { "cpu" } else { "concurrency" };
    metric.note_default(&format!("it is Knative's default, {default}"));
    let name = metric.text()?.unwrap_or(default.into());

    let mut revision = Revision::new(&annotations, &pod);
    revision.aim(&name, &target, &mut workload)?;
    revision.finish(&mut workload)?;
    let min = annotations.knative("min-scale")?;
    let default = u32::from(workload.knative.is_none());
    min.note_default(&format!("`min` is Knative's default, {default}"));
    workload.min = min.count()?.unwrap_or(default);
    bounds(&mut workload, &min, &annotations.knative("max-scale")?)?;

    for key in object.annotations.keys().filter(|key| key.starts_with(PREFIX)) {
        object.annotations.get(key).ignore("Knative reads it only under `spec.template`");
    }
    for map in [&annotations.0[0], &pod, &template, &object.spec] {
        map.report_keys(is_about_scaling);
    }
    Ok(vec![workload])
}

/// Sets the maximum, and warns of a minimum of 0.
pub fn bounds(workload: &mut Workload<'_>, min: &Field<'_>, max: &Field<'_>) -> Result<()> {
    workload.max = max.count()?.filter(|max| *max > 0).unwrap_or_else(|| {
        let assumed = ASSUMED_MAX.max(workload.min);
        max.change(format!(
            "`{}` sets no limit, but a scaler needs one: `max` is {assumed}; choose your own",
            max.key()
        ));
        assumed
    });
    if workload.min == 0 {
        min.change(
            "with `min: 0`, nothing holds requests as Knative's activator did: the metric has to \
             count those that wait, or else set `min: 1`",
        );
    }
    Ok(())
}

/// The goals of one revision or component.
pub struct Revision<'r, 'a> {
    annotations: &'r Annotations<'a>,
    pod: &'r Field<'a>,
    /// For concurrency and rps: the name, what one replica can carry, and where that is said.
    loads: Vec<(String, f64, Field<'a>)>,
    /// Finds two goals for one of those.
    seen: Goals,
}

impl<'r, 'a> Revision<'r, 'a> {
    pub fn new(annotations: &'r Annotations<'a>, pod: &'r Field<'a>) -> Self {
        Self { annotations, pod, loads: Vec::new(), seen: Goals::default() }
    }

    /// Takes `target`, which may be absent, in Knative's unit for `metric`.
    pub fn aim(
        &mut self,
        metric: &str,
        target: &Field<'a>,
        workload: &mut Workload<'_>,
    ) -> Result<()> {
        let goal = match metric {
            _ if counts_requests(metric) => return self.load(metric, target),
            "cpu" if !target.is_set() => {
                target.note_default("the goal is the HPA's default: cpu at 80%");
                Goal::resource(metric, None, MetricTarget::percent(80), target)
            }
            "cpu" => Goal::resource(
                metric,
                None,
                MetricTarget::read("Utilization", target, target)?,
                target,
            ),
            "memory" => Goal::resource(metric, None, self.memory(target)?, target),
            _ => {
                let aim = MetricTarget::read("AverageValue", target, target)?;
                Goal::custom(
                    "Pods",
                    metric,
                    Reading::cluster(format!("pods/{metric}")),
                    aim,
                    target,
                )
            }
        };
        workload.goals.add(goal, target)
    }

    fn memory(&self, target: &Field<'_>) -> Result<MetricTarget> {
        let mib = target.number()?.ok_or_else(|| target.absent())?;
        target.note(format!(
            "Knative's memory target is in Mi, not percent: the goal is an average of {mib}Mi a pod"
        ));
        // In `containers`, or in a KServe `model` or framework block.
        let blocks = self.pod.value.as_object().into_iter().flat_map(|it| it.values());
        let containers = self.pod.value["containers"].as_array().into_iter().flatten();
        let request = |it: &serde_json::Value| {
            let written =
                ["requests", "limits"].iter().find_map(|key| it["resources"][key].get("memory"))?;
            let text = written.as_str().map_or_else(|| written.to_string(), Into::into);
            trimtab_core::quantity::parse(&text).ok()
        };
        let requested = blocks.chain(containers).filter_map(request).sum::<f64>() / MIB;
        if mib < requested / 10.0 {
            target.note(format!(
                "{mib}Mi is under a tenth of the {requested:.0}Mi that a pod requests, so the count \
                 may stay at `max`; if {mib}% was meant, use `averageUtilization`"
            ));
        }
        Ok(MetricTarget::average(mib * MIB, format!("{mib}Mi").into()))
    }

    fn load(&mut self, metric: &str, target: &Field<'a>) -> Result<()> {
        let hard = (metric == "concurrency").then(|| self.pod.get("containerConcurrency"));
        let limit = hard.as_ref().map(Field::number).transpose()?.flatten().filter(|it| *it > 0.0);
        let wanted = target.number()?.or(limit).unwrap_or_else(|| {
            let default = if metric == "rps" { 200.0 } else { 100.0 };
            target.note_default(&format!("the target is Knative's default, {default}"));
            default
        });
        let capacity = wanted.min(limit.unwrap_or(wanted));
        if let Some(hard) = hard.filter(|_| limit.is_some()) {
            hard.change(format!("`containerConcurrency` bounds the target, which is {capacity}, but nothing here enforces it on requests"));
        }
        self.seen.add(
            Goal::custom(
                "External",
                metric,
                unknown_reading(metric),
                MetricTarget::each(wanted),
                target,
            ),
            target,
        )?;
        if self.seen.0.len() > self.loads.len() {
            target.change(format!(
                "Knative measured {metric} itself. Put in place of `{PLACEHOLDER}` a source, and a \
                 query for the total over all replicas"
            ));
            self.loads.push((metric.into(), capacity, target.clone()));
        }
        Ok(())
    }

    /// One load alone suits the `knative` policy. Several metrics need `hpa`.
    pub fn finish(self, workload: &mut Workload<'_>) -> Result<()> {
        let annotation = |name| self.annotations.knative(name);
        annotation("initial-scale")?.leave("the count starts from the Deployment's");
        annotation("target-burst-capacity")?.leave("there is no activator");
        if let ([(metric, capacity, _)], []) = (&self.loads[..], &workload.goals.0[..]) {
            let mut settings = Settings::from_iter([
                ("metric".into(), (**metric).into()),
                ("target".into(), number(*capacity)),
            ]);
            for name in [
                "target-utilization-percentage",
                "panic-window-percentage",
                "panic-threshold-percentage",
                "activation-scale",
            ] {
                settings.extend(
                    annotation(name)?.number()?.map(|it| (name.replace('-', "_"), number(it))),
                );
            }
            for (name, key) in [
                ("window", "stable_window_s"),
                ("scale-down-delay", "scale_down_delay_s"),
                ("scale-to-zero-pod-retention-period", "scale_to_zero_pod_retention_period_s"),
            ] {
                settings.extend(seconds(&annotation(name)?)?.map(|it| (key.into(), number(it))));
            }
            self.pod.note("what is not set has Knative's own default; the cluster's config-autoscaler is not read");
            workload.tick = KNATIVE_TICK;
            workload.knative = Some(Knative {
                settings,
                metric: metric.clone(),
                reading: unknown_reading(metric),
            });
            return Ok(());
        }
        for (metric, capacity, at) in &self.loads {
            let percent = annotation("target-utilization-percentage")?.number()?.unwrap_or(70.0);
            at.change(format!("beside other metrics, {metric} is a goal of `hpa` at {percent}% of {capacity}, with no panic mode"));
            let aim = MetricTarget::each(capacity * percent / 100.0);
            workload
                .goals
                .add(Goal::custom("External", metric, unknown_reading(metric), aim, at), at)?;
        }
        // Knative gives its HPA this window in both directions.
        if let Some(window) = seconds(&annotation("window")?)? {
            let behavior = workload.behavior.get_or_insert_default();
            for direction in ["scaleUp", "scaleDown"] {
                behavior[direction]["stabilizationWindowSeconds"] = number(window.floor());
            }
        }
        Ok(())
    }
}

/// It does not parse, so the metric is missing and the target holds until it is filled in.
fn unknown_reading(metric: &str) -> Reading {
    let query = format!("<{PLACEHOLDER}: PromQL for the total {metric}>");
    Reading::of(Source::unknown_prometheus(), query)
}

/// A duration as Go writes it.
fn seconds(field: &Field<'_>) -> Result<Option<f64>> {
    let parse = |text: String| match &*text {
        "0" => Ok(0.0),
        _ => text
            .parse()
            .map(Span::as_secs_f64)
            .map_err(|_| field.expected("a duration, such as 90s")),
    };
    field.text()?.map(parse).transpose()
}
