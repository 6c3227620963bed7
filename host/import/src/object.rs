//! What every Kubernetes object has, and the scaler that one becomes.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use trimtab_core::Span;
use trimtab_core::spec::{MetricSpec, ScalerSpec, Settings, TargetSpec};

use crate::field::Field;
use crate::goal::{Goals, Reading};
use crate::{Imported, Result, Scaler};

const PLATFORM: &str = "kubernetes";
const HPA_TICK: Span = Span::seconds(15);
const KNATIVE_TICK: Span = Span::seconds(2);

/// Namespace, kind and name.
pub type Identity<'a> = (Option<&'a str>, &'a str, &'a str);

pub fn identity<'a>(root: &Field<'a>) -> Option<Identity<'a>> {
    let metadata = &root.value["metadata"];
    Some((metadata["namespace"].as_str(), root.value["kind"].as_str()?, metadata["name"].as_str()?))
}

/// Whether a key among many unrelated ones may be about scaling, however it is misspelt.
pub fn is_about_scaling(key: &str) -> bool {
    let key = key.to_lowercase();
    ["scal", "replica", "concurren", "metric", "behavio", "utiliz", "keda"]
        .iter()
        .any(|it| key.contains(it))
}

pub struct Object<'a> {
    pub root: Field<'a>,
    pub name: String,
    namespace: Option<String>,
    pub annotations: Field<'a>,
    pub spec: Field<'a>,
}

impl<'a> Object<'a> {
    pub fn new(root: &Field<'a>) -> Result<Self> {
        let (metadata, spec) = (root.get("metadata").map()?, root.get("spec").map()?);
        if !spec.is_set() {
            return Err(spec.absent());
        }
        Ok(Self {
            root: root.clone(),
            name: metadata.get("name").required()?,
            namespace: metadata.get("namespace").text()?,
            annotations: metadata.get("annotations").map()?,
            spec,
        })
    }

    /// KEDA and KServe make HPAs, which `kubectl get` lists beside them.
    pub fn is_made_by(&self, present: &HashSet<Identity<'_>>) -> Result<bool> {
        for owner in self.root.get("metadata").get("ownerReferences").items()? {
            let (kind, name) = (owner.get("kind").required()?, owner.get("name").required()?);
            let imported = matches!(&*kind, "ScaledObject" | "InferenceService")
                && present.contains(&(self.namespace.as_deref(), &kind, &name));
            let outcome = if imported {
                "which is imported in its place"
            } else {
                "which would make it again if it were deleted"
            };
            owner.note(format!("`{}` belongs to the {kind} `{name}`, {outcome}", self.name));
            if imported {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn report_annotations(&self) {
        self.annotations.report_keys(is_about_scaling);
        self.root.report_keys(|key| key != "status");
    }

    /// With the `hpa` policy, and no goal yet. `resource` is KIND/NAME.
    pub fn workload(&self, resource: String) -> Workload<'a> {
        self.root
            .get("metadata")
            .get("namespace")
            .note_default("a config says `default`, and a Scaler goes where kubectl puts it");
        Workload {
            origin: self.root.clone(),
            name: self.name.clone(),
            namespace: self.namespace.clone(),
            resource,
            min: 1,
            max: 1,
            goals: Goals::default(),
            behavior: None,
            knative: None,
            paused: false,
            incomplete: false,
        }
    }
}

/// KIND/NAME, from a reference to an object.
pub fn reference(field: &Field<'_>, default_kind: Option<&str>) -> Result<String> {
    let kind = field.get("kind");
    let kind = kind.text()?.or(default_kind.map(Into::into)).ok_or_else(|| kind.absent())?;
    let (kind, name) = (kind.to_lowercase(), field.get("name").required()?);
    let version = field.get("apiVersion").text()?.unwrap_or_default();
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    if !group.contains('.') || group == "networking.k8s.io" {
        return Ok(format!("{kind}/{name}"));
    }
    let plural = match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if kind.ends_with(['s', 'x']) || kind.ends_with("ch") => format!("{kind}es"),
        _ => format!("{kind}s"),
    };
    field.note(format!("`{plural}.{group}` is a guess: check it with `kubectl api-resources`"));
    Ok(format!("{plural}.{group}/{name}"))
}

/// The settings of the `knative` policy, and its one metric.
pub struct Knative {
    pub settings: Settings,
    pub metric: String,
    pub reading: Reading,
}

pub struct Workload<'a> {
    origin: Field<'a>,
    pub name: String,
    namespace: Option<String>,
    resource: String,
    pub min: u32,
    pub max: u32,
    pub goals: Goals,
    pub behavior: Option<Value>,
    /// In place of `hpa` and its goals.
    pub knative: Option<Knative>,
    pub paused: bool,
    incomplete: bool,
}

