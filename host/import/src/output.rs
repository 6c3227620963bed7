//! The result, as a config or as Scaler objects.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use trimtab_core::spec::ScalerSpec;
use trimtab_input::to_yaml;

use crate::field::Field;
use crate::{Options, PLACEHOLDER, Report, Result};

pub struct Scaler {
    pub spec: ScalerSpec,
    /// Of what it was made from.
    pub line: usize,
    /// Its Scaler object's, if it is on Kubernetes.
    pub metadata: Option<Value>,
    pub(crate) objects: Vec<usize>,
    /// The config of the platform that `spec` names.
    pub(crate) platform: Value,
    pub(crate) sources: Map<String, Value>,
}

#[derive(Default)]
pub struct Imported {
    pub scalers: Vec<Scaler>,
    /// In the order of the input.
    pub reports: Vec<Report>,
    names: HashSet<String>,
}

/// `name`, or else `name-2` and so on.
pub fn free_name(name: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number: u64| format!("{name}-{number}"));
    let mut names = std::iter::once(name.to_owned()).chain(numbered);
    names.find(|name| !is_taken(name)).expect("the numbers do not run out")
}

impl Imported {
    pub(crate) fn add(&mut self, mut scaler: Scaler) {
        scaler.spec.name = free_name(&scaler.spec.name, |name| self.names.contains(name));
        self.names.insert(scaler.spec.name.clone());
        self.scalers.push(scaler);
    }

    pub(crate) fn has_platform(&self, name: &str) -> bool {
        self.scalers.iter().any(|scaler| scaler.spec.platform.as_deref() == Some(name))
    }

    pub fn config(&self) -> String {
        marked(to_yaml(&config(&self.scalers)))
    }

    /// For scalers that all have [`metadata`](Scaler::metadata).
    pub fn objects(&self) -> String {
        let objects: Vec<_> = self.scalers.iter().map(|it| to_yaml(&it.object())).collect();
        marked(objects.join("---\n"))
    }

    /// What the controller's config needs for the [`objects`](Self::objects), if anything.
    pub fn sources(&self) -> Option<String> {
        config(&self.scalers).get("sources").map(|it| to_yaml(&json!({ "sources": it })))
    }
}

fn config(scalers: &[Scaler]) -> Value {
    let platform = |it: &Scaler| Some((it.spec.platform.clone()?, it.platform.clone()));
    let platforms: Map<_, _> = scalers.iter().filter_map(platform).collect();
    let sources: Map<_, _> = scalers.iter().flat_map(|it| it.sources.clone()).collect();
    let mut config = json!({ "version": 1, "platforms": platforms });
    if !sources.is_empty() {
        config["sources"] = sources.into();
    }
    config["scalers"] = scalers.iter().map(|it| json!(it.spec)).collect();
    config
}

impl Scaler {
    /// Applies the options, and lets the policies and platforms judge their own settings.
    pub(crate) fn checked(mut self, origin: &Field<'_>, options: Options<'_>) -> Result<Self> {
        self.spec.dry_run |= options.dry_run;
        match (options.check)(&config(std::slice::from_ref(&self))) {
            Ok(()) => Ok(self),
            Err(why) => {
                Err(origin
                    .error(format!("the scaler `{}` would not be valid: {why}", self.spec.name)))
            }
        }
    }

    fn object(&self) -> Value {
        let mut spec = ScalerSpec { platform: None, ..self.spec.clone() };
        let after = |text: &str, mark| text.split_once(mark).map(|(_, rest)| rest.to_owned());
        for target in &mut spec.targets {
            target.resource = after(target.resource(), '/');
        }
        let mut metadata = self.metadata.clone().unwrap_or_default();
        metadata["name"] = json!(after(&spec.name, '.'));
        let mut spec = json!(spec);
        spec.as_object_mut().map(|keys| keys.shift_remove("name"));
        json!({ "apiVersion": "trimtab.dev/v1", "kind": "Scaler", "metadata": metadata, "spec": spec })
    }
}

fn marked(yaml: String) -> String {
    match yaml.contains(PLACEHOLDER) {
        true => format!(
            "# Fill in each value that says {PLACEHOLDER}: the input does not tell it.\n{yaml}"
        ),
        false => yaml,
    }
}
