//! The operator's description of each platform.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_core::spec::Invalid;

use crate::gce::GceConfig;
use crate::kubernetes::KubernetesConfig;
use crate::webhook::WebhookConfig;
use crate::{Clock, Platform, RayServeConfig, SimulatedConfig};

/// What is needed to make a platform from its config.
#[derive(Clone, Copy)]
pub struct Connect<'a> {
    pub clock: Clock,
    /// Paths in the config are relative to this folder.
    pub folder: &'a Path,
}

impl Connect<'_> {
    /// Where a path in the config leads. `~` is the home folder.
    pub fn path(&self, written: &Path) -> PathBuf {
        match (written.strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.folder.join(written),
        }
    }
}

/// One key, which names the kind of platform.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum PlatformConfig {
    Kubernetes(KubernetesConfig),
    RayServe(RayServeConfig),
    Simulated(SimulatedConfig),
    Gce(GceConfig),
    Webhook(WebhookConfig),
}

impl PlatformConfig {
    /// Whether the two plainly reach the same targets.
    pub fn is_same_place(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kubernetes(a), Self::Kubernetes(b)) => a.overlaps(b),
            (Self::RayServe(a), Self::RayServe(b)) => a.address == b.address,
            (Self::Gce(a), Self::Gce(b)) => a.shares_a_group(b),
            (Self::Webhook(a), Self::Webhook(b)) => a.shares_a_pool(b),
            _ => false,
        }
    }

    /// The platform that this one's nodes join, which has to be connected first.
    pub fn cluster(&self) -> Option<&str> {
        match self {
            Self::Gce(config) => Some(&config.cluster),
            Self::Webhook(config) => Some(&config.cluster),
            _ => None,
        }
    }

    /// `cluster` is the platform that [`cluster`](Self::cluster) names, if there is one.
    /// Reads local files at most. An error's path starts at the key that names the kind.
    pub fn connect(
        &self,
        connect: Connect<'_>,
        cluster: Option<&dyn Platform>,
    ) -> Result<Arc<dyn Platform>, Invalid> {
        let cluster = || {
            let found = cluster.ok_or_else(|| "no Ray or Kubernetes platform has this name".into());
            found.and_then(Platform::cluster).map_err(|why| Invalid::new("cluster", why))
        };
        let (kind, platform) = match self {
            Self::Kubernetes(config) => ("kubernetes", config.connect(connect)),
            Self::RayServe(config) => ("ray_serve", config.connect(connect)),
            Self::Simulated(config) => ("simulated", config.connect(connect)),
            Self::Gce(config) => ("gce", cluster().and_then(|it| config.connect(connect, it))),
            Self::Webhook(config) => {
                ("webhook", cluster().and_then(|it| config.connect(connect, it)))
            }
        };
        platform.map_err(|invalid| invalid.within(kind))
    }
}
