//! What stands in for the controller that a manifest is meant for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use tokio::runtime::Handle;
use trimtab_control::registry::names_a_version;
use trimtab_control::{Config, Definition, Environment, Plan, Policies, PolicyFinder};
use trimtab_core::metric::{Measurement, Missing};
use trimtab_core::policy::{Call, Outcome};
use trimtab_core::spec::{Invalid, MetricSpec};
use trimtab_core::{Limits, Policy, PolicyId};
use trimtab_input::Document;
use trimtab_oci::{RegistryConfig, is_reference};
use trimtab_platforms::{Clock, Connect, PlatformConfig, Probe, Source};
use trimtab_sandbox::Sandbox;

use crate::output::printable;
use crate::{oci, policies};

/// As the chart names it.
const CLUSTER: &str = "kubernetes";

/// A cluster that is never called. With a config, it has that one's ceiling, registries and names of
/// sources, but needs none of its secrets. Without, it has the highest ceiling and these `sources`.
pub fn environment(
    config: Option<&Path>,
    sources: BTreeSet<String>,
) -> anyhow::Result<Arc<Environment>> {
    let mut assumed: Config = serde_json::from_value(
        json!({ "platforms": { CLUSTER: { "kubernetes": { "crd": true } } } }),
    )?;
    let connect = Connect {
        clock: Clock::system(),
        folder: config.and_then(Path::parent).unwrap_or(Path::new("")),
    };
    let mut allowed = BTreeMap::new();
    let (plan, sources) = match config.map(Document::read).transpose()? {
        None => (Plan::new(assumed, connect)?, sources),
        Some(document) => {
            let Config { platforms, sources, registries, ceiling, .. } = document.deserialize()?;
            let has_crd =
                |it: &PlatformConfig| matches!(it, PlatformConfig::Kubernetes(it) if it.crd);
            if let Some((name, _)) = platforms.into_iter().find(|(_, it)| has_crd(it)) {
                assumed.platforms =
                    assumed.platforms.into_values().map(|it| (name.clone(), it)).collect();
            }
            allowed.extend(
                sources.iter().filter_map(|(name, it)| Some((name.clone(), it.allow()?.clone()))),
            );
            assumed.ceiling = ceiling;
            assumed.registries =
                registries.into_iter().map(|(name, it)| (name, with_users_login(it))).collect();
            let plan =
                Plan::new(assumed, connect).map_err(|it| document.error_at(&it.path, it.message));
            (plan?, sources.into_keys().collect())
        }
    };
    let mut environment = Arc::into_inner(plan.environment).expect("nothing else has it yet");
    environment.sources =
        sources.into_iter().map(|name| (name, Arc::new(AnySource) as _)).collect();
    environment.allowed = allowed;
    if config.is_none() {
        environment.ceiling = Limits::MAX;
    }
    Ok(environment.into())
}

fn with_users_login(declared: RegistryConfig) -> RegistryConfig {
    let RegistryConfig { prefix, plain_http, public_keys, ca_file, timeout, .. } = declared;
    let docker_config = oci::docker_config();
    RegistryConfig {
        prefix,
        plain_http,
        public_keys,
        ca_file,
        timeout,
        docker_config,
        ..Default::default()
    }
}

struct AnySource;

impl Source for AnySource {
    fn probe(&self, _: &str, _: &MetricSpec) -> Result<Arc<dyn Probe>, Invalid> {
        Ok(Arc::new(Self))
    }
}

#[async_trait]
impl Probe for AnySource {
    async fn measure(&self) -> Result<Measurement, Missing> {
        Err(Missing::Failed("its source is not known".into()))
    }
}

pub struct LocalPolicies<'a> {
    sandbox: &'a Sandbox,
    config: Option<Arc<Environment>>,
    runtime: Handle,
    found: HashMap<String, Result<Arc<dyn Policy>, String>>,
}

impl<'a> LocalPolicies<'a> {
    pub fn new(sandbox: &'a Sandbox, config: Option<Arc<Environment>>, runtime: Handle) -> Self {
        Self { sandbox, config, runtime, found: HashMap::new() }
    }

    fn load(&self, reference: &str, user: &Definition) -> Result<Arc<dyn Policy>, String> {
        if names_a_version(reference) {
            let note =
                format!("only its controller has {reference}, so its settings are not checked");
            eprintln!("warning: {}", printable(&note));
            return Ok(Arc::new(Pushed(Arc::default())));
        }
        if is_reference(reference) && self.config.is_none() {
            return policies::loader(self.sandbox)(reference, Path::new(""));
        }
        let (environment, _within) =
            (self.config.clone().unwrap_or_default(), self.runtime.enter());
        PolicyFinder::new(self.sandbox, None, &environment).find(reference, user)
    }
}

impl Policies for LocalPolicies<'_> {
    fn find(&mut self, reference: &str, user: &Definition) -> Result<Arc<dyn Policy>, String> {
        if !self.found.contains_key(reference) {
            self.found.insert(reference.into(), self.load(reference, user));
        }
        self.found[reference].clone()
    }
}

/// A policy on a controller, which takes any settings and declares no metrics.
struct Pushed(Arc<PolicyId>);

impl Policy for Pushed {
    fn id(&self) -> &Arc<PolicyId> {
        &self.0
    }

    fn decide(&self, _: Call<'_>) -> Outcome {
        unreachable!("validating decides nothing")
    }
}
