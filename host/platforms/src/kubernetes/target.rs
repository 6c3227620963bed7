//! A workload as a target.

use std::sync::Arc;

use async_trait::async_trait;
use trimtab_core::operation::Operation;
use trimtab_core::target::{Observation, OutsideBounds};

use super::objects::{KSERVE_CLASS, OtherController};
use super::workload::{Found, KNATIVE, Subject};
use crate::{PlatformError, Target};

pub struct Scaled {
    resource: String,
    subject: Arc<Subject>,
}

impl Scaled {
    pub fn of(subject: &Arc<Subject>) -> Arc<Self> {
        let resource = subject.resource.to_string();
        let make = || Self { resource: resource.clone(), subject: subject.clone() };
        subject.namespace.targets.get_or_make(&resource, make)
    }

    /// The bounds that others keep the count in, or why it is not ours to change at all.
    async fn room(
        &self,
        found: &Found,
    ) -> Result<Result<Option<OutsideBounds>, String>, PlatformError> {
        let (Found { served, workload }, namespace) = (found, &self.subject.namespace);
        match &workload.rival {
            Some(OtherController::Knative) => return Ok(Err(KNATIVE.into())),
            Some(OtherController::KServeWithoutAutoscaler) => {
                return Ok(Err(format!(
                    "with `{KSERVE_CLASS}: none`, KServe resets the count; set it to `external`"
                )));
            }
            Some(OtherController::Deployment(name)) => {
                return Ok(Err(format!("the Deployment `{name}` sets its count; scale that")));
            }
            None => {}
        }
        // Under its usual name, a second scaler is refused outright. Older KServe adds `-default`.
        if self.subject.resource.component.is_some() && workload.name.ends_with("-default") {
            let twin = format!("{}/deployment/{}", namespace.name, workload.name);
            if namespace.targets.holds(&twin) {
                return Ok(Err(format!("its Deployment is also a target, as `{twin}`")));
            }
        }
        namespace.hpas.read(|hpas| hpas.room_for(served, &workload.name)).await
    }
}

#[async_trait]
impl Target for Scaled {
    fn resource(&self) -> &str {
        &self.resource
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.subject.resource.namespace)
    }

    fn scaled(&self) -> String {
        let resource = &self.subject.resource;
        match resource.component {
            Some(component) => {
                format!("{}/deployment/{}-{component}", resource.namespace, resource.name)
            }
            None => self.resource.clone(),
        }
    }

    async fn observe(&self) -> Result<Observation, PlatformError> {
        let found = self.subject.find().await?;
        let scale = self.subject.scale(&found).await?;
        let mut seen = Observation { desired: scale.desired, ..Observation::default() };
        match self.room(&found).await? {
            Ok(bounds) => seen.bounds = bounds,
            Err(why) => seen.blocked = Some(why),
        }
        let Some(pods) = self.subject.pods(&scale).await? else {
            let ready = found.workload.ready.unwrap_or(scale.replicas).min(scale.replicas);
            return Ok(Observation { current: scale.replicas, ready, ..seen });
        };
        for pod in pods {
            if pod.is_active {
                seen.current += 1;
                seen.ready += u32::from(pod.replica.ready);
            }
            seen.replicas.push(pod.replica.clone());
            seen.containers.extend_from_slice(&pod.containers);
        }
        // The selector may match pods of another owner, such as a Job. A kind that does not report
        // its count gives 0.
        if scale.replicas > 0 {
            seen.current = seen.current.min(scale.replicas);
            seen.ready = seen.ready.min(seen.current);
        }
        Ok(seen)
    }

    async fn scale(&self, operation: &Operation) -> Result<(), PlatformError> {
        let found = self.subject.find().await?;
        self.room(&found).await?.map_err(PlatformError::Refused)?;
        self.subject.set(&found, operation.from, operation.to).await
    }
}
