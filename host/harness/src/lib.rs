//! Internal to Trimtab: scenarios, the simulator, tuning and replay.

pub mod probe;
pub mod replay;
pub mod report;
pub mod scenario;
pub mod simulate;
pub mod tune;
