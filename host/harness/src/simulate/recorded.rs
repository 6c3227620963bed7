//! The counts that really ran, played back as if a policy had asked for them.

use std::sync::Arc;

use trimtab_core::Timestamp;
use trimtab_core::model::{Decision, Proposal};
use trimtab_core::policy::FnPolicy;
use trimtab_core::spec::{ScalerSpec, Settings, TargetSpec};

use super::{Contender, MAX_REPLICAS, Simulation};

/// One target's count from each time on, oldest first. The first holds before its time too.
pub type Counts = Vec<(Timestamp, u32)>;

fn count_at(counts: &Counts, at: Timestamp) -> Option<u32> {
    let passed = counts.partition_point(|(since, _)| *since <= at);
    counts.get(passed.saturating_sub(1)).map(|(_, count)| *count)
}

impl Contender {
    /// `counts` are in the order of the simulation's targets. No bound or guardrail applies to them.
    pub fn recorded(label: &str, counts: Vec<Counts>, simulation: &Simulation) -> Self {
        let initial = counts.iter().map(|it| count_at(it, simulation.start())).collect();
        let policy = FnPolicy::named(label, move |call| {
            let each = call.context.targets.iter().zip(&counts).filter_map(|(target, counts)| {
                let replicas = count_at(counts, call.context.now)?.into();
                let (target, reason) = (target.name.clone(), "as it really ran".into());
                Some(Proposal { target, replicas, reason, remove: Vec::new() })
            });
            Ok(Decision::new(each.collect(), Vec::new()))
        });
        let unbounded = |target: &super::Target| TargetSpec {
            metrics: Some(Vec::new()),
            ..TargetSpec::new(&target.workload.name, 0, MAX_REPLICAS)
        };
        let targets = simulation.targets().iter().map(unbounded).collect();
        let spec = ScalerSpec {
            tick: simulation.workload().tick,
            targets,
            ..ScalerSpec::new(label, label)
        };
        Self { definition: Some(Arc::new(spec)), initial, ..Self::new(policy, Settings::new()) }
    }
}
