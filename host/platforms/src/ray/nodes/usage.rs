//! Each machine's observed use, from the dashboard's `/nodes?view=summary`.

use serde::Deserialize;
use trimtab_core::Timestamp;
use trimtab_core::model::Reading;

use crate::pool::Usage;

/// The figures are absent until the node's agent has reported.
#[derive(Deserialize)]
pub struct Machine {
    raylet: Raylet,
    /// In seconds.
    now: Option<f64>,
    /// A percentage of all cores.
    cpu: Option<f64>,
    /// Logical, and physical.
    cpus: Option<Vec<Option<f64>>>,
    /// Total, available, a percentage, and used.
    mem: Option<Vec<Option<f64>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Raylet {
    instance_id: String,
    state: String,
    object_store_used_memory: f64,
}

impl Machine {
    /// Its time is the machine's own.
    pub fn reading(&self, of: Usage) -> Option<Reading> {
        let item = |list: &Option<Vec<_>>, place: usize| *list.as_ref()?.get(place)?;
        let value: f64 = match of {
            Usage::Cpu => self.cpu? / 100.0 * item(&self.cpus, 0)?,
            // Ray's `memory` resource leaves out the object store, so its use does too.
            Usage::Memory => item(&self.mem, 3)? - self.raylet.object_store_used_memory,
        };
        (self.raylet.state == "ALIVE").then_some(Reading {
            replica: self.raylet.instance_id.clone(),
            at: Timestamp((self.now? * 1000.0) as i64),
            value: value.max(0.0),
            ..Reading::default()
        })
    }
}