impl Workload<'_> {
    /// Without one of its metrics a scaler would shrink what is busy, so it becomes a dry run.
    pub fn lose(&mut self, field: &Field<'_>, what: &str) {
        field.leave(&format!("{what}. The scaler is a `dry_run` until you make up for it"));
        self.incomplete = true;
    }

    /// A target has one scaler, so objects that share one have their metrics added up.
    pub fn merged(workloads: Vec<Self>) -> Result<Vec<Self>> {
        let (mut merged, mut positions) = (Vec::<Self>::new(), HashMap::new());
        for next in workloads {
            let scaled = match next.resource.strip_prefix("inferenceservice/") {
                Some(component) => format!("deployment/{}", component.replace('/', "-")),
                None => next.resource.clone(),
            };
            let target = (next.namespace.clone().unwrap_or("default".into()), scaled);
            let position = *positions.entry(target).or_insert(merged.len());
            let Some(first) = merged.get_mut(position) else {
                merged.push(next);
                continue;
            };
            let lines = (first.origin.line(), next.origin.line());
            let both = format!(
                "the objects on lines {} and {} both scale {}",
                lines.0, lines.1, next.resource
            );
            for goal in next.goals.0 {
                first.goals.add(goal, &next.origin)?;
            }
            let agree = (first.min, first.max, &first.behavior, first.paused)
                == (next.min, next.max, &next.behavior, next.paused);
            if !agree || first.knative.is_some() || next.knative.is_some() {
                return Err(next
                    .origin
                    .error(format!("{both}, with other bounds or behavior; keep one")));
            }
            first.incomplete |= next.incomplete;
            next.origin.note(format!("{both}, so they become one scaler"));
        }
        Ok(merged)
    }

    pub fn add_to(self, imported: &mut Imported) -> Result<()> {
        if self.min > self.max {
            let (name, min, max) = (&self.name, self.min, self.max);
            return Err(self
                .origin
                .error(format!("`{name}` has a minimum of {min}, above its maximum of {max}")));
        }
        let (policy, tick, (settings, metrics)) = match self.knative {
            Some(Knative { settings, metric, reading }) => {
                ("knative", KNATIVE_TICK, (settings, vec![reading.spec(&metric, imported)]))
            }
            None if self.goals.0.is_empty() => {
                self.origin.note(format!(
                    "`{}` is left out: none of its metrics can be carried over",
                    self.name
                ));
                return Ok(());
            }
            None => ("hpa", HPA_TICK, hpa_settings(&self.goals, self.behavior, imported)),
        };
        let namespace = self.namespace.as_deref().unwrap_or("default");
        let short = self.resource.rsplit('/').next().unwrap_or_default();
        let target = TargetSpec {
            resource: Some(format!("{namespace}/{}", self.resource)),
            metrics: Some(metrics),
            ..TargetSpec::new(short, self.min, self.max)
        };
        let spec = ScalerSpec {
            settings,
            tick,
            platform: Some(PLATFORM.into()),
            paused: self.paused,
            dry_run: self.incomplete,
            targets: vec![target],
            // As a Scaler object of this name would be known, so state survives a move to one.
            ..ScalerSpec::new(&format!("{namespace}.{}", self.name), policy)
        };
        imported.platforms.insert(PLATFORM.into(), json!({ "kubernetes": {} }));
        imported.add(Scaler {
            spec,
            line: self.origin.line(),
            namespace: self.namespace,
            on_kubernetes: true,
        });
        Ok(())
    }
}

fn hpa_settings(
    goals: &Goals,
    behavior: Option<Value>,
    imported: &mut Imported,
) -> (Settings, Vec<MetricSpec>) {
    let (mut entries, mut metrics) = (Vec::new(), Vec::<MetricSpec>::new());
    for goal in &goals.0 {
        let is_reserved = |name: &str| goals.0.iter().any(|it| it.is_resource() && it.name == name);
        let is_taken = |name: &str| is_reserved(name) || metrics.iter().any(|it| it.name == name);
        let name = if goal.is_resource() {
            goal.name.clone()
        } else {
            crate::output::free_name(&goal.name, is_taken)
        };
        entries.push(goal.entry(&name));
        if metrics.iter().all(|it| it.name != name) {
            metrics.push(goal.reading.spec(&name, imported));
        }
    }
    let mut settings = Settings::from_iter([("metrics".into(), entries.into())]);
    settings.extend(behavior.map(|behavior| ("behavior".into(), behavior)));
    (settings, metrics)
}
