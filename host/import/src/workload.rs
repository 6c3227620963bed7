//! What a reader learns of one Kubernetes workload, and the scaler that this becomes.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use trimtab_core::Span;
use trimtab_core::spec::{Guardrails, ScalerSpec, Settings, TargetSpec};

use crate::field::Field;
use crate::goal::Goals;
use crate::members::{self, Composite, Idling, Schedule};
use crate::reading::Reading;
use crate::{Options, Result, Scaler};

const PLATFORM: &str = "kubernetes";
pub const HPA_TICK: Span = Span::seconds(15);
pub const KNATIVE_TICK: Span = Span::seconds(2);

/// The settings of the `knative` policy, and its one metric.
pub struct Knative {
    pub settings: Settings,
    pub metric: String,
    pub reading: Reading,
}

pub struct Workload<'a> {
    /// The objects that scale it.
    pub origins: Vec<Field<'a>>,
    pub name: String,
    namespace: String,
    metadata: Value,
    resource: String,
    pub min: u32,
    pub max: u32,
    pub tick: Span,
    pub guardrails: Guardrails,
    pub goals: Goals,
    pub behavior: Option<Value>,
    pub idling: Option<Idling>,
    pub schedule: Option<Schedule>,
    pub composite: Option<Composite>,
    /// In place of `hpa` and its goals.
    pub knative: Option<Knative>,
    pub paused: bool,
    pub dry_run: bool,
    is_incomplete: bool,
}

impl<'a> Workload<'a> {
    pub fn new(origin: &Field<'a>, name: &str, metadata: Value, resource: String) -> Self {
        Self {
            origins: vec![origin.clone()],
            name: name.into(),
            namespace: origin.namespace().into(),
            metadata,
            resource,
            min: 1,
            max: 1,
            tick: HPA_TICK,
            guardrails: Guardrails::default(),
            goals: Goals::default(),
            behavior: None,
            idling: None,
            schedule: None,
            composite: None,
            knative: None,
            paused: false,
            dry_run: false,
            is_incomplete: false,
        }
    }

    /// Without one of its metrics a scaler would shrink what is busy, so it becomes a dry run.
    pub fn lose(&mut self, field: &Field<'_>, why: &str) {
        field.lose(format!("`{}` is left out: {why}", field.key()));
        self.is_incomplete = true;
    }

    /// Whether something other than the pods' own use says how many there should be.
    pub fn can_wake(&self) -> bool {
        self.goals.0.iter().any(|goal| goal.can_wake())
            || self.schedule.is_some()
            || self.composite.is_some()
    }

    /// The stabilization window for scaling down.
    pub fn down_window_s(&self) -> u32 {
        let window =
            self.behavior.as_ref().map(|it| &it["scaleDown"]["stabilizationWindowSeconds"]);
        window.and_then(Value::as_u64).map_or(300, |seconds| seconds as u32)
    }

    /// Whether `behavior` has more than that window, which only the `hpa` policy would heed.
    pub fn has_rate_rules(&self) -> bool {
        let Some(behavior) = &self.behavior else { return false };
        let is_limited =
            |rules: &Value| rules.get("policies").is_some() || rules["selectPolicy"] == "Disabled";
        is_limited(&behavior["scaleUp"])
            || is_limited(&behavior["scaleDown"])
            || behavior["scaleUp"]["stabilizationWindowSeconds"].as_u64() > Some(0)
    }

    /// A target has one scaler, so objects that share one have their metrics added up. If they
    /// cannot be, none of them is imported.
    pub fn merged(workloads: Vec<Self>) -> Vec<Self> {
        let (mut groups, mut positions) = (Vec::<Vec<Self>>::new(), HashMap::new());
        for next in workloads {
            let scaled = match next.resource.strip_prefix("inferenceservice/") {
                Some(component) => format!("deployment/{}", component.replace('/', "-")),
                None => next.resource.clone(),
            };
            let position =
                *positions.entry((next.namespace.clone(), scaled)).or_insert(groups.len());
            groups.resize_with(groups.len().max(position + 1), Vec::new);
            groups[position].push(next);
        }
        let merge = |group: Vec<Self>| {
            let origins: Vec<_> = group.iter().flat_map(|it| it.origins.clone()).collect();
            let mut group = group.into_iter();
            let first = group.next()?;
            let merged = group.try_fold(first, Self::with);
            merged.inspect_err(|error| origins.iter().for_each(|it| it.fail(error))).ok()
        };
        groups.into_iter().filter_map(merge).collect()
    }

    fn with(mut self, next: Self) -> Result<Self> {
        let origin = &next.origins[0];
        let (first_line, next_line) = (self.origins[0].line(), origin.line());
        let both = format!(
            "the objects on lines {first_line} and {next_line} both scale {}",
            next.resource
        );
        let agree =
            (self.min, self.max, &self.behavior, &self.idling, &self.guardrails, self.paused)
                == (
                    next.min,
                    next.max,
                    &next.behavior,
                    &next.idling,
                    &next.guardrails,
                    next.paused,
                );
        let has_only_goals =
            |it: &Self| it.knative.is_none() && it.schedule.is_none() && it.composite.is_none();
        if !agree || !has_only_goals(&self) || !has_only_goals(&next) {
            return Err(origin.error(format!("{both}, with other bounds or behavior; keep one")));
        }
        next.goals.0.into_iter().try_for_each(|goal| self.goals.add(goal, origin))?;
        origin.note(format!("{both}, so they become one scaler"));
        self.dry_run |= next.dry_run;
        self.is_incomplete |= next.is_incomplete;
        self.origins.extend(next.origins);
        Ok(self)
    }

    /// None if all of its metrics were left out.
    pub fn scaler(self, options: Options<'_>) -> Result<Option<Scaler>> {
        let Self { name, namespace, min, max, .. } = &self;
        let origin = &self.origins[0];
        if min > max {
            return Err(origin
                .error(format!("`{name}` has a minimum of {min}, above its maximum of {max}")));
        }
        let mut sources = Map::new();
        let (mut members, metrics) = members::of(&self, &mut sources);
        if members.is_empty() {
            origin.lose(format!("`{name}` gets no scaler: it has no metric that can be imported"));
            return Ok(None);
        }
        for origin in self.origins.iter().filter(|_| self.is_incomplete) {
            origin.lose(format!(
                "the scaler for `{name}` is a `dry_run`, until you make up for what is left out"
            ));
        }
        let short = self.resource.rsplit('/').next().unwrap_or_default();
        let target = TargetSpec {
            resource: Some(format!("{namespace}/{}", self.resource)),
            metrics: Some(metrics),
            guardrails: self.guardrails.clone(),
            ..TargetSpec::new(short, *min, *max)
        };
        let mut spec = ScalerSpec {
            tick: self.tick,
            platform: Some(PLATFORM.into()),
            paused: self.paused,
            dry_run: self.dry_run || self.is_incomplete,
            targets: vec![target],
            // As a Scaler object of this name would be known, so state survives a move to one.
            ..ScalerSpec::new(&format!("{namespace}.{name}"), "")
        };
        match &mut members[..] {
            [sole] => (spec.policy, spec.settings) = (sole.policy.clone(), sole.settings.clone()),
            _ => spec.policies = members,
        }
        let scaler = Scaler {
            spec,
            line: origin.line(),
            metadata: Some(self.metadata.clone()),
            objects: self.origins.iter().map(|origin| origin.object).collect(),
            platform: json!({ "kubernetes": {} }),
            sources,
        };
        scaler.checked(origin, options).map(Some)
    }
}
