//! A whole config, checked and connected. Making one changes nothing.

use std::collections::HashSet;
use std::sync::Arc;

use trimtab_core::Limits;
use trimtab_core::requirements::Unmet;
use trimtab_core::spec::{Invalid, require, require_plain_name};
use trimtab_oci::Registries;
use trimtab_platforms::Connect;
use trimtab_sandbox::Sandbox;
use trimtab_store::Entry;

use crate::access::Declared;
use crate::catalog::{Claims, State};
use crate::config::{Config, MAX_SCALERS, VERSION};
use crate::connections::Connections;
use crate::definition::Definition;
use crate::environment::Environment;
use crate::policies::PolicyFinder;
use crate::registry::Registry;
use crate::resolved::ResolvedScaler;

#[derive(Default)]
pub struct Plan {
    pub environment: Arc<Environment>,
    /// In the order of the file. Those that are not loaded here, the controller loads by itself.
    pub scalers: Vec<(Arc<Definition>, State)>,
    /// The bytes of the loaded scalers' policies, for the journal.
    pub(crate) components: Vec<Entry>,
    pub(crate) connections: Connections,
}

fn of_scaler(index: usize) -> impl Fn(Invalid) -> Invalid {
    move |invalid| invalid.within(format_args!("scalers[{index}]"))
}

impl Plan {
    /// Of the scalers it checks only the names, so that no one scaler can keep a controller from starting.
    pub fn new(config: Config, connect: Connect<'_>) -> Result<Self, Invalid> {
        Self::reusing(&Connections::default(), config, connect)
    }

    /// For platforms and policies that no config can name.
    pub fn of(environment: Arc<Environment>, scalers: Vec<(Arc<Definition>, State)>) -> Self {
        Self { environment, scalers, ..Self::default() }
    }

    pub(crate) fn reusing(
        known: &Connections,
        config: Config,
        connect: Connect<'_>,
    ) -> Result<Self, Invalid> {
        let Config {
            version,
            platforms,
            sources,
            registries,
            tokens,
            ceiling,
            retention,
            compile,
            api,
            scalers,
        } = config;
        compile.validate().map_err(|invalid| invalid.within("compile"))?;
        api.validate().map_err(|invalid| invalid.within("api"))?;
        require(version.is_none_or(|version| version == VERSION), "version", || {
            format!("this Trimtab reads version {VERSION}")
        })?;
        require(scalers.len() <= MAX_SCALERS, "scalers", || {
            format!("at most {MAX_SCALERS} scalers")
        })?;
        retention.validate().map_err(|invalid| invalid.within("retention"))?;
        let ceiling = ceiling.under(&Limits::MAX).map_err(|invalid| invalid.within("ceiling"))?;
        let connections = known.updated(platforms, sources, connect)?;
        let mut names = HashSet::new();
        for (index, name) in scalers.iter().map(|spec| &spec.name).enumerate() {
            require_plain_name(name, "name").map_err(of_scaler(index))?;
            require(names.insert(name), "name", || {
                format!("there is already a scaler named `{name}`")
            })
            .map_err(of_scaler(index))?;
        }
        let environment = Environment {
            platforms: connections.platforms(),
            sources: connections.sources(),
            allowed: connections.allowed(),
            registries: Registries::new(registries, connect)?,
            tokens: Declared::read_all(tokens, connect)?,
            ceiling,
            retention,
            compile,
            api,
            folder: connect.folder.into(),
        };
        let scalers = scalers.into_iter().map(|spec| (Definition::of_file(spec), State::Loading));
        Ok(Self { connections, ..Self::of(Arc::new(environment), scalers.collect()) })
    }

    /// Loads the scalers that are `wanted`, and fails if any cannot be. It blocks while policies compile.
    pub(crate) fn load(
        mut self,
        sandbox: &Sandbox,
        registry: Option<&Registry>,
        wanted: impl Fn(&Arc<Definition>) -> bool,
    ) -> Result<Self, Invalid> {
        let mut policies = PolicyFinder::new(sandbox, registry, &self.environment);
        let mut claims = Claims::default();
        for (index, (definition, state)) in self.scalers.iter_mut().enumerate() {
            if wanted(definition) {
                let resolved =
                    ResolvedScaler::new(definition.clone(), &self.environment, &mut policies)
                        .map_err(of_scaler(index))?;
                let claimed = claims
                    .claim(definition.name(), &mut Vec::from_iter(resolved.identities().cloned()));
                claimed.map_err(|taken| of_scaler(index)(taken.naming_owner()))?;
                *state = State::Loaded(resolved);
            }
        }
        self.components = policies.components;
        Ok(self)
    }

    /// Checks all of these scalers but their policies.
    pub(crate) fn bind(self, wanted: impl Fn(&Arc<Definition>) -> bool) -> Result<Self, Invalid> {
        for (index, (definition, _)) in self.scalers.iter().enumerate() {
            if wanted(definition) {
                self.environment.bind(definition).map_err(of_scaler(index))?;
            }
        }
        Ok(self)
    }

    /// Loads every scaler, and fails if any cannot be. It blocks while policies compile.
    pub fn load_all(self, sandbox: &Sandbox, registry: Option<&Registry>) -> Result<Self, Invalid> {
        self.load(sandbox, registry, |_| true)
    }

    /// Refuses what a start would run as `degraded`, since its policy lacks a metric.
    pub(crate) fn require_metrics(self) -> Result<Self, Invalid> {
        for (index, (_, state)) in self.scalers.iter().enumerate() {
            if let State::Loaded(resolved) = state {
                Unmet::refuse_new(&resolved.unmet, &[]).map_err(of_scaler(index))?;
            }
        }
        Ok(self)
    }
}
