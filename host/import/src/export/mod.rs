//! Scalers that run the `hpa` policy, as HorizontalPodAutoscalers.

mod metric;

use serde_json::{Value, json};
use trimtab_core::member::Part;
use trimtab_core::spec::{ScalerSpec, TargetSpec};
use trimtab_input::{Document, to_yaml};
use trimtab_platforms::kubernetes::{Kind, Resource};

use crate::field::{Field, File};
use crate::workload::HPA_TICK;
use crate::{Note, Result};

/// Custom kinds whose spelling their plural does not give.
const KINDS: [&str; 3] = ["CloneSet", "LeaderWorkerSet", "StatefulSet"];

pub struct Exported {
    pub yaml: String,
    /// The names of those that were asked for and found.
    pub scalers: Vec<String>,
    /// Any but a remark names something that the HPAs do not express.
    pub notes: Vec<Note>,
}

struct Definition<'a> {
    spec: ScalerSpec,
    field: Field<'a>,
    /// Of a Scaler object.
    metadata: Option<&'a Value>,
}

/// With no `names`, all of the scalers.
pub fn export(documents: &[Document], names: &[String]) -> Result<Exported> {
    let files: Vec<_> = documents.iter().cloned().map(File::new).collect();
    let (mut hpas, mut scalers) = (Vec::new(), Vec::new());
    for root in crate::objects(&files)? {
        for (field, name, metadata) in definitions(&root)? {
            if !names.is_empty() && !names.contains(&name) {
                continue;
            }
            let mut value = field.clone().map()?.value.clone();
            value["name"] = name.as_str().into();
            match serde_json::from_value(value) {
                Ok(spec) => hpas.extend(Definition { spec, field, metadata }.hpas()),
                Err(error) => field.lose(format!("`{name}` is left out: {error}")),
            }
            scalers.push(name);
        }
    }
    let mut notes: Vec<_> = files.iter().flat_map(File::take_notes).map(|(_, note)| note).collect();
    notes.sort();
    notes.dedup();
    Ok(Exported { yaml: Vec::from_iter(hpas.iter().map(to_yaml)).join("---\n"), scalers, notes })
}

/// Each with its name, and its metadata if it is an object.
fn definitions<'a>(root: &Field<'a>) -> Result<Vec<(Field<'a>, String, Option<&'a Value>)>> {
    if root.value["kind"] == "Scaler" {
        let metadata = root.get("metadata");
        let name = format!("{}.{}", root.namespace(), metadata.get("name").required()?);
        return Ok(vec![(root.get("spec"), name, Some(metadata.value))]);
    }
    let specs = if root.get("targets").is_set() {
        vec![root.clone()]
    } else {
        root.get("scalers").items()?
    };
    specs.into_iter().map(|spec| Ok((spec.clone(), spec.get("name").required()?, None))).collect()
}

impl Definition<'_> {
    fn hpas(&self) -> Vec<Value> {
        let Self { spec, field, .. } = self;
        let members = spec.members();
        let Some(index) =
            members.iter().position(|it| it.policy == "hpa" && it.part == Part::Proposer)
        else {
            field.lose(format!(
                "`{}` is left out: it runs {}, not hpa",
                spec.name,
                spec.describe_policies()
            ));
            return Vec::new();
        };
        let listed = field.get("policies").items().unwrap_or_default();
        for (member, at) in
            members.iter().zip(&listed).filter(|(it, _)| it.name != members[index].name)
        {
            at.change(format!(
                "an HPA cannot express the member `{}`, which runs {}",
                member.name, member.policy
            ));
        }
        let settings = listed.get(index).unwrap_or(field).get("settings");
        let own = settings.keys().filter(|key| !matches!(*key, "metrics" | "behavior"));
        own.for_each(|key| inexpressible(&settings.get(key)));
        for key in ["fallback", "max_cost_per_hour", "paused", "dry_run"] {
            inexpressible(&field.get(key));
        }
        if spec.tick != HPA_TICK {
            field
                .get("tick")
                .note(format!("an HPA decides every {HPA_TICK}, not every {}", spec.tick));
        }
        let targets = field.get("targets").items().unwrap_or_default();
        let hpa = |(target, at): (&TargetSpec, Field<'_>)| self.hpa(target, &at, &settings);
        spec.targets.iter().zip(targets).filter_map(hpa).collect()
    }

    fn hpa(&self, target: &TargetSpec, at: &Field<'_>, settings: &Field<'_>) -> Option<Value> {
        let resource = match self.metadata {
            Some(_) => Resource::parse_in(at.namespace(), target.resource()),
            None => Resource::parse(target.resource()),
        };
        let Ok(Resource { namespace, kind, name, component }) = resource else {
            at.lose(format!("`{}` is left out: it is not on Kubernetes", target.name));
            return None;
        };
        let guardrails = at.get("guardrails");
        for key in guardrails.keys() {
            match key {
                "return_to_min" => guardrails
                    .get(key)
                    .note("an HPA leaves a workload alone that someone sets to 0"),
                _ => inexpressible(&guardrails.get(key)),
            }
        }
        if target.min == 0 {
            at.get("min").change("an HPA cannot express `min: 0`, so `minReplicas` is 1; it does not wake a workload that is at 0");
        }
        let workload = component.map_or(name.clone(), |component| format!("{name}-{component}"));
        let mut spec = json!({
            "scaleTargetRef": reference(&kind, &workload, at),
            "minReplicas": target.min.max(1),
            "maxReplicas": target.max.max(1),
        });
        let entries = settings.get("metrics").items().unwrap_or_default();
        if !entries.is_empty() {
            spec["metrics"] =
                entries.iter().map(|it| metric::entry(it, target, &namespace)).collect();
        }
        if settings.get("behavior").is_set() {
            spec["behavior"] = settings.get("behavior").value.clone();
        }

        let own_name = self.spec.name.strip_prefix(&format!("{namespace}."));
        let hpa_name = own_name.filter(|_| self.spec.targets.len() == 1).unwrap_or(&workload);
        let mut metadata = json!({ "name": hpa_name });
        if self.metadata.is_none_or(|it| it.get("namespace").is_some()) {
            metadata["namespace"] = namespace.into();
        }
        if let Some(labels) = self.metadata.and_then(|it| it.get("labels")) {
            metadata["labels"] = labels.clone();
        }
        Some(json!({
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": metadata,
            "spec": spec,
        }))
    }
}

fn inexpressible(field: &Field<'_>) {
    if field.is_set() && *field.value != false {
        field.change(format!("an HPA cannot express `{}`", field.key()));
    }
}

fn reference(kind: &Kind, name: &str, at: &Field<'_>) -> Value {
    let (version, kind) = match (kind.type_meta(), kind) {
        (Some((version, kind)), _) => (version, kind.to_owned()),
        (None, custom) => {
            let written = custom.to_string();
            let (plural, group) = written.split_once('.').unwrap_or_default();
            let singular = plural.strip_suffix('s').unwrap_or(plural);
            let known = KINDS.into_iter().find(|it| it.eq_ignore_ascii_case(singular));
            let (first, rest) = singular.split_at_checked(1).unwrap_or_default();
            let kind = known.map_or(first.to_uppercase() + rest, Into::into);
            at.note(format!(
                "`{kind}` and `{group}/v1` are guesses: check them with `kubectl api-resources`"
            ));
            (format!("{group}/v1"), kind)
        }
    };
    json!({ "apiVersion": version, "kind": kind, "name": name })
}
