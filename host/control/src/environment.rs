//! What the operator's config offers to scalers, and binding a definition to it.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use trimtab_core::Limits;
use trimtab_core::spec::{Invalid, MAX_TARGETS, MetricSpec, ScalerSpec, TargetSpec, require};
use trimtab_core::text::list;
use trimtab_oci::Registries;
use trimtab_platforms::kubernetes::scalers::{ScalerObjects, leaves_namespace, resource_in};
use trimtab_platforms::{Allow, Platform, Probe, Source, Target};
use trimtab_store::Retention;

use crate::access::{Declared, scope};
use crate::config::{ApiSettings, CompileSettings};
use crate::definition::Definition;
use crate::pushed;

/// PostgreSQL cannot index a much longer key, and one such write would fail every scaler's.
const MAX_IDENTITY_BYTES: usize = 1024;

/// All that a config says besides its scalers. Each reload makes a new one.
#[derive(Default)]
pub struct Environment {
    pub platforms: BTreeMap<String, Arc<dyn Platform>>,
    /// Those that are not platforms. No name is in both.
    pub sources: BTreeMap<String, Arc<dyn Source>>,
    /// For each source that is not open to all, who may query it.
    pub allowed: BTreeMap<String, Allow>,
    pub registries: Registries,
    pub tokens: Vec<Declared>,
    pub ceiling: Limits,
    pub retention: Retention,
    pub compile: CompileSettings,
    pub api: ApiSettings,
    /// What the paths of policy files are relative to.
    pub folder: PathBuf,
}

/// A definition that fits the environment.
pub(crate) struct Bound {
    /// With each target's metrics filled in.
    pub spec: ScalerSpec,
    pub limits: Limits,
    pub targets: Vec<Binding>,
}

/// A target with its platform and sources.
#[derive(Clone)]
pub(crate) struct Binding {
    /// The platform's name and the resource.
    pub identity: Arc<str>,
    pub target: Arc<dyn Target>,
    /// In the order of the metrics.
    pub probes: Vec<Arc<dyn Probe>>,
    /// The platform, then each metric's source.
    sources: Vec<Arc<dyn Source>>,
}

impl Binding {
    /// Whether the two are one target, read through the same connections.
    pub fn is_same(&self, other: &Self) -> bool {
        self.identity == other.identity
            && self.sources.iter().zip(&other.sources).all(|(a, b)| Arc::ptr_eq(a, b))
    }
}

impl Environment {
    /// Those of the one platform that has `crd`, with its name.
    pub fn scaler_objects(&self) -> Option<(&String, Arc<ScalerObjects>)> {
        self.platforms.iter().find_map(|(name, platform)| Some((name, platform.scaler_objects()?)))
    }

    fn platform(&self, name: &str, path: &str) -> Result<&Arc<dyn Platform>, Invalid> {
        self.platforms
            .get(name)
            .ok_or_else(|| unknown("platform", name, self.platforms.keys(), path))
    }

    fn source(&self, name: &str) -> Result<Arc<dyn Source>, Invalid> {
        match (self.platforms.get(name), self.sources.get(name)) {
            (Some(platform), _) => Ok(platform.clone()),
            (None, Some(source)) => Ok(source.clone()),
            (None, None) => Err(unknown(
                "source",
                name,
                self.sources.keys().chain(self.platforms.keys()),
                "source",
            )),
        }
    }

    /// Checks all of a definition but its policies, and finds its targets. It calls no platform.
    pub(crate) fn bind(&self, definition: &Definition) -> Result<Bound, Invalid> {
        let mut spec = definition.spec.clone();
        if let Some(namespace) = definition.namespace() {
            self.confine(&mut spec, namespace)?;
        }
        spec.validate()?;
        let limits =
            spec.limits.under(&self.ceiling).map_err(|invalid| invalid.within("limits"))?;
        if let Some(name) = &spec.platform {
            self.platform(name, "platform")?;
        }
        let mut targets: Vec<Binding> = Vec::new();
        for (index, target) in spec.targets.iter_mut().enumerate() {
            let within = |invalid: Invalid| invalid.within(format_args!("targets[{index}]"));
            let binding = self.bind_target(target, spec.platform.as_deref()).map_err(within)?;
            if targets.iter().any(|other| other.identity == binding.identity) {
                let why = format!("`{}` is listed twice", binding.identity);
                return Err(within(Invalid::new("resource", why)));
            }
            targets.push(binding);
        }
        // Again, now that the targets have their default metrics.
        spec.validate()?;
        Ok(Bound { spec, limits, targets })
    }

    /// The identities of as many of its targets as can be found, whatever else is wrong with it.
    pub fn identities(&self, definition: &Definition) -> Vec<Arc<str>> {
        let cluster = || Some(self.scaler_objects()?.0);
        let identity = |target: &TargetSpec| {
            let (name, resource) = match definition.namespace() {
                Some(namespace) => (cluster()?, resource_in(namespace, target.resource()).ok()?),
                None => {
                    let name = target.platform.as_ref().or(definition.spec.platform.as_ref())?;
                    (name, target.resource().into())
                }
            };
            Some(identity(name, &*self.platforms.get(name)?.target(&resource).ok()?))
        };
        definition.spec.targets.iter().take(MAX_TARGETS).filter_map(identity).collect()
    }

