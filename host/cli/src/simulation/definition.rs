//! A scaler's definition, wherever it stands: alone, in a config, or as a Scaler object.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use trimtab_core::spec::ScalerSpec;
use trimtab_core::text::list;
use trimtab_input::Document;

/// `FILE`, or `FILE#NAME` if it has several. Also gives the folder that its paths are relative to.
pub fn read(text: &str) -> anyhow::Result<(ScalerSpec, PathBuf)> {
    let named = text.rsplit_once('#').filter(|_| !Path::new(text).exists());
    let (file, wanted) = named.map_or((text, None), |(file, name)| (file, Some(name)));
    let mut found = Vec::new();
    for document in Document::read_all(file)? {
        let listed = [document.items("items"), document.items("scalers")].concat();
        found.extend(
            if listed.is_empty() { vec![document] } else { listed }.iter().filter_map(named_spec),
        );
    }
    let is_wanted = |name: &str| {
        wanted.is_none_or(|it| name == it || name.split_once('.').is_some_and(|(_, own)| own == it))
    };
    let (_, document) = match &Vec::from_iter(found.iter().filter(|(name, _)| is_wanted(name)))[..]
    {
        [only] => *only,
        _ if found.is_empty() => bail!("{file} has no scaler"),
        _ => bail!("write {file}#NAME, with one of {}", list(found.iter().map(|(name, _)| name))),
    };
    let spec: ScalerSpec = document.deserialize()?;
    spec.validate().map_err(|invalid| document.error_at(&invalid.path, &invalid))?;
    let folder = Path::new(file).parent().context("a file has a folder")?;
    Ok((spec, folder.into()))
}

fn named_spec(document: &Document) -> Option<(String, Document)> {
    let value = document.value();
    if value["kind"] != "Scaler" {
        return Some((
            value["name"].as_str().filter(|_| value["targets"].is_array())?.into(),
            document.clone(),
        ));
    }
    let (namespace, name) =
        (value["metadata"]["namespace"].as_str(), value["metadata"]["name"].as_str()?);
    let name = format!("{}.{name}", namespace.unwrap_or("default"));
    Some((name.clone(), document.part("spec")?.with("name", &name)))
}
