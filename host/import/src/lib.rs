//! Internal to Trimtab: turns other autoscalers' settings into scalers.
//!
//! Readers take values through a [`Field`], which remembers what was asked for. Whatever is left
//! is reported by name, so a setting that no reader knows cannot vanish.

mod field;
mod goal;
mod hpa;
mod keda;
mod knative;
mod kserve;
mod object;
mod output;
mod ray;

use field::{Field, File};
use object::{Object, Workload};
pub use output::{Imported, Scaler};
use trimtab_input::{Document, InputError};

type Result<T> = std::result::Result<T, InputError>;

/// Marks what the input cannot tell. The `.invalid` domain never resolves.
pub const PLACEHOLDER: &str = "replace-me";

/// Something that the user should know, about a line of the input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    pub line: usize,
    pub message: String,
}

pub fn import(documents: &[Document]) -> Result<Imported> {
    let files: Vec<_> = documents.iter().cloned().map(File::new).collect();
    let mut roots = Vec::new();
    for file in &files {
        flatten(file.root(), &mut roots)?;
    }
    let owners = roots.iter().filter_map(object::identity).collect();
    let mut imported = Imported::default();
    let mut workloads = Vec::new();
    for root in &roots {
        let version = root.get("apiVersion").text()?.unwrap_or_default();
        let kind = root.get("kind").text()?.unwrap_or_default();
        let read = match (version.split('/').next().unwrap_or_default(), kind.as_str()) {
            (_, "HorizontalPodAutoscaler") => hpa::read,
            (_, "ScaledObject") => keda::read,
            (_, "InferenceService") => kserve::read,
            ("serving.knative.dev", "Service") => knative::read,
            (_, "RayService") => {
                ray::read_service(root, &mut imported)?;
                continue;
            }
            (_, "") => {
                ray::read(root, "ray", &mut imported)?;
                continue;
            }
            _ => {
                let name = root.get("metadata").get("name").text()?.unwrap_or_default();
                root.note(format!(
                    "{kind} `{name}` is left out: it is not a kind that is imported"
                ));
                continue;
            }
        };
        let object = Object::new(root)?;
        if !object.is_made_by(&owners)? {
            workloads.extend(read(&object)?);
            object.report_annotations();
        }
    }
    for workload in Workload::merged(workloads)? {
        workload.add_to(&mut imported)?;
    }
    imported.notes = files.iter().flat_map(File::notes).collect();
    imported.notes.sort();
    imported.notes.dedup();
    Ok(imported)
}

/// The objects in a document, which may be one of kubectl's lists or a bare one.
fn flatten<'a>(root: Field<'a>, objects: &mut Vec<Field<'a>>) -> Result<()> {
    let list = if root.value.is_array() { root.clone() } else { root.get("items") };
    if !list.is_set() {
        objects.push(root.map()?);
    }
    list.items()?.into_iter().try_for_each(|item| flatten(item, objects))
}