    /// Keeps a Scaler object to its own cluster and namespace.
    fn confine(&self, spec: &mut ScalerSpec, namespace: &str) -> Result<(), Invalid> {
        let no_cluster = || Invalid::new("platform", "no platform has `crd`");
        let (cluster, _) = self.scaler_objects().ok_or_else(no_cluster)?;
        spec.platform = Some(cluster.clone());
        for (index, target) in spec.targets.iter_mut().enumerate() {
            self.confine_target(target, cluster, namespace)
                .map_err(|invalid| invalid.within(format_args!("targets[{index}]")))?;
        }
        let who = format!("the namespace `{namespace}`");
        self.require_allowed(spec, &who, |allow, _| scope::includes(&allow.namespaces, namespace))
    }

    /// Checks that a token may make each query of `spec` that the scaler did not make `before`.
    pub fn require_token_allowed(
        &self,
        token: &str,
        spec: &ScalerSpec,
        before: Option<&ScalerSpec>,
    ) -> Result<(), Invalid> {
        let had = before.iter().flat_map(|it| &it.targets).flat_map(TargetSpec::metrics);
        let had: HashSet<_> = had.map(|it| (it.source.as_deref(), it.query())).collect();
        self.require_allowed(spec, &format!("the token `{token}`"), |allow, metric| {
            scope::includes(&allow.tokens, token)
                || had.contains(&(metric.source.as_deref(), metric.query()))
        })
    }

    fn require_allowed(
        &self,
        spec: &ScalerSpec,
        who: &str,
        may: impl Fn(&Allow, &MetricSpec) -> bool,
    ) -> Result<(), Invalid> {
        for (target_index, target) in spec.targets.iter().enumerate() {
            for (index, metric) in target.metrics().iter().enumerate() {
                let kept = metric.source.as_ref().and_then(|it| self.allowed.get_key_value(it));
                if let Some((source, _)) = kept.filter(|(_, allow)| !may(allow, metric)) {
                    return Err(Invalid::new(
                        format!("targets[{target_index}].metrics[{index}].source"),
                        format!("{who} is not in the `allow` of the source `{source}`"),
                    ));
                }
            }
        }
        Ok(())
    }

    fn confine_target(
        &self,
        target: &mut TargetSpec,
        cluster: &str,
        namespace: &str,
    ) -> Result<(), Invalid> {
        require(target.platform.is_none(), "platform", || {
            "a Scaler's targets are in its own cluster".into()
        })?;
        let resource = resource_in(namespace, target.resource());
        target.resource = Some(resource.map_err(|why| Invalid::new("resource", why))?);
        for (index, metric) in target.metrics().iter().enumerate() {
            match metric.source.as_deref().filter(|source| *source != cluster) {
                // Another platform's credentials are not the namespace's to use.
                Some(source) => require(!self.platforms.contains_key(source), "source", || {
                    format!("`{source}` is a platform; a Scaler reads its own cluster and the config's `sources`")
                }),
                None => require(!leaves_namespace(namespace, metric.query()), "query", || {
                    format!("a Scaler reaches only its own namespace, `{namespace}`")
                }),
            }
            .map_err(|invalid| invalid.within(format_args!("metrics[{index}]")))?;
        }
        Ok(())
    }

    /// Also fills in the target's default metrics.
    fn bind_target(
        &self,
        spec: &mut TargetSpec,
        default_platform: Option<&str>,
    ) -> Result<Binding, Invalid> {
        let Some(name) = spec.platform.as_deref().or(default_platform) else {
            let known = list(self.platforms.keys());
            return Err(Invalid::new(
                "platform",
                format!("set `platform` here or on the scaler; there are: {known}"),
            ));
        };
        let platform = self.platform(name, "platform")?;
        let target =
            platform.target(spec.resource()).map_err(|why| Invalid::new("resource", why))?;
        let identity = identity(name, &*target);
        if identity.len() > MAX_IDENTITY_BYTES {
            let why =
                format!("with its platform's name, it is over {MAX_IDENTITY_BYTES} bytes long");
            return Err(Invalid::new("resource", why));
        }
        let mut binding =
            Binding { identity, target, probes: Vec::new(), sources: vec![platform.clone()] };

        spec.metrics.get_or_insert_with(|| platform.default_metrics());
        for (index, metric) in spec.metrics().iter().enumerate() {
            self.bind_metric(&mut binding, metric)
                .map_err(|invalid| invalid.within(format_args!("metrics[{index}]")))?;
        }
        Ok(binding)
    }

    fn bind_metric(&self, binding: &mut Binding, metric: &MetricSpec) -> Result<(), Invalid> {
        let source = match &metric.source {
            Some(name) if name == pushed::SOURCE => pushed::source(),
            Some(name) => self.source(name)?,
            None => binding.sources[0].clone(),
        };
        binding.probes.push(source.probe(binding.target.resource(), metric)?);
        binding.sources.push(source);
        Ok(())
    }
}

fn identity(platform: &str, target: &dyn Target) -> Arc<str> {
    format!("{platform}/{}", target.scaled()).into()
}

fn unknown<'a>(
    what: &str,
    name: &str,
    known: impl Iterator<Item = &'a String> + Clone,
    path: &str,
) -> Invalid {
    let hint = match trimtab_input::nearest(name, known.clone().map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("there are: {}", list(known)),
    };
    Invalid::new(path, format!("there is no {what} `{name}`; {hint}"))
}
