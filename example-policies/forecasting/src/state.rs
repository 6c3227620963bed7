//! A scaler's state: what each of its targets remembers.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use trimtab_sdk::{Context, Decision, Proposal, Target};

use crate::model::pack::Packed;

/// Once a call has read this many samples to learn from, other targets wait for the next.
const SAMPLES_A_CALL: usize = 10_000;

/// Each target's packed memory, by its name.
pub type State = BTreeMap<String, String>;

/// How a target may learn from the host's series in this call.
pub enum Learning<'a> {
    /// In full, while the call has samples left to read.
    Remembered(&'a mut usize),
    Briefly,
}

/// Only the first `remembered` targets keep a memory, so that the state fits its default limit.
/// What cannot be restored starts afresh.
pub fn decide_each<M: Packed>(
    context: &Context,
    state: &mut State,
    remembered: usize,
    propose: impl Fn(&Target, &mut M, Learning) -> Proposal,
) -> Decision {
    let previous = std::mem::take(state);
    let (mut decision, mut samples_left) = (Decision::new(), SAMPLES_A_CALL);
    for target in context.targets().iter().take(remembered) {
        let saved = previous.get(&target.name).and_then(|text| BASE64_STANDARD.decode(text).ok());
        let mut memory = saved.and_then(|bytes| M::unpack(&bytes)).unwrap_or_default();
        decision.push(propose(target, &mut memory, Learning::Remembered(&mut samples_left)));
        state.insert(target.name.clone(), BASE64_STANDARD.encode(memory.pack()));
    }
    for target in context.targets().iter().skip(remembered) {
        let mut proposal = propose(target, &mut M::default(), Learning::Briefly);
        proposal.reason += &format!(" (only a scaler's first {remembered} targets learn)");
        decision.push(proposal);
    }
    decision
}
