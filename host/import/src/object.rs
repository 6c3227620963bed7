//! What every Kubernetes object has.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::field::Field;
use crate::workload::Workload;
use crate::{Options, Result};

/// With one of these, a tool would take the Scaler for its own, and prune it as it is not in git.
const OWNERSHIP_LABELS: [&str; 6] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/",
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "applyset.kubernetes.io/",
];

/// Namespace, kind and name.
type Identity<'a> = (&'a str, &'a str, &'a str);

/// Which objects the input has, and what they made.
pub struct Index<'a> {
    present: HashSet<Identity<'a>>,
    /// By owner.
    hpas: HashMap<Identity<'a>, &'a Value>,
}

pub fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or("default")
}

fn identity(object: &Value) -> Option<Identity<'_>> {
    Some((namespace(object), object["kind"].as_str()?, object["metadata"]["name"].as_str()?))
}

fn owner(object: &Value) -> Option<Identity<'_>> {
    let metadata = &object["metadata"];
    let reference = &metadata["ownerReferences"][0];
    // Tools that clean a manifest drop the references, and keep the labels.
    let labelled = metadata["labels"]["scaledobject.keda.sh/name"].as_str();
    let labelled = labelled.filter(|_| object["kind"] == "HorizontalPodAutoscaler");
    let referenced = reference["kind"].as_str().zip(reference["name"].as_str());
    let (kind, name) = referenced.or(labelled.map(|name| ("ScaledObject", name)))?;
    Some((namespace(object), kind, name))
}

impl<'a> Index<'a> {
    pub fn of(roots: &[Field<'a>]) -> Self {
        let objects = roots.iter().map(|root| root.value);
        let hpas = objects.clone().filter(|it| it["kind"] == "HorizontalPodAutoscaler");
        Self {
            present: objects.filter_map(identity).collect(),
            hpas: hpas.filter_map(|hpa| Some((owner(hpa)?, hpa))).collect(),
        }
    }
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
    pub namespace: Option<String>,
    pub annotations: Field<'a>,
    pub spec: Field<'a>,
    /// The kind and name of what made it, and would make it again.
    pub owner: Option<(&'a str, &'a str)>,
    has_owner_present: bool,
    /// The HPA that it made, if the input has that.
    pub hpa: Option<&'a Value>,
    pub through_keda: bool,
    pub kserve_is_knative: Option<bool>,
}

impl<'a> Object<'a> {
    pub fn new(root: &Field<'a>, index: &Index<'a>, options: Options<'_>) -> Result<Self> {
        let (metadata, spec) = (root.get("metadata").map()?, root.get("spec").map()?);
        if !spec.is_set() {
            return Err(spec.absent());
        }
        let owner = owner(root.value);
        Ok(Self {
            root: root.clone(),
            name: metadata.get("name").required()?,
            namespace: metadata.get("namespace").text()?,
            annotations: metadata.get("annotations").map()?,
            spec,
            owner: owner.map(|(_, kind, name)| (kind, name)),
            has_owner_present: owner.is_some_and(|owner| index.present.contains(&owner)),
            hpa: identity(root.value).and_then(|own| index.hpas.get(&own).copied()),
            through_keda: options.through_keda,
            kserve_is_knative: options.kserve_is_knative,
        })
    }

    /// KEDA and KServe make autoscalers, which `kubectl get` lists beside them.
    pub fn is_read_through_its_owner(&self) -> bool {
        let is_imported = |(kind, _): &(&str, &str)| {
            matches!(*kind, "ScaledObject" | "InferenceService" | "LLMInferenceService")
        };
        let owner = self.owner.filter(is_imported).filter(|_| self.has_owner_present);
        if let Some((kind, name)) = owner {
            self.root.note(format!(
                "`{}` belongs to the {kind} `{name}`, which is read in its place",
                self.name
            ));
        }
        owner.is_some()
    }

    pub fn report_owner(&self) {
        if let Some((kind, name)) = self.owner {
            self.root.step(format!(
                "`{}` belongs to the {kind} `{name}`, which would undo that: make the change there",
                self.name
            ));
        }
    }

    /// The start of a kubectl command about an object in its namespace.
    pub fn kubectl(&self) -> String {
        self.namespace.as_ref().map_or("kubectl".into(), |name| format!("kubectl -n {name}"))
    }

    pub fn report_annotations(&self) {
        self.annotations.report_keys(is_about_scaling);
        self.root.report_keys(|key| key != "status");
    }

    /// With no goal yet. `resource` is KIND/NAME.
    pub fn workload(&self, resource: String) -> Workload<'a> {
        let written = self.root.get("metadata");
        written
            .get("namespace")
            .note_default("a config says `default`, and a Scaler goes where kubectl puts it");
        let mut metadata = json!({ "name": self.name });
        for key in ["namespace", "labels"].into_iter().filter(|key| written.get(key).is_set()) {
            metadata[key] = written.value[key].clone();
        }
        if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
            labels.retain(|name, _| !OWNERSHIP_LABELS.iter().any(|it| name.starts_with(it)));
        }
        Workload::new(&self.root, &self.name, metadata, resource)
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
