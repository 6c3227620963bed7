//! HorizontalPodAutoscalers: rivals for a target's count, and the index of KEDA's metrics.

use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, ExternalMetricSource, HPAScalingRules, HorizontalPodAutoscalerSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use trimtab_core::quantity;
use trimtab_core::target::OutsideBounds;

use super::kind::Served;
use super::objects::{AnyObject, KSERVE, KSERVE_CLASS, group, owner, part};
use super::query::{Series, Trigger};
use super::selector::Selector;
use super::watch::{Cached, Store};

pub struct Hpa {
    name: String,
    target: CrossVersionObjectReference,
    maker: Option<Maker>,
    /// Its `minReplicas` and `maxReplicas`, if it is disabled in both directions.
    disabled_within: Option<(u32, u32)>,
    /// Kept only if KEDA made it.
    external: Vec<ExternalMetricSource>,
}

/// What would make an HPA again, were it deleted.
enum Maker {
    ScaledObject(String),
    InferenceService(String),
}

fn scaled_object_term(name: &str) -> String {
    format!("scaledobject/{name}")
}

impl Cached for Hpa {
    type Wire = AnyObject;

    fn metadata(wire: &AnyObject) -> &ObjectMeta {
        &wire.metadata
    }

    fn keep(AnyObject { metadata, spec, .. }: AnyObject) -> Self {
        let spec: HorizontalPodAutoscalerSpec = part(spec.as_deref()).unwrap_or_default();
        let by_keda = owner(&metadata, "keda.sh", "ScaledObject").map(Maker::ScaledObject);
        let metrics = spec.metrics.filter(|_| by_keda.is_some()).unwrap_or_default();
        let behavior = spec.behavior.unwrap_or_default();
        let is_off = |rules: Option<HPAScalingRules>| {
            rules.and_then(|rules| rules.select_policy).as_deref() == Some("Disabled")
        };
        let bounds =
            (spec.min_replicas.unwrap_or(1).unsigned_abs(), spec.max_replicas.unsigned_abs());
        Self {
            maker: by_keda
                .or(owner(&metadata, KSERVE, "InferenceService").map(Maker::InferenceService)),
            name: metadata.name.unwrap_or_default(),
            target: spec.scale_target_ref,
            disabled_within: (is_off(behavior.scale_up) && is_off(behavior.scale_down))
                .then_some(bounds),
            external: metrics.into_iter().filter_map(|metric| metric.external).collect(),
        }
    }

    fn terms(&self) -> Vec<String> {
        let mut terms = vec![self.target.name.clone()];
        if let Some(Maker::ScaledObject(name)) = &self.maker {
            terms.push(scaled_object_term(name));
        }
        terms
    }
}

impl Hpa {
    fn scales(&self, served: &Served) -> bool {
        // Old manifests have no group, or the one that Deployments were in at first.
        let group = group(self.target.api_version.as_deref().unwrap_or_default());
        self.target.kind == served.kind && [&*served.group, "", "extensions"].contains(&group)
    }

    fn conflict(&self) -> String {
        let remedy = match &self.maker {
            None => {
                "set its `selectPolicy` to Disabled in both directions, or delete the HPA".into()
            }
            Some(Maker::ScaledObject(name)) => format!(
                "set `autoscaling.keda.sh/paused-scale-in` and `paused-scale-out` to \"true\" on \
                 KEDA's ScaledObject `{name}`"
            ),
            Some(Maker::InferenceService(name)) => {
                format!("set `{KSERVE_CLASS}: external` on the InferenceService `{name}`")
            }
        };
        format!(
            "the HorizontalPodAutoscaler `{}` scales it too; compare the two with `dry_run`, then {remedy}",
            self.name
        )
    }
}

impl Store<Hpa> {
    /// The bounds that disabled HPAs still enforce on a workload, or why an HPA would fight us.
    pub fn room_for(&self, served: &Served, name: &str) -> Result<Option<OutsideBounds>, String> {
        let mut bounds: Option<OutsideBounds> = None;
        for hpa in self.under(name).filter(|hpa| hpa.scales(served)) {
            let (min, max) = hpa.disabled_within.ok_or_else(|| hpa.conflict())?;
            // An HPA leaves a count of 0 alone, and KEDA writes a minimum of 0 as 1.
            let min = if min > 1 { min } else { 0 };
            let owner = format!("the HorizontalPodAutoscaler `{}`", hpa.name);
            bounds = Some(match bounds {
                None => OutsideBounds { min, max, owner },
                Some(other) => OutsideBounds {
                    min: min.max(other.min),
                    max: max.min(other.max),
                    owner: format!("{} and {owner}", other.owner),
                },
            });
        }
        Ok(bounds)
    }

    /// The external metric that KEDA serves for a trigger, and its goal.
    pub fn keda_metric(&self, trigger: &Trigger) -> Result<(Series, f64), String> {
        let Trigger { object, index, .. } = trigger;
        let hpa = self.under(&scaled_object_term(object)).next().ok_or_else(|| {
            format!(
                "KEDA has no HPA for a ScaledObject `{object}`: it must exist, be ready, and not \
                 have the annotation `paused` or `paused-replicas`"
            )
        })?;
        let prefix = format!("s{index}-");
        let found = hpa.external.iter().find(|it| it.metric.name.starts_with(&prefix));
        let ExternalMetricSource { metric, target } = found.ok_or_else(|| {
            format!("the HPA `{}` has no metric for the trigger at index {index}", hpa.name)
        })?;
        let goal = target.average_value.as_ref().or(target.value.as_ref());
        let series = Series {
            // As the HPA asks for it.
            metric: metric.name.to_lowercase(),
            selector: metric.selector.clone().and_then(Selector::of),
        };
        Ok((series, goal.and_then(|it| quantity::parse(&it.0).ok()).unwrap_or(f64::NAN)))
    }
}
