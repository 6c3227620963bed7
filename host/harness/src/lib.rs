//! Internal to Trimtab: scenarios, the simulator, tuning, replay and judging a dry run.

pub mod agreement;
pub mod probe;
pub mod replay;
pub mod report;
pub mod scenario;
pub mod simulate;
pub mod tune;
