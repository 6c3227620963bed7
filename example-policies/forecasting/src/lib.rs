//! Forecasts a target's load one start-up time ahead, and adds the headroom that its own errors
//! show an objective to take. Load is in replicas' worth of work, and times are in seconds.

mod count;
mod fleet;
mod memory;
pub mod model;
mod past;
mod state;
mod terms;

pub use count::{Advice, short};
pub use memory::Memory;
pub use past::seconds;
pub use state::{Learning, State, decide_each};
pub use terms::{DEPTH, Demand, Terms, within};
