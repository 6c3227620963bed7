//! Internal to Trimtab: turns other autoscalers' settings into scalers, and scalers back into HPAs.
//!
//! Readers take values through a [`Field`], which remembers what was asked for. Whatever is left
//! is reported by name, so a setting that no reader knows cannot vanish.

mod export;
mod field;
mod goal;
mod hpa;
mod keda;
mod knative;
mod kserve;
mod llm_service;
mod members;
mod object;
mod output;
mod ray;
mod reading;
mod report;
mod workload;

pub use export::{Exported, export};
use field::{Field, File};
use object::Object;
pub use output::{Imported, Scaler};
pub use report::{Note, NoteKind, Outcome, Report};
use trimtab_input::{Document, InputError};
use workload::Workload;

type Result<T> = std::result::Result<T, InputError>;

/// Marks what the input cannot tell. The `.invalid` domain never resolves.
pub const PLACEHOLDER: &str = "replace-me";

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub dry_run: bool,
    /// Read through KEDA even the triggers for which we have a source.
    pub through_keda: bool,
    /// The cluster's default mode for KServe, if the user gave it.
    pub kserve_is_knative: Option<bool>,
    /// Says why a config of one scaler would be refused.
    pub check: &'a dyn Fn(&serde_json::Value) -> std::result::Result<(), String>,
}

/// An object that cannot be read is left out, and does not affect the others.
pub fn import(documents: &[Document], options: Options<'_>) -> Result<Imported> {
    let files: Vec<_> = documents.iter().cloned().map(File::new).collect();
    let roots = objects(&files)?;
    let index = object::Index::of(&roots);
    let (mut imported, mut workloads) = (Imported::default(), Vec::new());
    for root in &roots {
        match read(root, &index, options, &mut imported) {
            Ok(found) => workloads.extend(found),
            Err(error) => root.fail(&error),
        }
    }
    for workload in Workload::merged(workloads) {
        let origins = workload.origins.clone();
        match workload.scaler(options) {
            Ok(scaler) => scaler.into_iter().for_each(|scaler| imported.add(scaler)),
            Err(error) => origins.iter().for_each(|origin| origin.fail(&error)),
        }
    }
    let notes = files.iter().flat_map(File::take_notes);
    imported.reports = Report::of_each(&roots, notes, &imported.scalers);
    Ok(imported)
}

fn read<'a>(
    root: &Field<'a>,
    index: &object::Index<'a>,
    options: Options<'_>,
    imported: &mut Imported,
) -> Result<Vec<Workload<'a>>> {
    let version = root.clone().map()?.get("apiVersion").text()?.unwrap_or_default();
    let kind = root.get("kind").text()?.unwrap_or_default();
    let read = match (version.split('/').next().unwrap_or_default(), kind.as_str()) {
        ("autoscaling" | "", "HorizontalPodAutoscaler") => hpa::read,
        ("keda.sh" | "", "ScaledObject") => keda::read,
        ("serving.kserve.io" | "serving.kubeflow.org" | "", "InferenceService") => kserve::read,
        ("serving.kserve.io" | "", "LLMInferenceService") => llm_service::read,
        ("serving.knative.dev", "Service") => knative::read,
        ("ray.io" | "", "RayService") => {
            return ray::read_service(root, options, imported).map(|()| Vec::new());
        }
        (_, "") => return ray::read(root, "ray", options, imported).map(|()| Vec::new()),
        _ if object::is_about_scaling(&kind) || kind.ends_with("InferenceService") => {
            root.lose(format!("`{kind}` of `{version}` is not a kind that is imported"));
            return Ok(Vec::new());
        }
        _ => return Ok(Vec::new()),
    };
    let object = Object::new(root, index, options)?;
    if object.is_read_through_its_owner() {
        return Ok(Vec::new());
    }
    read(&object).inspect(|_| object.report_annotations())
}

/// The objects in documents, each of which may be one of kubectl's lists or a bare one.
fn objects(files: &[File]) -> Result<Vec<Field<'_>>> {
    fn flatten<'a>(root: Field<'a>, objects: &mut Vec<Field<'a>>) -> Result<()> {
        let list = if root.value.is_array() { root.clone() } else { root.get("items") };
        if !list.is_set() && root.is_set() {
            objects.push(root.numbered(objects.len()));
        }
        list.items()?.into_iter().try_for_each(|item| flatten(item, objects))
    }
    let mut objects = Vec::new();
    files.iter().try_for_each(|file| flatten(file.root(), &mut objects))?;
    Ok(objects)
}
