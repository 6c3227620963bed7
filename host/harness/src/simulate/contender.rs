//! What one run scales with: a policy, or several.

use std::sync::Arc;

use serde_json::Value;
use trimtab_core::member::MemberSpec;
use trimtab_core::requirements::Requirements;
use trimtab_core::spec::{Invalid, ScalerSpec, Settings, settings_json};
use trimtab_core::{Limits, Member, Policy, PolicyId, PolicyInstance};

use super::SimulationError;

/// A built-in is known by the name in its [`PolicyId`].
#[derive(Clone)]
pub struct Contender {
    pub label: String,
    pub policies: Vec<(Member, Arc<dyn Policy>)>,
    /// Those of its one policy, or each member's under its name. So one key, such as `load.goal`, can
    /// name any setting.
    pub settings: Settings,
    /// The scaler that they are from. Its tick, bounds, guardrails and metrics outrank the workload's.
    pub definition: Option<Arc<ScalerSpec>>,
    /// That of the definition.
    pub fallback: Option<Arc<dyn Policy>>,
    /// By target, in place of the workload's.
    pub initial: Vec<Option<u32>>,
}

impl Contender {
    pub fn new(policy: Arc<dyn Policy>, settings: Settings) -> Self {
        let label = policy.id().name.clone();
        Self::of_members(label, vec![(Member::default(), policy)], settings)
    }

    pub fn of_members(
        label: String,
        policies: Vec<(Member, Arc<dyn Policy>)>,
        settings: Settings,
    ) -> Self {
        Self { label, policies, settings, definition: None, fallback: None, initial: Vec::new() }
    }

    /// Of the first policy.
    pub fn id(&self) -> &Arc<PolicyId> {
        self.policies[0].1.id()
    }

    /// `spec`, with these policies and settings.
    fn define(&self, spec: ScalerSpec) -> Result<ScalerSpec, Invalid> {
        let members = || self.policies.iter().map(|(member, _)| member);
        if members().all(Member::is_sole) {
            return Ok(ScalerSpec {
                policy: self.id().name.clone(),
                settings: self.settings.clone(),
                ..spec
            });
        }
        let mut policies =
            Vec::from_iter(self.policies.iter().map(|(Member { name, part }, policy)| {
                MemberSpec {
                    name: name.clone(),
                    part: *part,
                    ..MemberSpec::sole(&policy.id().name, Settings::new())
                }
            }));
        for (name, settings) in &self.settings {
            let invalid = |why| {
                Invalid::new(name, format!("{why}; with several policies, a key is MEMBER.SETTING"))
            };
            let index = Member::choose(members(), Some(name)).map_err(|it| invalid(it.message))?;
            let Value::Object(settings) = settings else {
                return Err(invalid("this is not a map".into()));
            };
            policies[index].settings.clone_from(settings);
        }
        Ok(ScalerSpec { policy: String::new(), policies, ..spec })
    }

    /// Has each policy check its settings and declare its metrics, for the targets of `spec`.
    pub(super) fn instances(
        &self,
        spec: ScalerSpec,
        limits: &Limits,
    ) -> Result<Vec<PolicyInstance>, SimulationError> {
        let spec = self.define(spec)?;
        spec.validate()?;
        let members = self.policies.iter().cloned().enumerate();
        members.map(|(index, it)| instance(it, spec.member(index).1, &spec, limits)).collect()
    }

    pub(super) fn fallback_instance(
        &self,
        spec: &ScalerSpec,
        limits: &Limits,
    ) -> Result<Option<PolicyInstance>, SimulationError> {
        let settings =
            self.definition.as_ref().and_then(|it| Some(&it.fallback.as_ref()?.settings));
        let both = self.fallback.clone().zip(settings);
        both.map(|(policy, it)| instance((Member::default(), policy), it, spec, limits)).transpose()
    }
}

fn instance(
    (member, policy): (Member, Arc<dyn Policy>),
    settings: &Settings,
    spec: &ScalerSpec,
    limits: &Limits,
) -> Result<PolicyInstance, SimulationError> {
    let json = settings_json(settings);
    policy
        .check_settings(&json, limits)
        .map_err(|why| SimulationError::Settings(member.clone(), why))?;
    let requirements = Requirements::of(&*policy, &json, &spec.targets, limits)
        .map_err(|why| SimulationError::Requirements(member.clone(), why))?;
    Ok(PolicyInstance { member, requirements, ..PolicyInstance::new(policy, json) })
}
