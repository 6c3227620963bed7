//! Connecting to the config's platforms and sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use trimtab_core::spec::{Invalid, require, require_plain_name};
use trimtab_platforms::{Allow, Connect, Platform, PlatformConfig, Source, SourceConfig};

use crate::pushed;

/// Platforms and sources by name, kept across reloads so that an unchanged one keeps its
/// connections and caches.
#[derive(Clone, Default)]
pub struct Connections {
    platforms: BTreeMap<String, (PlatformConfig, Arc<dyn Platform>)>,
    sources: BTreeMap<String, (SourceConfig, Arc<dyn Source>)>,
}

fn by_name<C, T: Clone>(connected: &BTreeMap<String, (C, T)>) -> BTreeMap<String, T> {
    connected.iter().map(|(name, (_, connection))| (name.clone(), connection.clone())).collect()
}

impl Connections {
    pub fn platforms(&self) -> BTreeMap<String, Arc<dyn Platform>> {
        by_name(&self.platforms)
    }

    pub fn sources(&self) -> BTreeMap<String, Arc<dyn Source>> {
        by_name(&self.sources)
    }

    pub fn allowed(&self) -> BTreeMap<String, Allow> {
        let allowed = self.sources.iter().map(|(name, (config, _))| (name, config.allow()));
        allowed.filter_map(|(name, allow)| Some((name.clone(), allow?.clone()))).collect()
    }

    pub fn updated(
        &self,
        platforms: BTreeMap<String, PlatformConfig>,
        sources: BTreeMap<String, SourceConfig>,
        connect: Connect<'_>,
    ) -> Result<Self, Invalid> {
        let mut updated = Self::default();
        let mut platforms = Vec::from_iter(platforms);
        platforms.sort_by_key(|(_, config)| config.cluster().is_some());
        for (name, config) in platforms {
            let path = format!("platforms.{name}");
            require_plain_name(&name, &path)?;
            pushed::require_other_name(&name, &path)?;
            let twin = updated.platforms.iter().find(|(_, (other, _))| config.is_same_place(other));
            if let Some((twin, _)) = twin {
                let why = "two names for one platform would let two scalers fight over a target";
                return Err(Invalid::new(path, format!("it is the same as `{twin}`, and {why}")));
            }
            let [old, new] = [self, &updated].map(|known| known.platforms.get(config.cluster()?));
            let same_cluster = old.map(|(config, _)| config) == new.map(|(config, _)| config);
            let cluster = new.map(|(_, platform)| &**platform);
            let platform = match self.platforms.get(&name) {
                Some((known, platform)) if *known == config && same_cluster => platform.clone(),
                _ => config.connect(connect, cluster).map_err(|invalid| invalid.within(path))?,
            };
            let has_objects = |platform: &Arc<dyn Platform>| platform.scaler_objects().is_some();
            if has_objects(&platform)
                && updated.platforms.values().any(|(_, other)| has_objects(other))
            {
                let why = "only one platform may set `crd`, since Scalers are named by namespace";
                return Err(Invalid::new(format!("platforms.{name}"), why));
            }
            updated.platforms.insert(name, (config, platform));
        }
        for (name, config) in sources {
            let path = format!("sources.{name}");
            pushed::require_other_name(&name, &path)?;
            require_plain_name(&name, &path)?;
            require(name != "push", &path, || "`push` names the metrics sent to the API".into())?;
            require(!updated.platforms.contains_key(&name), &path, || {
                format!("a platform is named `{name}`, and every platform is a source too")
            })?;
            let source = match self.sources.get(&name) {
                Some((known, source)) if *known == config => source.clone(),
                _ => config.connect(connect).map_err(|invalid| invalid.within(path))?,
            };
            updated.sources.insert(name, (config, source));
        }
        Ok(updated)
    }
}
